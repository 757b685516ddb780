# Kill storms: processes and the verifier die and stop at random while they share a pool.
arckfs_test(storm-test LABELS storm
  SOURCES estate.cc shared_files.cc storm_test.cc worker.cc)
