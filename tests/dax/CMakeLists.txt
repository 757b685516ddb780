# Faulty media, on ordinary memory. faults.cc and file_sync_test.cc stand in for these functions.
arckfs_test(faults-test LABELS verifier SOURCES faults.cc file_sync_test.cc poison_test.cc
                                                regions_test.cc shutdowns_test.cc)
foreach(function mmap munmap pread pmem2_badblock_context_new pmem2_badblock_context_delete
                 pmem2_badblock_next pmem2_badblock_clear pmem2_source_device_usc
                 pmem2_source_device_id syscall)
  target_link_options(faults-test PRIVATE LINKER:--wrap=${function})
endforeach()
target_link_libraries(faults-test PRIVATE GTest::gmock PkgConfig::pmem2)
