# The fuzzers use these too.
add_library(arckfs-test-attacks STATIC scene.cc generated.cc damage.cc)
target_link_libraries(arckfs-test-attacks PUBLIC arckfs-test-rig)

arckfs_test(arckfs-attacks LABELS attacks SOURCES attacks.cc attacks_test.cc device_stage.cc rivals_test.cc
            LIBRARIES arckfs-test-attacks arckfs-kvfs-static arckfs-service)
add_dependencies(arckfs-attacks fpfs)
target_compile_definitions(arckfs-attacks PRIVATE
                           ARCKFS_VERIFIER_SOURCE="${PROJECT_SOURCE_DIR}/verifier")
