# The `arckfs` command.
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

add_subdirectory(top)
add_subdirectory(transfer)

add_library(arckfs-status OBJECT
  status/json.cc status/metrics.cc status/summary.cc status/text.cc pool/processes.cc
  pool/survey.cc)
target_link_libraries(arckfs-status PRIVATE absl::strings fmt::fmt nlohmann_json::nlohmann_json)
target_compile_options(arckfs-status PRIVATE -O0 -g1)

# call_names.inc has a line such as `{0, "read"},` for each system call in the kernel's headers,
# and for each up to Linux 7.2 that Debian 12's lack.
find_file(CALL_NUMBERS asm/unistd_64.h REQUIRED)
file(STRINGS ${CALL_NUMBERS} calls REGEX "^#define __NR_")
foreach(newer uretprobe=335 uprobe=336 cachestat=451 fchmodat2=452 map_shadow_stack=453
              futex_wake=454 futex_wait=455 futex_requeue=456 statmount=457 listmount=458
              lsm_get_self_attr=459 lsm_set_self_attr=460 lsm_list_modules=461 mseal=462
              setxattrat=463 getxattrat=464 listxattrat=465 removexattrat=466 open_tree_attr=467
              file_getattr=468 file_setattr=469 listns=470 rseq_slice_yield=471)
  string(REPLACE = " " newer ${newer})
  list(APPEND calls "#define __NR_${newer}")
endforeach()
list(TRANSFORM calls REPLACE "#define __NR_([a-z0-9_]+) ([0-9]+)" "{\\2, \"\\1\"},")
list(JOIN calls "\n" calls)
file(CONFIGURE OUTPUT call_names.inc CONTENT "${calls}\n")

# What the executable needs for a plain `run`. It must need no shared library but libc.
add_library(arckfs-launch OBJECT
  launch.cc base/installation.cc base/messages.cc
  pool/attachment.cc pool/holders.cc pool/pool_choice.cc ../frontends/common/program.cc)
target_compile_options(arckfs-launch PRIVATE -Os -g1)

add_library(arckfs-subcommands MODULE
  command_line.cc grammar.cc
  bench.cc fsck.cc kv.cc grow.cc log.cc mkfs.cc mount.cc run.cc status.cc stop.cc top.cc transfer.cc
  bench_arena.cc bench_everyday.cc mount_options.cc report.cc stand_by.cc
  base/layout.cc base/memory.cc base/size.cc base/suggest.cc
  pool/clients.cc pool/default_pool.cc pool/pool_image.cc
  top/monitor.cc top/report.cc)
set_target_properties(arckfs-subcommands PROPERTIES OUTPUT_NAME arckfs-command
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_compile_definitions(arckfs-subcommands PRIVATE ARCKFS_VERSION="${PROJECT_VERSION}")
target_include_directories(arckfs-subcommands PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(arckfs-subcommands PRIVATE
  arckfs-launch arckfs-status arckfs-transfer arckfs-kvfs-static arckfs-static arckfs-verification
  absl::cleanup absl::strings CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
target_link_options(arckfs-subcommands PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# Nothing here is hot, and optimising CLI11 and the JSON library would triple the build time.
target_compile_options(arckfs-subcommands PRIVATE -O0 -g1)
install(TARGETS arckfs-subcommands LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})

add_executable(arckfs-command main.cc)
set_target_properties(arckfs-command PROPERTIES OUTPUT_NAME arckfs INSTALL_RPATH "")
target_link_libraries(arckfs-command PRIVATE arckfs-launch arckfs-static)
if(NOT ARCKFS_SANITIZE)
  target_link_options(arckfs-command PRIVATE -static-libstdc++ -static-libgcc)
endif()
add_dependencies(arckfs-command arckfs arckfs-fuse arckfs-subcommands arckfs-tracer arckfs-verifier
                 arckfs-workload fpfs)
if(TARGET arckfs-preload)
  add_dependencies(arckfs-command arckfs-preload)
endif()
install(TARGETS arckfs-command)
