# The Spin models, and broken versions of each that Spin must refuse.

# model_test(model name [switch violation]): see check.sh.
function(model_test model name)
  add_test(NAME model.${model}.${name}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${model} ${ARGN})
  set_tests_properties(model.${model}.${name} PROPERTIES
    LABELS model
    ENVIRONMENT CC=${CMAKE_C_COMPILER}
    SKIP_RETURN_CODE 77
    TIMEOUT 600)
endfunction()

model_test(recall holds)
model_test(recall needs_fence_after_announcing NO_ANNOUNCE_FENCE "one_writer|verifier_alone")
model_test(recall needs_fence_after_recalling NO_RECALL_FENCE "one_writer|verifier_alone")
model_test(recall needs_fence_after_taking_grant NO_SURRENDER_FENCE "one_writer|verifier_alone")
model_test(recall needs_reads_validated NO_VALIDATION read_was_clean)
model_test(recall needs_the_dead_replayed NO_REPLAY verifier_alone)
model_test(recall deadlocks_on_request_while_announced ASK_WHILE_ANNOUNCED "invalid end state")

model_test(queues holds)
model_test(queues needs_nudges NO_NUDGE nobody_left_asleep)
model_test(queues needs_timer_for_missed_nudge NO_BACK_OFF nobody_left_asleep)
model_test(queues needs_chore_started_at_death NO_CHORE_AT_DEATH nobody_left_asleep)
model_test(queues needs_waiters_woken_at_job_end NO_WAKE_AT_JOB_END nobody_left_asleep)
model_test(queues needs_turn_passed_on_leaving NO_PASS_ON_LEAVING nobody_left_asleep)
model_test(queues needs_turn_passed_on_withdrawal NO_PASS_ON_WITHDRAWAL nobody_left_asleep)
model_test(queues needs_turn_passed_after_offer NO_PASS_AFTER_OFFER nobody_left_asleep)
model_test(queues needs_jobs_to_take_turns_at_files NO_FILE_TURNS one_job_at_a_file)
model_test(queues needs_jobs_to_take_turns_at_grants NO_GRANT_TURNS one_job_at_a_grant)
model_test(queues needs_one_turn_for_a_group NO_GROUP_TURN one_job_at_a_grant)
model_test(queues needs_turn_to_free_grant NO_TURN_TO_FREE one_job_at_a_grant)
model_test(queues needs_requests_to_wait_for_jobs PASS_JOBS file_is_free)
model_test(queues needs_requests_to_wait_for_seniors PASS_SENIORS seniors_first)
model_test(queues needs_spots_at_all_files NO_WANTING_ALL seniors_first)
model_test(queues needs_changes_awaited NO_AWAITING_CHANGE set_is_quiet)

model_test(locks holds)
model_test(locks needs_locks_passed_on_after_setting NO_PASS_AFTER_SETTING nobody_left_asleep)
model_test(locks needs_locks_passed_on_at_close NO_PASS_AT_CLOSE nobody_left_asleep)
model_test(locks needs_second_look_after_downgrade NO_SECOND_LOOK
  "nobody_left_asleep|woken_in_order")
model_test(locks needs_seniors_first JUNIORS_FIRST woken_in_order)
model_test(locks needs_free_lock_granted_at_once WAIT_BEHIND_WAITERS granted_at_once)

model_test(groups holds)
model_test(groups needs_seat_checked_after_locking NO_SEAT_CHECK range_is_whole)
model_test(groups needs_recall_before_freeing_locks FREE_LOCKS_FIRST range_is_whole)
model_test(groups needs_locks_of_the_dead_freed NO_FREEING_LOCKS locks_are_freed)
model_test(groups needs_the_dead_replayed NO_WAIT_FOR_REPLAY set_is_quiet)
model_test(groups needs_every_seat_awaited AWAIT_ONLY_LEADER set_is_quiet)
model_test(groups needs_every_seat_recalled RECALL_ONLY_LEADER "set_is_quiet|range_is_whole")
model_test(groups needs_seats_refused_after_recall SEAT_AT_RECALLED_LEASE
  "set_is_quiet|range_is_whole")
model_test(groups needs_seats_refused_to_outsiders SEAT_FOR_ANYONE sees_verified)
model_test(groups needs_to_wait_on_the_member_in_the_way WAIT_ON_LEADER nobody_left_asleep)
