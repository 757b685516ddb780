add_library(arckfs-libfs OBJECT
  client/address.cc client/spare_descriptors.cc
  client/call.cc client/client.cc client/connector.cc client/credentials.cc
  client/hosted_channel.cc client/kernel_channel.cc client/launch.cc client/leases.cc
  client/nodes.cc client/page_cache.cc client/pins.cc client/privilege.cc client/probes.cc
  client/copy_threads.cc client/protection.cc client/teams.cc file/transfer.cc
  custom/cursor.cc custom/nodes.cc
  dir/create.cc dir/edit.cc dir/find_path.cc dir/list.cc dir/name_table.cc dir/remove.cc dir/rename.cc
  dir/resolver.cc dir/walk.cc
  file/attributes.cc file/batch.cc file/index_edit.cc file/mapped.cc file/offset.cc file/patch.cc
  file/punch.cc file/read.cc file/resize.cc file/snapshot.cc file/write.cc file/xattrs.cc
  posix/attach.cc posix/attributes.cc posix/files.cc posix/fork.cc posix/io.cc posix/locks.cc
  posix/mapped_file.cc posix/mmap.cc posix/names.cc posix/open.cc posix/plugin.cc
  posix/private_copy.cc posix/status.cc
  posix/regions.cc posix/sharing.cc posix/view.cc posix/xattrs.cc posix/zerocopy.cc)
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
