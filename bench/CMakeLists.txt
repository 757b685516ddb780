# The workloads of `arckfs bench`. They use libc alone, so they run on any file system.
add_library(arckfs-workloads STATIC workloads.cc data.cc names.cc)

add_executable(arckfs-workload main.cc)
target_link_libraries(arckfs-workload PRIVATE arckfs-workloads)
set_target_properties(arckfs-workload PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
install(TARGETS arckfs-workload DESTINATION libexec)
