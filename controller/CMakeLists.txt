# The kernel module compiles the core as it stands, so it may use no library.
add_library(arckfs-core OBJECT
  core/call.c core/client.c core/core.c core/cut.c core/find.c core/grant.c core/group.c core/handle.c core/journal/journal.c core/lease.c
  core/lease_table.c core/lock.c core/map.c core/opens.c core/orphan.c core/pin.c
  core/placement.c core/recall.c core/recovery.c
  core/permit.c core/serve.c core/share.c core/stamp.c core/stores.c core/survey.c core/journal/tables.c)
target_compile_options(arckfs-core PRIVATE -ffreestanding)

# The parts that clients use too.
add_library(arckfs-rendezvous OBJECT
  rendezvous/custodian.cc rendezvous/hosted.cc rendezvous/node.cc rendezvous/proc_files.cc
  rendezvous/truncation.cc rendezvous/user_namespace.cc)

add_library(arckfs-hosted OBJECT
  hosted/control_file.cc hosted/custodian.cc hosted/platform.cc hosted/server.cc rendezvous/stop.cc)
