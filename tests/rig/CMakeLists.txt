add_library(arckfs-test-rig STATIC rig.cc)
target_link_libraries(arckfs-test-rig PUBLIC arckfs-static arckfs-verification)

arckfs_test(rig-test LABELS attacks SOURCES rig_test.cc LIBRARIES arckfs-test-rig)
