# For the quickstart. It is not installed.
add_executable(arckfs-vandal vandal.cc)
target_link_libraries(arckfs-vandal PRIVATE arckfs-static)
