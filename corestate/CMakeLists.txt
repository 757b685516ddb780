# An object library, so that libarckfs.a is complete in itself.
add_library(arckfs-corestate OBJECT cpu.cc device_files.cc file_sync.cc mapping.cc medium.cc
                                    redo.cc superblock.cc)

add_library(arckfs-device STATIC device.cc health.cc room.cc storage.cc)
target_link_libraries(arckfs-device PRIVATE PkgConfig::pmem2)
