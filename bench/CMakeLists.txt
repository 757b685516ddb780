# The programs of workloads; bench/workloads.h has their usage.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
add_library(arckfs-workloads STATIC measure.cc workloads.cc)
target_link_libraries(arckfs-workloads PUBLIC Threads::Threads)
link_libraries(arckfs-workloads)

# For `arckfs bench` and the suite. It calls libc alone, so it runs on any file system.
add_executable(arckfs-workload
  ageing.cc bystander.cc data.cc filebench.cc large_directory.cc names.cc sharing.cc
  source_tree.cc stalls.cc ../corestate/medium/cpu.cc)
install(TARGETS arckfs-workload DESTINATION libexec)
configure_file(everyday.sh ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/arckfs-everyday COPYONLY)
install(PROGRAMS everyday.sh DESTINATION libexec RENAME arckfs-everyday)

# It calls the shared libraries. LD_LIBRARY_PATH, which outranks a RUNPATH but not an RPATH, can
# give it those of another build.
add_executable(arckfs-linked-workload
  customfs.cc hand_off.cc linked_stalls.cc options.cc zerocopy.cc zerocopy_work.cc)
target_link_libraries(arckfs-linked-workload PRIVATE arckfs-kvfs absl::strings)
target_link_options(arckfs-linked-workload PRIVATE LINKER:--enable-new-dtags)
set_source_files_properties(zerocopy_work.cc PROPERTIES COMPILE_OPTIONS -O3)

# It has the library and the verifier inside it, to measure what their interfaces do not show.
add_executable(arckfs-internal-workload amplification.cc recovery.cc)
target_link_libraries(arckfs-internal-workload PRIVATE arckfs-static arckfs-service)

# Only the suite needs LevelDB.
find_library(LEVELDB leveldb)
if(LEVELDB)
  add_executable(arckfs-leveldb-workload leveldb.cc)
  target_link_libraries(arckfs-leveldb-workload PRIVATE ${LEVELDB})
endif()
