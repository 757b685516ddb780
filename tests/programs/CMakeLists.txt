# Stock programs and outside test suites, on a pool. They use the command's harness, and are
# declared as its tests are; `ctest -L programs` runs them alone.
include(../command/CMakeLists.txt)

get_property(tests DIRECTORY PROPERTY TESTS)
set_property(TEST ${tests} PROPERTY LABELS programs)
set_property(TEST ${tests} APPEND PROPERTY ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/command)
