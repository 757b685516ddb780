# Tests of the `arckfs` command as a user runs it.
arckfs_python_tests(command)
