# What every suite shares: temporary pools, clients, child processes and seeds.
add_library(arckfs-test-support STATIC child.cc client.cc command.cc seed.cc temp_directory.cc
                                       temp_pool.cc verifier.cc)
target_link_libraries(arckfs-test-support PUBLIC arckfs arckfs-verification GTest::gtest
                                                 Threads::Threads)
add_dependencies(arckfs-test-support arckfs-verifier)
