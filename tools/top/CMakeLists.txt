# The part of `arckfs top` that needs libbpf.
pkg_check_modules(bpf REQUIRED IMPORTED_TARGET libbpf>=1.0)
find_program(ARCKFS_BPF_COMPILER clang REQUIRED)
find_program(ARCKFS_BPFTOOL bpftool PATHS /usr/sbin REQUIRED)

# The skeleton is made while configuring, so that clang-tidy finds it in a tree that is not built.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS bpf/events.c bpf/tally.h)
set(object ${CMAKE_CURRENT_BINARY_DIR}/events.o)
execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND
  ${ARCKFS_BPF_COMPILER} --target=bpf -D__TARGET_ARCH_x86 -O2 -g -Wall -Wextra -Werror
  ${bpf_CFLAGS} -I${PROJECT_SOURCE_DIR} -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
  -c ${CMAKE_CURRENT_SOURCE_DIR}/bpf/events.c -o ${object})
execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND
  ${ARCKFS_BPFTOOL} gen skeleton ${object} OUTPUT_FILE ${object}.h)
configure_file(${object}.h events.skel.h COPYONLY) # which leaves an unchanged one alone

add_library(arckfs-tracer MODULE tracer.cc)
target_include_directories(arckfs-tracer SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(arckfs-tracer PRIVATE PkgConfig::bpf)
target_compile_options(arckfs-tracer PRIVATE -O0 -g1)
install(TARGETS arckfs-tracer LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
