add_library(arckfs-verification STATIC
  acceptance.cc checkpoint.cc engine.cc fsck.cc locate.cc lost_and_found.cc mkfs.cc repair.cc
  salvage.cc settle.cc verdict.cc
  calls/call.cc calls/directory_edit.cc calls/find.cc
  checks/fields.cc checks/links.cc checks/names.cc checks/ownership.cc checks/pages.cc)
target_link_libraries(arckfs-verification
  PUBLIC absl::btree absl::flat_hash_map absl::flat_hash_set
  PRIVATE arckfs-core arckfs-hosted arckfs-rendezvous arckfs-corestate arckfs-device TBB::tbb)
arckfs_precompile(arckfs-verification absl/container/btree_map.h absl/container/flat_hash_map.h
                  absl/container/flat_hash_set.h)

add_executable(arckfs-verifier hosted_service.cc kernel_service.cc main.cc service.cc)
target_link_libraries(arckfs-verifier
  PRIVATE arckfs-verification absl::strings CLI11::CLI11 PkgConfig::systemd)
target_compile_definitions(arckfs-verifier PRIVATE ARCKFS_VERSION="${PROJECT_VERSION}")
# Optimising CLI11 takes long.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS "-O0;-g1")
install(TARGETS arckfs-verifier)
