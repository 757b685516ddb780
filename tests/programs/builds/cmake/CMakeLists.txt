cmake_minimum_required(VERSION 3.18)
project(answer C)
enable_testing()

include(CheckCSourceRuns)
check_c_source_runs("int main(void) { return 0; }" PROGRAMS_RUN)
if(NOT PROGRAMS_RUN)
  message(FATAL_ERROR "a program that has just been built does not run")
endif()

add_library(answer SHARED answer.c)
add_executable(ask ask.c)
target_link_libraries(ask answer)
set_target_properties(ask PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
install(TARGETS ask answer LIBRARY DESTINATION lib)

add_test(NAME finds-its-library COMMAND ask)
set_tests_properties(finds-its-library PROPERTIES PASS_REGULAR_EXPRESSION "^42")
