arckfs_test(corestate-test LABELS verifier SOURCES corestate_test.cc LIBRARIES arckfs-test-rig)
arckfs_test(verifier-test LABELS verifier SOURCES ahead_test.cc large_test.cc locate_test.cc
            LIBRARIES arckfs-test-attacks)

# Beyond its own platform interface, the core may need only what a freestanding compiler may call.
if(NOT ARCKFS_SANITIZE)
  add_test(NAME Core.IsFreestanding COMMAND_EXPAND_LISTS
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/freestanding.sh $<TARGET_OBJECTS:arckfs-core>)
  set_tests_properties(Core.IsFreestanding PROPERTIES LABELS verifier)
endif()

get_property(layers GLOBAL PROPERTY ARCKFS_LAYERS)
list(TRANSFORM layers REPLACE ".+" "$<JOIN:$<TARGET_OBJECTS:\\0>,$<COMMA>>")
add_test(NAME Layers.UseOnlyThoseBeforeThem COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/layers.sh ${layers})
set_tests_properties(Layers.UseOnlyThoseBeforeThem PROPERTIES LABELS verifier)
