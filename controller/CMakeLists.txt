# The kernel module compiles the core as it stands, so it may use no library.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS core/*.c)  # as Kbuild does
add_library(arckfs-core OBJECT ${core_sources})
target_compile_options(arckfs-core PRIVATE -ffreestanding -Wno-unused-parameter)

# The parts that clients use too.
add_library(arckfs-rendezvous OBJECT
  rendezvous/custodian.cc rendezvous/hosted.cc rendezvous/keepers.cc rendezvous/lives.cc
  rendezvous/node.cc rendezvous/proc_files.cc rendezvous/truncation.cc rendezvous/user_namespace.cc)

add_library(arckfs-hosted OBJECT
  hosted/control_file.cc hosted/crew.cc hosted/custodian.cc hosted/deaths.cc hosted/platform.cc hosted/server.cc
  rendezvous/stop.cc)
