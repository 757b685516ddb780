# The fuzzers use these too.
add_library(arckfs-test-attacks STATIC scene.cc generated.cc damage.cc)
target_link_libraries(arckfs-test-attacks PUBLIC arckfs-test-rig)

# The verifier's checks, with a switch for the mutants. The linker then takes none from the archive.
get_target_property(checks arckfs-layer-checks SOURCES)
add_library(arckfs-switched-checks OBJECT ${checks})
target_compile_options(arckfs-switched-checks PRIVATE -O1 -include tests/attacks/check_switch.h)

arckfs_test(arckfs-attacks LABELS attacks SOURCES attacks.cc attacks_test.cc device_stage.cc rivals_test.cc
            LIBRARIES arckfs-switched-checks arckfs-test-attacks arckfs-kvfs-static arckfs-service)
add_dependencies(arckfs-attacks fpfs)
target_compile_definitions(arckfs-attacks PRIVATE
                           ARCKFS_VERIFIER_SOURCE="${PROJECT_SOURCE_DIR}/verifier")

add_test(NAME Mutants.NoShippedProgramCanTurnACheckOff
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/no_switch.sh $<TARGET_FILE:arckfs-attacks>
                 $<TARGET_FILE:arckfs-verifier> $<TARGET_FILE:arckfs-subcommands>)
set_tests_properties(Mutants.NoShippedProgramCanTurnACheckOff PROPERTIES LABELS attacks)
