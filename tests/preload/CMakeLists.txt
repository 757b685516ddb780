# Tests of the preload: the rewriter alone, system calls made under `arckfs run`, and stock programs.
if(NOT TARGET arckfs-preload)
  return()
endif()

arckfs_test(rewriter-tests LABELS preload
  SOURCES rewriter_test.cc rewriter_samples.S
  LIBRARIES arckfs-rewrite)

arckfs_test(preload-tests LABELS preload
  SOURCES descriptors_test.cc file_calls_test.cc harness.cc locks_test.cc mappings_test.cc
          paths_test.cc
          processes_test.cc programs_test.cc signals_test.cc)
target_compile_definitions(preload-tests PRIVATE
  ARCKFS_COMMAND="$<TARGET_FILE:arckfs-command>"
  HELPERS="${CMAKE_CURRENT_BINARY_DIR}"
  SCRIPTS="${CMAKE_CURRENT_SOURCE_DIR}/scripts")

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_executable(mixed-calls helpers/mixed_calls.c)
add_library(early-and-late MODULE helpers/early_and_late.c)
add_library(meddler MODULE helpers/meddler.c)
target_link_options(meddler PRIVATE LINKER:-z,initfirst)
add_executable(without-preload helpers/without_preload.c)
target_link_options(without-preload PRIVATE -static)

add_dependencies(preload-tests
  arckfs-command arckfs-preload early-and-late meddler mixed-calls without-preload)
