# The power-cut explorer, the mutants that show it bites, and eviction in the same workloads.
arckfs_test(crash-test LABELS crash
  SOURCES cache.cc eviction_test.cc evictor.cc explorer.cc inspector.cc memory.cc model.cc
          mutants_test.cc operations.cc power_cut_test.cc released.cc stepper.cc tools_test.cc tree.cc
          turns.cc two_threads.cc verdicts.cc workloads.cc world.cc wrecks.cc
  LIBRARIES arckfs-test-attacks arckfs-kvfs-static absl::cleanup absl::flat_hash_set
            absl::str_format absl::strings)
add_dependencies(crash-test fpfs)
set_source_files_properties(wrecks.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)  # its Tree differs
target_compile_definitions(crash-test PRIVATE ARCKFS_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_options(crash-test PRIVATE
  LINKER:--wrap=clock_gettime,--wrap=pthread_mutex_lock,--wrap=sched_yield,--wrap=syscall)
target_compile_options(crash-test PRIVATE -O1)
