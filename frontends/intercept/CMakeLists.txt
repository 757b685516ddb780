# A sanitizer's runtime must come first in a process, and makes its system calls without libc.
if(ARCKFS_SANITIZE)
  return()
endif()

find_package(zydis REQUIRED)

# Without exceptions there is nothing to stop a cancelled thread from unwinding through the hook.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions;-ftls-model=initial-exec>")

# The rewriter stands alone, so that it can be tested with a hook that only counts.
add_library(arckfs-rewrite OBJECT
  rewrite/entry.S
  rewrite/image.cc
  rewrite/note.cc
  rewrite/patch.cc
  rewrite/planner.cc
  rewrite/rewrite.cc
  system.cc)
target_compile_definitions(arckfs-rewrite PRIVATE
  ARCKFS_ZYDIS_SONAME="$<TARGET_SONAME_FILE_NAME:Zydis::Zydis>")
target_include_directories(arckfs-rewrite SYSTEM PRIVATE
  $<TARGET_PROPERTY:Zydis::Zydis,INTERFACE_INCLUDE_DIRECTORIES>)

add_library(arckfs-preload MODULE
  bare_threads.cc
  calls/aliases.cc
  calls/async_io.cc
  calls/attributes.cc
  calls/confinement.cc
  calls/control.cc
  calls/data.cc
  calls/descriptor_calls.cc
  calls/directory.cc
  calls/exec.cc
  calls/fork.cc
  calls/identity.cc
  calls/mapped_buffers.cc
  calls/mapping.cc
  calls/names.cc
  calls/open.cc
  calls/poll.cc
  calls/refused.cc
  calls/restricted_open.cc
  calls/signals.cc
  calls/size_limit.cc
  calls/sockets.cc
  calls/transfer.cc
  calls/xattrs.cc
  descriptors.cc
  dispatch.cc
  environment.cc
  heap.cc
  inheritance.cc
  internals.cc
  linkage.cc
  mount.cc
  open_file.cc
  paths.cc
  plugin.cc
  pool.cc
  reach.cc
  real_descriptors.cc
  report.cc
  sanitizers.cc
  settings.cc
  start.cc
  twins.cc)
# The library's own headers have other meanings for Call, Place and Pool.
set_source_files_properties(internals.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(arckfs-preload PRIVATE arckfs-rewrite arckfs-static)
target_link_options(arckfs-preload PRIVATE
  -static-libstdc++
  -static-libgcc
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  LINKER:--wrap=secure_getenv
  LINKER:--no-undefined
  LINKER:-z,initfirst)
set_target_properties(arckfs-preload PROPERTIES
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  INSTALL_RPATH "")

install(TARGETS arckfs-preload LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
