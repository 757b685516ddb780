# Tests of the preload: the rewriter alone, system calls made under `arckfs run`, and stock programs.
if(NOT TARGET arckfs-preload)
  return()
endif()

arckfs_test(rewriter-tests LABELS preload
  SOURCES rewriter_test.cc rewriter_samples.S
  LIBRARIES arckfs-door arckfs-rewrite)

file(GLOB sources CONFIGURE_DEPENDS *_test.cc)
list(FILTER sources EXCLUDE REGEX /rewriter_test.cc$)
arckfs_test(preload-tests LABELS preload SOURCES harness.cc ${sources})
# The same again under the loader, without those that are about the preload's own workings.
string(JOIN : preloads_own
  AsyncIo.IoUringIsLet* AsyncIo.Liburing* CallTable.* Descriptors.AStandIn*
  Identity.AWriteClearsSetIdBitsWhile* Net.ASeccompFilter* Passing.AReceiverWithout*
  Programs.APoolMayLive* Programs.Constructors* Programs.Fio* Programs.Jemalloc* Programs.One*
  Programs.StartUp* Programs.Tar* Programs.Valgrind*)
gtest_discover_tests(preload-tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
  TEST_PREFIX Loaded. TEST_FILTER -${preloads_own}
  PROPERTIES ENVIRONMENT ARCKFS_NET=loader LABELS preload TIMEOUT 600)
arckfs_test(like-tmpfs-tests LABELS preload
  SOURCES harness.cc like_tmpfs/calls_test.cc like_tmpfs/comparison.cc like_tmpfs/excuses.cc
          like_tmpfs/scene.cc like_tmpfs/values.cc)
add_dependencies(like-tmpfs-tests arckfs-command arckfs-preload)
foreach(tests preload-tests like-tmpfs-tests)
  target_include_directories(${tests} PRIVATE ${PROJECT_BINARY_DIR})
  target_compile_definitions(${tests} PRIVATE
    ARCKFS_COMMAND="$<TARGET_FILE:arckfs-command>"
    HELPERS="${CMAKE_CURRENT_BINARY_DIR}"
    SCRIPTS="${CMAKE_CURRENT_SOURCE_DIR}/scripts")
endforeach()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_executable(mixed-calls helpers/mixed_calls.c)
add_library(early-and-late MODULE helpers/early_and_late.c)
add_library(needed SHARED helpers/counting.c)
add_library(needing MODULE helpers/counting.c)
target_compile_definitions(needing PRIVATE NEEDING)
target_link_libraries(needing PRIVATE needed)
set_target_properties(needing PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
add_executable(loaded-static helpers/loaded.c)
target_link_options(loaded-static PRIVATE -static)
add_executable(loaded-needing helpers/loaded.c)
target_compile_definitions(loaded-needing PRIVATE NEEDING)
target_link_libraries(loaded-needing PRIVATE needed)
set_target_properties(loaded-needing PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
add_library(meddler MODULE helpers/meddler.c)
target_link_options(meddler PRIVATE LINKER:-z,initfirst)
add_executable(without-preload helpers/without_preload.c)
target_link_options(without-preload PRIVATE -static)
add_executable(like-go helpers/without_preload.c)
target_compile_definitions(like-go PRIVATE MARKED_AS_GO)

# The same tests on newer libcs. Each is skipped unless ARCKFS_LONG is 1.
foreach(suite trixie sid)
  add_test(NAME OtherLibc.${suite}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/other_libc.sh ${suite} libc-${suite} sh -c
                   "\"$0\" && \"$1\"" $<TARGET_FILE:rewriter-tests> $<TARGET_FILE:preload-tests>)
  set_tests_properties(OtherLibc.${suite} PROPERTIES LABELS preload SKIP_RETURN_CODE 77 TIMEOUT 3600)
endforeach()

add_dependencies(preload-tests
  arckfs-command arckfs-preload early-and-late like-go loaded-needing loaded-static meddler
  mixed-calls needing without-preload)
