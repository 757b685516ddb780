add_library(arckfs-workloads STATIC measure.cc workloads.cc)
target_link_libraries(arckfs-workloads PUBLIC Threads::Threads)

# For `arckfs bench` and the suite. It calls libc alone, so it runs on any file system.
add_executable(arckfs-workload
  main.cc ageing.cc data.cc filebench.cc names.cc sharing.cc ../corestate/medium/cpu.cc)
target_link_libraries(arckfs-workload PRIVATE arckfs-workloads)
set_target_properties(arckfs-workload PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
install(TARGETS arckfs-workload DESTINATION libexec)

add_executable(arckfs-linked-workload linked.cc)
target_link_libraries(arckfs-linked-workload PRIVATE arckfs-workloads arckfs-static arckfs-service)
set_target_properties(arckfs-linked-workload PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)

# Only the suite needs LevelDB.
find_library(LEVELDB leveldb)
if(LEVELDB)
  add_executable(arckfs-leveldb-workload leveldb.cc)
  target_link_libraries(arckfs-leveldb-workload PRIVATE arckfs-workloads ${LEVELDB})
  set_target_properties(arckfs-leveldb-workload PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
endif()

add_library(arckfs-scratch-pool STATIC scratch_pool.cc)
target_link_libraries(arckfs-scratch-pool PUBLIC arckfs-verification arckfs-workloads)
add_dependencies(arckfs-scratch-pool arckfs-verifier)

add_executable(arckfs-recovery-bench recovery.cc)
target_link_libraries(arckfs-recovery-bench PRIVATE arckfs-static arckfs-scratch-pool)

add_executable(arckfs-customfs-bench customfs.cc customfs_workloads.cc)
target_link_libraries(arckfs-customfs-bench PRIVATE arckfs-kvfs arckfs-scratch-pool)
add_dependencies(arckfs-customfs-bench arckfs-command)

add_executable(arckfs-zerocopy-bench zerocopy.cc zerocopy_work.cc)
target_link_libraries(arckfs-zerocopy-bench PRIVATE arckfs-static arckfs-scratch-pool absl::strings)
set_source_files_properties(zerocopy_work.cc PROPERTIES COMPILE_OPTIONS -O3)

add_executable(arckfs-options-bench options.cc)
target_link_libraries(arckfs-options-bench PRIVATE arckfs-static arckfs-scratch-pool)
