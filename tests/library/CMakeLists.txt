# Tests of libarckfs through its public headers.
arckfs_test(library-test LABELS library
  SOURCES cpp_api_test.cc examples_test.cc files_test.cc fork_test.cc full_pool_test.cc
          graft_test.cc handoff_test.cc limits_test.cc locks_test.cc names_test.cc pool_test.cc tickets_test.cc
          unnamed_test.cc users_test.cc xattrs_test.cc)
add_dependencies(library-test arckfs-static)
target_compile_definitions(library-test PRIVATE
  SOURCE_DIR="${PROJECT_SOURCE_DIR}" BUILD_DIR="${PROJECT_BINARY_DIR}" SANITIZE="${ARCKFS_SANITIZE}"
  C_COMPILER="${CMAKE_C_COMPILER}" CXX_COMPILER="${CMAKE_CXX_COMPILER}")

arckfs_test(differential-test LABELS library
  SOURCES differential/actor.cc differential/attribute_calls.cc differential/choices.cc
          differential/data_calls.cc differential/differential_test.cc differential/name_calls.cc
          differential/open_calls.cc differential/side.cc differential/transcript.cc)

arckfs_test(zerocopy-test LABELS library
  SOURCES zerocopy/batches_test.cc zerocopy/cursors_test.cc zerocopy/mix_test.cc
          zerocopy/nodes_test.cc zerocopy/patches_test.cc zerocopy/scene.cc
          zerocopy/snapshots_test.cc zerocopy/views_test.cc)

arckfs_test(sharing-test LABELS library
  SOURCES sharing/mapped_stores_test.cc sharing/mappings_test.cc sharing/private_test.cc
          sharing/trust_groups_test.cc
  LIBRARIES arckfs-kvfs)

arckfs_test(large-test LABELS library concurrent SOURCES large_directories_test.cc large_files_test.cc)

arckfs_test(running-test LABELS library SOURCES running_test.cc LIBRARIES arckfs-static)

arckfs_test(placement-test LABELS library SOURCES placement_test.cc)

# The command, on a pool that is in use.
find_package(nlohmann_json REQUIRED)
arckfs_test(admin-test LABELS library
  SOURCES admin/export_test.cc admin/namespaces_test.cc admin/restart_test.cc admin/status_test.cc
  LIBRARIES GTest::gmock nlohmann_json::nlohmann_json)
target_compile_options(admin-test PRIVATE -O0)
add_dependencies(admin-test arckfs-command arckfs-vandal)

arckfs_test(options-test LABELS library SOURCES protection_test.cc delegation_test.cc)

arckfs_test(copy-threads-test LABELS library concurrent
  SOURCES concurrent/copy_threads_test.cc LIBRARIES arckfs-static)

arckfs_test(crowds-test LABELS library concurrent
  SOURCES concurrent/crowds_test.cc concurrent/sleepers_test.cc LIBRARIES arckfs-static)

arckfs_test(concurrent-test LABELS library concurrent
  SOURCES concurrent/data_races_test.cc concurrent/name_races_test.cc
          concurrent/whole_writes_test.cc concurrent/zero_copy_races_test.cc)

arckfs_test(crowd-test LABELS library SOURCES crowd_test.cc)

arckfs_test(waits-test LABELS library
  SOURCES nudges_test.cc stopped_client_test.cc waits_test.cc LIBRARIES arckfs-static)

arckfs_test(holdups-test LABELS library
  SOURCES queues_test.cc refusals_test.cc stuck_call_test.cc
  LIBRARIES arckfs-static nlohmann_json::nlohmann_json)
add_dependencies(holdups-test arckfs-command)
