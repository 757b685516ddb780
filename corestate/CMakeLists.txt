# An object library, so that libarckfs.a is complete in itself.
add_library(arckfs-corestate OBJECT medium/cpu.cc device/device_files.cc medium/file_sync.cc base/mapping.cc medium/medium.cc
                                    views/redo.cc device/superblock.cc)

add_library(arckfs-device STATIC device/device.cc device/health.cc device/room.cc device/storage.cc)
target_link_libraries(arckfs-device PRIVATE PkgConfig::pmem2)
