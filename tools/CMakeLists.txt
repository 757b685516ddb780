# The `arckfs` command.
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

add_subdirectory(top)

add_executable(arckfs-command
  main.cc bench.cc fsck.cc kv.cc mkfs.cc mount.cc run.cc status.cc stop.cc top.cc
  attachment.cc bench_arena.cc installation.cc messages.cc pool_choice.cc reach.cc size.cc
  top/monitor.cc top/report.cc)
set_target_properties(arckfs-command PROPERTIES OUTPUT_NAME arckfs)
target_compile_definitions(arckfs-command PRIVATE ARCKFS_VERSION="${PROJECT_VERSION}")
target_link_libraries(arckfs-command PRIVATE
  arckfs-kvfs-static arckfs-static arckfs-verification arckfs-workloads
  absl::cleanup absl::strings CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
# Nothing here is hot, and optimising CLI11 and the JSON library would triple the build time.
target_compile_options(arckfs-command PRIVATE -O0 -g1)
add_dependencies(arckfs-command arckfs arckfs-fuse arckfs-tracer arckfs-workload fpfs)
install(TARGETS arckfs-command)
