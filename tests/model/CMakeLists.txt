# The Spin model of announce, recall and death, and broken versions of it that Spin must refuse.

# model_test(name [switch violation]): see check.sh.
function(model_test name)
  add_test(NAME model.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${ARGN})
  set_tests_properties(model.${name} PROPERTIES
    LABELS model
    ENVIRONMENT CC=${CMAKE_C_COMPILER}
    SKIP_RETURN_CODE 77
    TIMEOUT 600)
endfunction()

model_test(protocol_holds)
model_test(needs_fence_after_announcing NO_ANNOUNCE_FENCE "one_writer|verifier_alone")
model_test(needs_fence_after_recalling NO_RECALL_FENCE "one_writer|verifier_alone")
model_test(needs_fence_after_taking_grant NO_SURRENDER_FENCE "one_writer|verifier_alone")
model_test(needs_reads_validated NO_VALIDATION read_was_clean)
model_test(needs_the_dead_replayed NO_REPLAY verifier_alone)
model_test(deadlocks_on_request_while_announced ASK_WHILE_ANNOUNCED "invalid end state")
