# Tests of the `arckfs` command as a user runs it. Each Python test method is one ctest test.
if(ARCKFS_SANITIZE)
  return() # a sanitized library cannot be preloaded into stock programs
endif()

find_package(Python3 REQUIRED COMPONENTS Interpreter)

file(GLOB modules CONFIGURE_DEPENDS *_test.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${modules})
foreach(module IN LISTS modules)
  get_filename_component(subject ${module} NAME_WE)
  string(REGEX REPLACE "_test$" "" subject ${subject})
  file(STRINGS ${module} definitions REGEX "^    def test_")
  foreach(definition IN LISTS definitions)
    string(REGEX REPLACE ".*def test_([a-z0-9_]+).*" "\\1" promise "${definition}")
    set(name command.${subject}.${promise})
    add_test(NAME ${name}
             COMMAND Python3::Interpreter -B -m unittest -v ${subject}_test -k "*.test_${promise}"
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES
      LABELS command
      ENVIRONMENT "ARCKFS_BUILD_DIR=${PROJECT_BINARY_DIR};CMAKE_COMMAND=${CMAKE_COMMAND}"
      SKIP_REGULAR_EXPRESSION "OK \\(skipped="
      FAIL_REGULAR_EXPRESSION "Ran 0 tests")
  endforeach()
endforeach()
