# libFuzzer needs Clang and an instrumented product, which the asan-ubsan preset gives.
if(NOT ARCKFS_SANITIZE MATCHES "fuzzer")
  return()
endif()

add_executable(arckfs-fuzzer fuzzer.cc)
target_link_libraries(arckfs-fuzzer PRIVATE arckfs-test-attacks)
target_link_options(arckfs-fuzzer PRIVATE -fsanitize=fuzzer)
add_dependencies(concurrent-tests arckfs-fuzzer)

foreach(target pool verifier redo requests)
  add_test(NAME Fuzz.${target}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh $<TARGET_FILE:arckfs-fuzzer> ${target})
  set_tests_properties(Fuzz.${target} PROPERTIES LABELS fuzz TIMEOUT 900)
endforeach()

add_executable(arckfs-program-fuzzer program_fuzzer.cc ../../frontends/common/program.cc
               ../../frontends/intercept/rewrite/detour.cc)
target_link_options(arckfs-program-fuzzer PRIVATE -fsanitize=fuzzer)
add_dependencies(concurrent-tests arckfs-program-fuzzer)
add_test(NAME Fuzz.programs COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh
                                    $<TARGET_FILE:arckfs-program-fuzzer> programs 50000)
set_tests_properties(Fuzz.programs PROPERTIES LABELS fuzz TIMEOUT 900)
