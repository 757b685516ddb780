# The tests that need the module, and so run in a QEMU guest.

execute_process(COMMAND bash -c "source scripts/guest/kernel.sh && echo -n $default_series"
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE default_kernel COMMAND_ERROR_IS_FATAL ANY)

# arckfs_guest_test(name [ON_HOST] [OPTIONS vm-option...] COMMAND word...)
#
# Makes the test guest.<name>.<kernel>, labelled `guest`, which boots a guest with scripts/vm.sh and
# runs COMMAND there, in this source folder, with the build's programs in PATH. With ON_HOST,
# COMMAND runs here and boots its own guests. Status 77 is a skip. The kernel is
# ARCKFS_GUEST_KERNEL, or the script's default; with ARCKFS_LONG=1 there is a test for each.
function(arckfs_guest_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "ON_HOST" "" "OPTIONS;COMMAND")
  if(NOT arg_ON_HOST)
    list(PREPEND arg_COMMAND ${PROJECT_SOURCE_DIR}/scripts/vm.sh --build ${PROJECT_BINARY_DIR}
         ${arg_OPTIONS} --)
  endif()
  list(JOIN arg_COMMAND "]=] [=[" words)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${name}-tests.cmake)
  file(CONFIGURE OUTPUT ${script} @ONLY CONTENT [[
set(kernels @default_kernel@)
set(seconds 900)
if("$ENV{ARCKFS_LONG}" STREQUAL "1")
  set(kernels 6.1 6.12 newest)
  set(seconds 14400)
endif()
if(DEFINED ENV{ARCKFS_GUEST_KERNEL})
  set(kernels $ENV{ARCKFS_GUEST_KERNEL})
endif()
foreach(kernel ${kernels})
  add_test(guest.@name@.${kernel} [=[@words@]=])
  set_tests_properties(guest.@name@.${kernel} PROPERTIES
    LABELS guest COST 100 TIMEOUT ${seconds} SKIP_RETURN_CODE 77 ENVIRONMENT ARCKFS_GUEST_KERNEL=${kernel}
    WORKING_DIRECTORY "@CMAKE_CURRENT_SOURCE_DIR@")
endforeach()
]])
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${script})
endfunction()

arckfs_test_program(module-attacks LIBRARIES arckfs-static SOURCES
  attacks/authority_test.cc attacks/direct_test.cc attacks/eviction_test.cc attacks/garbage_test.cc
  attacks/groups_test.cc attacks/intruder.cc attacks/libfs_test.cc attacks/mappings_test.cc
  attacks/memory_test.cc attacks/pins_test.cc)
arckfs_test_program(reopening-test SOURCES reopening_test.cc LIBRARIES arckfs-storm-workers)
arckfs_test_program(hardware-test SOURCES hardware_test.cc LIBRARIES GTest::gmock)
arckfs_test_program(service-test SOURCES service.cc service_test.cc
                    LIBRARIES arckfs-storm-workers GTest::gmock)
add_dependencies(service-test arckfs-command arckfs-vandal)
find_package(nlohmann_json REQUIRED)
arckfs_test_program(failures-test
  SOURCES attacks/intruder.cc health_test.cc poison_test.cc removal_test.cc second_node_test.cc
          service.cc
  LIBRARIES arckfs-static GTest::gmock nlohmann_json::nlohmann_json)
add_dependencies(failures-test arckfs-command)

# They start in this order, the longest first.
arckfs_guest_test(library OPTIONS --bare --numa --second - COMMAND ./library.sh)
arckfs_guest_test(attacks OPTIONS --bare --append "slub_debug=FZPU,kmalloc-*,radix_tree_node"
                  COMMAND attacks/run.sh)
arckfs_guest_test(packages ON_HOST COMMAND ./packages.sh ${PROJECT_BINARY_DIR})
arckfs_guest_test(service OPTIONS --size 128M --second - COMMAND service-test)
arckfs_guest_test(failures OPTIONS --size 128M COMMAND failures-test)
arckfs_guest_test(power_cut ON_HOST COMMAND ./power_cut.sh ${PROJECT_BINARY_DIR})
add_test(NAME guest.dkms COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/dkms.sh ${PROJECT_BINARY_DIR})
set_tests_properties(guest.dkms PROPERTIES LABELS guest SKIP_RETURN_CODE 77)
arckfs_guest_test(top OPTIONS --bare
  COMMAND env ARCKFS_BUILD_DIR=${PROJECT_BINARY_DIR} PYTHONPATH=../command
          python3 -B -m unittest -v top_test)
arckfs_guest_test(slow_mount OPTIONS --bare
  COMMAND env ARCKFS_BUILD_DIR=${PROJECT_BINARY_DIR} PYTHONPATH=../command
          python3 -B -m unittest -v slow_mount_test)
