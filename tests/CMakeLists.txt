# The test suites, and the function that declares one.
if(NOT BUILD_TESTING)
  return()
endif()

find_package(GTest REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)
include(GoogleTest)

add_custom_target(concurrent-tests)
add_compile_options(-Og -g1)  # twice as quick to build; a suite that computes much asks for more
if(xxhash_VERSION VERSION_GREATER 0.8.1)
  add_compile_definitions(XXH_NO_INLINE_HINTS=1)  # at -Og, GCC cannot obey them, and fails
endif()

# arckfs_test_program(name SOURCES file... [LIBRARIES target...])
#
# Builds the GoogleTest program bin/<name>, beside the verifier that it will start. It links
# tests/support and, unless LIBRARIES has arckfs-static, the shared library.
function(arckfs_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} arckfs-test-support GTest::gtest_main)
endfunction()

# arckfs_test(name [LABELS label...] SOURCES file... [LIBRARIES target...])
#
# Builds such a program, and makes each of its cases a CTest test. The label `concurrent` also adds
# it to the target concurrent-tests.
function(arckfs_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LABELS;SOURCES;LIBRARIES")
  arckfs_test_program(${name} SOURCES ${arg_SOURCES} LIBRARIES ${arg_LIBRARIES})
  if("concurrent" IN_LIST arg_LABELS)
    add_dependencies(concurrent-tests ${name})
  endif()

  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       TEST_LIST cases_of_${name})
  # Set when CTest runs: gtest_discover_tests() cannot pass on a list of labels, and the limit that
  # ends a hung test depends on ARCKFS_LONG.
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${name}-properties.cmake)
  file(CONFIGURE OUTPUT ${script} @ONLY CONTENT [[
set(seconds 600)
if("$ENV{ARCKFS_LONG}" STREQUAL "1")
  set(seconds 14400)
endif()
if(cases_of_@name@)
  set_tests_properties(${cases_of_@name@} PROPERTIES LABELS "@arg_LABELS@" TIMEOUT ${seconds})
endif()
]])
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${script})
endfunction()

# arckfs_python_tests(label)
#
# Makes each test method of this folder's *_test.py a CTest test, with command/harness.py at hand.
function(arckfs_python_tests label)
  if(ARCKFS_SANITIZE)
    return() # a sanitized library cannot be preloaded into stock programs
  endif()
  set(environment ARCKFS_BUILD_DIR=${PROJECT_BINARY_DIR} CMAKE_COMMAND=${CMAKE_COMMAND}
                  PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/command)
  file(GLOB modules CONFIGURE_DEPENDS *_test.py)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${modules})
  foreach(module IN LISTS modules)
    get_filename_component(subject ${module} NAME_WE)
    string(REGEX REPLACE "_test$" "" subject ${subject})
    file(STRINGS ${module} definitions REGEX "^    def test_")
    foreach(definition IN LISTS definitions)
      string(REGEX REPLACE ".*def test_([a-z0-9_]+).*" "\\1" promise "${definition}")
      set(name ${label}.${subject}.${promise})
      add_test(NAME ${name}
               COMMAND Python3::Interpreter -B -m unittest -v ${subject}_test -k "*.test_${promise}"
               WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
      set_tests_properties(${name} PROPERTIES LABELS ${label} ENVIRONMENT "${environment}"
                           SKIP_REGULAR_EXPRESSION "OK \\(skipped="
                           FAIL_REGULAR_EXPRESSION "Ran 0 tests")
    endforeach()
  endforeach()
endfunction()

foreach(folder support rig library customfs storm command preload programs verifier dax crash
               attacks fuzz model guest release mount)
  add_subdirectory(${folder})
endforeach()
