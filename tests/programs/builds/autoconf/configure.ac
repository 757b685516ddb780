AC_INIT([greet], [1.0])
AM_INIT_AUTOMAKE([foreign])
AC_PROG_CC
AC_CHECK_FUNCS([fallocate no_such_function])
AC_CHECK_SIZEOF([long])
dnl These two run what they have compiled, and the first maps a file.
AC_FUNC_MMAP
AC_FUNC_FORK
AC_CONFIG_HEADERS([config.h])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
