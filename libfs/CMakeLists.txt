add_library(arckfs-libfs OBJECT
  base/protection.cc base/sleepers.cc base/spare_descriptors.cc
  channel/address.cc channel/connector.cc channel/credentials.cc channel/hosted_channel.cc
  channel/kernel_channel.cc channel/launch.cc channel/mailboxes.cc channel/places.cc
  client/call.cc client/caller.cc client/client.cc client/copy_threads.cc client/identity.cc
  client/leasing.cc client/node_cache.cc client/page_supply.cc client/pins.cc client/probes.cc
  client/shortage.cc client/teams.cc client/workers.cc client/write_scope.cc
  file/attributes.cc file/batch.cc file/mapped.cc file/offset.cc file/pages.cc file/patch.cc
  file/punch.cc file/read.cc file/resize.cc file/snapshot.cc file/transfer.cc file/write.cc
  file/long_write.cc file/write_data.cc file/xattrs.cc file/page_copies.cc
  dir/create.cc dir/edit.cc dir/find_path.cc dir/list.cc dir/name_table.cc dir/remove.cc
  dir/link.cc dir/permits.cc dir/rename.cc dir/resolver.cc dir/walk.cc
  attachment/attachment.cc
  api/waits.cc client/ahead.cc base/wait.cc client/admission.cc
  mmap/mapped_file.cc mmap/private_copy.cc mmap/regions.cc
  api/attach.cc api/attributes.cc api/cursor.cc api/fork.cc api/io.cc api/locks.cc api/mmap.cc
  api/names.cc api/nodes.cc api/open.cc api/plugin.cc api/sharing.cc api/status.cc api/view.cc
  api/xattrs.cc api/zerocopy.cc
  api/instant.cc api/internal.cc api/internal_copies.cc api/running.cc)
target_compile_definitions(arckfs-libfs PRIVATE
  ARCKFS_PREFIX="${CMAKE_INSTALL_PREFIX}" ARCKFS_VERSION="${PROJECT_VERSION}")

add_library(arckfs SHARED)
add_library(arckfs-static STATIC)
foreach(library arckfs arckfs-static)
  target_sources(${library} PRIVATE $<TARGET_OBJECTS:arckfs-libfs>
                 $<TARGET_OBJECTS:arckfs-corestate> $<TARGET_OBJECTS:arckfs-rendezvous>)
endforeach()
# Its handler of SIGBUS must outlast dlclose().
target_link_options(arckfs PRIVATE LINKER:-z,nodelete)
arckfs_library(arckfs arckfs ${CMAKE_CURRENT_SOURCE_DIR}/include
               ${CMAKE_CURRENT_SOURCE_DIR}/arckfs.map arckfs.pc.in)
