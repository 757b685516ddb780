add_library(arckfs-verification STATIC
  acceptance.cc audit.cc blank.cc checkpoint.cc copies.cc engine.cc fsck.cc grow.cc locate.cc log.cc
  lost_and_found.cc mkfs.cc opening.cc orphans.cc poison.cc repair.cc retirement.cc salvage.cc
  service.cc settle.cc shutdowns.cc verdict.cc wounds.cc write_errors.cc
  calls/call.cc calls/directory_edit.cc calls/find.cc calls/map.cc calls/mapped_stores.cc
  checks/fields.cc checks/file.cc checks/links.cc checks/names.cc checks/ownership.cc checks/pages.cc)
target_link_libraries(arckfs-verification
  PUBLIC absl::btree absl::flat_hash_map absl::flat_hash_set
  PRIVATE arckfs-core arckfs-hosted arckfs-rendezvous arckfs-corestate arckfs-device absl::strings
          TBB::tbb)

add_library(arckfs-service STATIC hosted_service.cc kernel_service.cc)
target_link_libraries(arckfs-service PUBLIC arckfs-verification PRIVATE TBB::tbb)

add_executable(arckfs-verifier main.cc)
target_link_libraries(arckfs-verifier PRIVATE arckfs-service CLI11::CLI11 PkgConfig::systemd)
target_compile_definitions(arckfs-verifier PRIVATE ARCKFS_VERSION="${PROJECT_VERSION}")
target_compile_options(arckfs-verifier PRIVATE -O0 -g1)  # optimising CLI11 takes long
install(TARGETS arckfs-verifier)
