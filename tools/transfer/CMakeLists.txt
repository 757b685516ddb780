# `arckfs import` and `arckfs export`. Unlike the rest of the command, they are optimised.
add_library(arckfs-transfer OBJECT
  copier.cc host.cc pool.cc progress.cc staging.cc trail.cc)
target_link_libraries(arckfs-transfer PRIVATE fmt::fmt)
