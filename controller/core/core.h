/*
 * The controller's core: who may touch which page. It knows tables, never contents. A controller
 * calls it from one thread at a time.
 *
 * It waits for nobody. A controller gives it requests and events, and calls arckfs_core_run()
 * whenever that is due. The core answers each request when it can, and has jobs for the verifier.
 */
#pragma once

#include "controller/abi/sharing.h"
#include "controller/core/journal/tables.h"
#include "controller/core/queues/work.h"

#ifdef __cplusplus
extern "C" {
#endif

struct arckfs_core;

/* ---- core.c ---- */

/* Takes over `tables->applied` and `tables->promised`. Null if there is no memory. */
struct arckfs_core *arckfs_core_create(struct arckfs_platform *platform,
				       struct arckfs_tables *tables, struct arckfs_sharing *sharing,
				       const struct arckfs_policy *policy);
/*
 * Frees the core's memory. It settles and answers nothing, so the pool is left as a crash would
 * leave it. The memory of unanswered requests must still be there.
 */
void arckfs_core_destroy(struct arckfs_core *core);
void arckfs_core_set_term(struct arckfs_core *core, uint64_t term_ns);

/* Admits a living client: a new one, or before recovery one that outlived its controller. */
ARCKFS_RESULT arckfs_core_admit(struct arckfs_core *core, uint32_t client,
				struct arckfs_control *control,
				const struct arckfs_identity *identity);
/* Says that the client's control area now lies at another address. It may have been reaped. */
void arckfs_core_move_control(struct arckfs_core *core, uint32_t client,
			      struct arckfs_control *control);

/* ---- recover.c ---- */

/*
 * Recalls the leases of the clients admitted so far, and takes all others for dead.
 * -EUCLEAN if the tables are damaged.
 */
ARCKFS_RESULT arckfs_core_recover(struct arckfs_core *core);

/* ---- serve.c ---- */

/*
 * Takes a request whose origin and message are filled in, and may answer it at once. A successor
 * must be given those that its predecessor left unanswered before any job is taken.
 */
void arckfs_core_submit(struct arckfs_core *core, struct arckfs_pending *pending);
/* Answers a request with -EINTR, unless the verifier is carrying it out. */
void arckfs_core_withdraw(struct arckfs_core *core, struct arckfs_pending *pending);
/* Answers every request with that error. */
void arckfs_core_fail_all(struct arckfs_core *core, int error);

/* ---- events.c ---- */

/* `nudges` are enum arckfs_nudge. These two ignore a client that the core does not have. */
void arckfs_core_nudge(struct arckfs_core *core, uint32_t client, uint32_t nudges);
void arckfs_core_died(struct arckfs_core *core, uint32_t client);
/* Says that a keeper has been closed, or is about to be. */
void arckfs_core_keeper_closed(struct arckfs_core *core);
void arckfs_core_verifier_arrived(struct arckfs_core *core);
/* A job that it had taken has happened if a verdict was committed. Any other awaits the next. */
void arckfs_core_verifier_left(struct arckfs_core *core);

/* Takes a bounded step of all that can go on. */
void arckfs_core_run(struct arckfs_core *core);
/* When to call that next, by arckfs_now_ns(): zero for at once, or ARCKFS_NEVER. */
uint64_t arckfs_core_next_due(const struct arckfs_core *core);
/*
 * Looks for what ends unreported, and starts freeing what that kept: for a little of it, which is
 * for calling several times a second; or `thoroughly`.
 */
void arckfs_core_tend(struct arckfs_core *core, bool thoroughly);
/* Whether it has a client or a share. */
bool arckfs_core_is_needed(const struct arckfs_core *core);

/* ---- verdicts.c ---- */

/* Whether any job is unfinished. */
bool arckfs_core_has_jobs(const struct arckfs_core *core);
/* The next job that can start, or null. It stays where it is until it is finished. */
struct arckfs_job *arckfs_core_take_job(struct arckfs_core *core);
/* The job of that id, if it has been taken; or null. */
struct arckfs_job *arckfs_core_find_job(const struct arckfs_core *core, uint64_t id);
/* As arckfs_promise(). */
int arckfs_core_reserve(struct arckfs_job *job, struct arckfs_reservation *reservation);
/* As arckfs_commit_step(). */
int arckfs_core_commit(struct arckfs_job *job, struct arckfs_journal_record *records,
		       uint64_t count);
/* As arckfs_start_backlog(). The second must then be called until it returns zero or an error. */
int arckfs_core_start_backlog(struct arckfs_job *job, uint64_t count);
int arckfs_core_step_backlog(struct arckfs_job *job);
/* Takes the verifier's result, and frees the job. */
void arckfs_core_finish_job(struct arckfs_job *job, int result);

#ifdef __cplusplus
}
#endif
