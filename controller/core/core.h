/*
 * The controller's core: who may touch which page. It knows tables, never contents.
 *
 * Nothing here blocks. A request that cannot be served yet starts whatever recalls it needs and
 * returns ARCKFS_WAIT; its caller offers it again in the next pass.
 */
#ifndef ARCKFS_CORE_H
#define ARCKFS_CORE_H

#include "controller/abi/sharing.h"
#include "controller/core/journal/tables.h"

#ifdef __cplusplus
extern "C" {
#endif

struct arckfs_policy {
	/* Whether the platform keeps clients to their pages, so that they need not be trusted. */
	bool enforcing;
	/* How long a request defers to others, and then waits for a stuck writer to be evicted. */
	uint64_t term_ns;
	/* For each user but root. Past the first, a client's new leases end its old ones. */
	uint32_t most_leases;
	uint32_t most_shares;
	uint32_t most_locks;
};

#define ARCKFS_DEFAULT_TERM_NS 2000000000ULL
#define ARCKFS_MIN_TERM_NS 10000000ULL
#define ARCKFS_MAX_TERM_NS 3600000000000ULL
/* The longest that a holder keeps its lease from a rival, unless it is inside a call. */
#define ARCKFS_MAX_SLICE_NS 100000000

struct arckfs_identity {
	struct arckfs_credentials credentials;
	uint32_t pid;
	uint32_t pid_space; /* as in struct arckfs_process */
};

/* Where a request comes from. */
struct arckfs_origin {
	uint32_t client;
	uint32_t worker;
	uint64_t sequence;   /* tells this request from the worker's others */
	uint64_t call;	     /* from the worker: when it began */
	uint64_t rank;	     /* the same, as far as it is believed: the lower, the more senior */
	uint64_t arrived_ns; /* by arckfs_now_ns() */
	struct arckfs_identity identity; /* needed only to identify */
};

struct arckfs_core;

/* Takes over `tables->relinked`. Null if there is no memory. */
struct arckfs_core *arckfs_core_create(struct arckfs_platform *platform,
				       struct arckfs_tables *tables, struct arckfs_sharing *sharing,
				       const struct arckfs_policy *policy);
void arckfs_core_destroy(struct arckfs_core *core);
void arckfs_core_set_term(struct arckfs_core *core, uint64_t term_ns);

/* Admits a living client: a new one, or before recovery one that outlived its controller. */
int arckfs_core_admit(struct arckfs_core *core, uint32_t client, struct arckfs_control *control,
		      const struct arckfs_identity *identity);

/*
 * Recalls the leases of the clients admitted so far, and settles those of all others.
 * -EUCLEAN if the tables are damaged.
 */
int arckfs_core_recover(struct arckfs_core *core);

/*
 * Whether an earlier controller carried this request out, and died before it could say so. Such a
 * request must be served before any other, which might make the pool forget it.
 */
bool arckfs_core_has_done(const struct arckfs_core *core, const struct arckfs_origin *origin);

/* Starts a pass, in which the waiting requests are offered in order of seniority. */
void arckfs_core_begin_pass(struct arckfs_core *core);

/* Returns ARCKFS_WAIT, or 0 with the reply filled in. `request` is the caller's own copy. */
int arckfs_core_serve(struct arckfs_core *core, const struct arckfs_origin *origin,
		      const struct arckfs_request *request, struct arckfs_reply *reply);

/* The file that the request just offered has waited for, or taken from another client; or zero. */
uint32_t arckfs_core_contended(const struct arckfs_core *core);

/*
 * Does what nobody is waiting for: buries the dead, finishes recalls, frees orphans. Returns
 * whether anything is left that needs a controller.
 */
bool arckfs_core_tend(struct arckfs_core *core);

/* The facts of a survey that need no controller. Each returns false past the last. */
bool arckfs_survey_region(const struct arckfs_tables *tables, uint32_t region,
			  struct arckfs_fact *fact);
bool arckfs_survey_rollback(const struct arckfs_tables *tables, uint32_t age,
			    struct arckfs_fact *fact);

#ifdef __cplusplus
}
#endif
#endif
