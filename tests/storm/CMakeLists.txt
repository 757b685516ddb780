# Kill storms: processes and the verifier die and stop at random while they share a pool.
add_library(arckfs-storm-workers STATIC estate.cc shared_files.cc sheets.cc worker.cc)
target_link_libraries(arckfs-storm-workers PUBLIC arckfs-kvfs arckfs-test-support)
add_dependencies(arckfs-storm-workers fpfs)
arckfs_test(storm-test LABELS storm SOURCES storm_test.cc sweeps_test.cc
            LIBRARIES arckfs-storm-workers)
