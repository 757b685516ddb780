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
  base/system.cc)
target_compile_definitions(arckfs-rewrite PRIVATE
  ARCKFS_ZYDIS_SONAME="$<TARGET_SONAME_FILE_NAME:Zydis::Zydis>")
target_include_directories(arckfs-rewrite SYSTEM PRIVATE
  $<TARGET_PROPERTY:Zydis::Zydis,INTERFACE_INCLUDE_DIRECTORIES>)

# Nothing refers to a file of handlers by name, so one that was left off a list would not be missed.
file(GLOB sources CONFIGURE_DEPENDS base/*.cc calls/*.cc dispatch/*.cc exec/*.cc process/*.cc)
list(FILTER sources EXCLUDE REGEX /base/system.cc$)
add_library(arckfs-preload MODULE
  ../common/reach.cc
  process/net_entry.S
  ${sources}
  sanitizers.cc
  start.cc)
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
