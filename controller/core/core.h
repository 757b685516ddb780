/*
 * The controller's core: who may touch which page. It knows tables, never contents. A controller
 * calls it from one thread at a time.
 *
 * It never waits for a client, only for its own upcalls. A request that cannot be served yet starts
 * whatever recalls it needs and returns an enum arckfs_wait; its caller offers it again in the next
 * pass.
 */
#pragma once

#include "controller/abi/sharing.h"
#include "controller/core/journal/tables.h"

#ifdef __cplusplus
extern "C" {
#endif

struct arckfs_core;

/* Takes over `tables->relinked`. Null if there is no memory. */
struct arckfs_core *arckfs_core_create(struct arckfs_platform *platform,
				       struct arckfs_tables *tables, struct arckfs_sharing *sharing,
				       const struct arckfs_policy *policy);
/* Frees the core's memory. It settles nothing, so the pool is left as a crash would leave it. */
void arckfs_core_destroy(struct arckfs_core *core);
void arckfs_core_set_term(struct arckfs_core *core, uint64_t term_ns);

/* Admits a living client: a new one, or before recovery one that outlived its controller. */
ARCKFS_RESULT arckfs_core_admit(struct arckfs_core *core, uint32_t client,
				struct arckfs_control *control,
				const struct arckfs_identity *identity);

/*
 * Recalls the leases of the clients admitted so far, and settles those of all others.
 * -EUCLEAN if the tables are damaged.
 */
ARCKFS_RESULT arckfs_core_recover(struct arckfs_core *core);

/*
 * Whether an earlier controller carried this request out, and died before it could say so. Such a
 * request must be served before any other, which might make the pool forget it.
 */
bool arckfs_core_has_done(const struct arckfs_core *core, const struct arckfs_origin *origin);

/* Starts a pass, in which the waiting requests are offered in order of seniority. */
void arckfs_core_begin_pass(struct arckfs_core *core);

/*
 * Returns what the request waits for; or 0 with the reply filled in, which may hold an error.
 * `message` is the caller's own copy.
 */
ARCKFS_RESULT arckfs_core_serve(struct arckfs_core *core, struct arckfs_origin *origin,
				const struct arckfs_request *message, struct arckfs_reply *reply);

/*
 * Does what nobody is waiting for: reaps the dead, finishes recalls, frees orphans. Returns
 * whether anything is left that needs a controller.
 */
bool arckfs_core_tend(struct arckfs_core *core);

#ifdef __cplusplus
}
#endif
