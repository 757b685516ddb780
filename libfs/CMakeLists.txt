add_library(arckfs-libfs OBJECT
  client/call.cc client/client.cc client/connector.cc client/credentials.cc
  client/hosted_channel.cc client/kernel_channel.cc client/launch.cc client/leases.cc
  client/nodes.cc client/page_cache.cc client/pins.cc client/probes.cc
  client/copy_threads.cc client/protection.cc client/teams.cc file/transfer.cc
  custom/cursor.cc custom/nodes.cc custom/plugin.cc
  dir/create.cc dir/edit.cc dir/list.cc dir/name_table.cc dir/remove.cc dir/rename.cc
  dir/resolver.cc dir/walk.cc
  file/attributes.cc file/batch.cc file/index_edit.cc file/mapped.cc file/patch.cc
  file/punch.cc file/read.cc file/resize.cc file/snapshot.cc file/write.cc file/xattrs.cc
  posix/attach.cc posix/attributes.cc posix/files.cc posix/fork.cc posix/io.cc posix/locks.cc
  posix/mapped_file.cc posix/mmap.cc posix/names.cc posix/open.cc posix/private_copy.cc
  posix/regions.cc posix/sharing.cc posix/view.cc posix/xattrs.cc posix/zerocopy.cc)
target_compile_definitions(arckfs-libfs PRIVATE
  ARCKFS_INSTALLED_VERIFIER="${CMAKE_INSTALL_FULL_BINDIR}/arckfs-verifier"
  ARCKFS_INSTALLED_PLUGINS="${CMAKE_INSTALL_FULL_LIBDIR}/arckfs")

add_library(arckfs SHARED)
add_library(arckfs-static STATIC)
foreach(library arckfs arckfs-static)
  target_sources(${library} PRIVATE $<TARGET_OBJECTS:arckfs-libfs>
                 $<TARGET_OBJECTS:arckfs-corestate> $<TARGET_OBJECTS:arckfs-rendezvous>)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME arckfs LINKER_LANGUAGE CXX)
endforeach()
set_target_properties(arckfs PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
target_link_options(arckfs PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/arckfs.map)

set(pc_includedir ${CMAKE_CURRENT_SOURCE_DIR}/include)
configure_file(arckfs.pc.in ${PROJECT_BINARY_DIR}/lib/pkgconfig/arckfs.pc @ONLY)
set(pc_includedir "\${prefix}/include")
configure_file(arckfs.pc.in arckfs.pc @ONLY)

install(TARGETS arckfs arckfs-static)
install(DIRECTORY include/arckfs TYPE INCLUDE)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/arckfs.pc DESTINATION lib/pkgconfig)
