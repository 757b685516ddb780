add_library(arckfs-verification STATIC
  settle/acceptance.cc ../admin/fsck/audit.cc ../admin/mkfs/blank.cc settle/checkpoint.cc ../admin/storage/copies.cc engine.cc ../admin/fsck/fsck.cc ../admin/grow/grow.cc ops/locate.cc daemon/log.cc
  settle/lost_and_found.cc ../admin/mkfs/mkfs.cc ../admin/open/opening.cc settle/orphans.cc ../admin/badpages/poison.cc ../admin/fsck/repair.cc ../admin/badpages/bad_pages.cc settle/salvage.cc
  settle/settle.cc ../admin/storage/shutdowns.cc settle/verdict.cc ../admin/badpages/poison_records.cc ../admin/storage/write_errors.cc
  ops/privileged.cc settle/directory_edit.cc ops/find.cc ops/map.cc settle/mapped_stores.cc
  checks/fields.cc checks/file.cc checks/links.cc checks/names.cc checks/ownership.cc checks/pages.cc)
target_link_libraries(arckfs-verification
  PUBLIC absl::btree absl::flat_hash_map absl::flat_hash_set
  PRIVATE arckfs-core arckfs-hosted arckfs-rendezvous arckfs-corestate arckfs-device absl::strings
          TBB::tbb)

add_library(arckfs-service STATIC daemon/hosted_service.cc daemon/kernel_service.cc)
target_link_libraries(arckfs-service PUBLIC arckfs-verification PRIVATE TBB::tbb)

add_executable(arckfs-verifier daemon/main.cc)
target_link_libraries(arckfs-verifier PRIVATE arckfs-service CLI11::CLI11 PkgConfig::systemd)
target_compile_definitions(arckfs-verifier PRIVATE ARCKFS_VERSION="${PROJECT_VERSION}")
target_compile_options(arckfs-verifier PRIVATE -O0 -g1)  # optimising CLI11 takes long
install(TARGETS arckfs-verifier)
