# The tests build these by the lines in their own comments. Declaring them here as well gives the
# linters and editors their flags.
foreach(source notes.c settings.cc)
  get_filename_component(name ${source} NAME_WE)
  add_executable(example-${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(example-${name} PRIVATE arckfs)
endforeach()
add_executable(example-visits EXCLUDE_FROM_ALL visits.c)
target_link_libraries(example-visits PRIVATE arckfs-kvfs)
add_library(example-lastdir MODULE EXCLUDE_FROM_ALL lastdir.c)
