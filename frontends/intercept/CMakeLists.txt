# A sanitizer's runtime must come first in a process, and makes its system calls without libc.
if(ARCKFS_SANITIZE)
  return()
endif()

find_package(zydis REQUIRED)

# Without exceptions there is nothing to stop a cancelled thread from unwinding through the hook.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions;-ftls-model=initial-exec>")

# What both the rewriter and the dispatcher stand on.
add_library(arckfs-door OBJECT base/door.S base/system.cc base/vectors.S)

# The rewriter of libc stands alone, so that it can be tested with a hook that only counts.
add_library(arckfs-rewrite OBJECT
  rewrite/cache.cc
  rewrite/entry.S
  rewrite/image.cc
  rewrite/note.cc
  rewrite/patch.cc
  rewrite/planner.cc
  rewrite/rewrite.cc)
target_compile_definitions(arckfs-rewrite PRIVATE
  ARCKFS_ZYDIS_SONAME="$<TARGET_SONAME_FILE_NAME:Zydis::Zydis>")
target_include_directories(arckfs-rewrite SYSTEM PRIVATE
  $<TARGET_PROPERTY:Zydis::Zydis,INTERFACE_INCLUDE_DIRECTORIES>)

# What the preload and the loader share. Nothing refers to a file of handlers by name, so one that
# was left off a list would not be missed.
file(GLOB sources CONFIGURE_DEPENDS base/*.cc calls/*.cc dispatch/*.cc exec/*.cc process/*.cc)
list(FILTER sources EXCLUDE REGEX /base/system.cc$)
add_library(arckfs-dispatcher OBJECT
  ../common/program.cc rewrite/detour.cc rewrite/hot_sites.cc ${sources} start_up.cc)
target_link_libraries(arckfs-dispatcher PUBLIC arckfs-static)
target_link_options(arckfs-dispatcher INTERFACE
  -static-libstdc++ -static-libgcc LINKER:--wrap=secure_getenv)

add_library(arckfs-preload MODULE
  preload/net.cc
  preload/net_entry.S
  preload/sanitizers.cc
  preload/signals.cc
  preload/start.cc)
target_link_libraries(arckfs-preload PRIVATE arckfs-dispatcher arckfs-door arckfs-rewrite)
target_link_options(arckfs-preload PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/preload/exports.map
  LINKER:--no-undefined
  LINKER:-z,initfirst)
set_target_properties(arckfs-preload PROPERTIES
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/preload/exports.map)

add_executable(arckfs-loader
  loader/clone.cc
  loader/context.cc
  loader/debugger.cc
  loader/filter.cc
  loader/image.cc
  loader/main.cc
  loader/serve.cc
  loader/signal_frame.cc
  loader/signals.cc
  loader/switch.S)
target_link_libraries(arckfs-loader PRIVATE arckfs-dispatcher arckfs-door)
# A plug-in must not find the private heap, nor a handler wait for the loader's own ld.so.
target_link_options(arckfs-loader PRIVATE -pie LINKER:--exclude-libs=ALL LINKER:-z,now)
set_source_files_properties(loader/filter.cc PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS "-O2;-mno-sse;-mno-mmx;-fno-stack-protector")

# Runs the first command of an `arckfs run`, if the kernel cannot.
add_executable(arckfs-exec exec/first_command.c)

set_target_properties(arckfs-loader arckfs-exec PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
set_target_properties(arckfs-preload arckfs-loader arckfs-exec PROPERTIES INSTALL_RPATH "")
add_dependencies(arckfs-preload arckfs-loader arckfs-exec)
install(TARGETS arckfs-preload LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(TARGETS arckfs-loader arckfs-exec DESTINATION libexec)
