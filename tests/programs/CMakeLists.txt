# Stock programs and outside test suites, on a pool.
arckfs_python_tests(programs)
