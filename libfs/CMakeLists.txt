add_library(arckfs-libfs OBJECT
  api/attach.cc api/attributes.cc api/cursor.cc api/fork.cc api/io.cc api/locks.cc api/names.cc
  api/nodes.cc api/plugin.cc api/status.cc api/view.cc api/xattrs.cc api/zerocopy.cc
  attachment/files.cc attachment/open.cc attachment/sharing.cc
  base/protection.cc base/spare_descriptors.cc
  channel/address.cc channel/connector.cc channel/credentials.cc channel/hosted_channel.cc
  channel/kernel_channel.cc channel/launch.cc
  client/call.cc client/client.cc client/copy_threads.cc client/leases.cc client/nodes.cc
  client/page_cache.cc client/pins.cc client/privilege.cc client/probes.cc client/teams.cc
  dir/create.cc dir/edit.cc dir/find_path.cc dir/list.cc dir/name_table.cc dir/remove.cc
  dir/rename.cc dir/resolver.cc dir/walk.cc
  file/attributes.cc file/batch.cc file/index_edit.cc file/mapped.cc file/offset.cc file/patch.cc
  file/punch.cc file/read.cc file/resize.cc file/snapshot.cc file/transfer.cc file/write.cc
  file/xattrs.cc
  mmap/mapped_file.cc mmap/mmap.cc mmap/private_copy.cc mmap/regions.cc)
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
