/*
 * Clients: their arrival, and all that takes something back from one. That needs the parts below
 * together, since a client that is dead or stuck in the way loses everything.
 *
 * So a function here may find any client but the asker dead, or evict it. Its caller must then not
 * touch a lease that it had found before. Only a client's own chore releases it.
 */
#pragma once

#include "controller/core/filelocks/filelocks.h"
#include "controller/core/leases/leases.h"
#include "controller/core/space/space.h"

struct clients {
	struct pool *pool;
	struct pins *pins;
	struct space *space;
	struct leases *leases;
	struct filelocks *locks;

	/* orphans.c */
	struct chore sweeper;
	struct arckfs_list watched; /* leftovers */

	/* salvage.c */
	bool naming_salvage;
	bool cannot_name_salvage; /* the pool is damaged; a new try would only disturb the root */
	uint32_t salvage_needs;	  /* a directory that must be free of leases, beside the root */
};

/* ---- identity.c ---- */

/* Makes a client, unless there is one of that number. With no control area it is dead already. */
ARCKFS_RESULT arckfs_admit(struct pool *pool, uint32_t number, struct arckfs_control *control,
			   const struct arckfs_identity *identity);
/* Frees the client's memory. It has no lease, or the whole core is ending. */
void arckfs_release_client(struct client *client);
/* Gives the asker, who has surrendered everything, its new credentials and trust group. */
ARCKFS_RESULT arckfs_identify(struct request *request);
/* Frees the locks in its trust group's memory that a client has, once it can make no change. */
void arckfs_free_group_locks(const struct client *client);

/* ---- examine.c ---- */

/*
 * Tells each thread of a client that is being evicted whether its change happened. Call it once the
 * client has been cut off, and before it loses a lease to write or a lock, or a log is replayed.
 */
void arckfs_examine(const struct leases *leases, const struct client *client);

/* ---- fall.c ---- */

/* Recalls all that a dead or evicted client holds. Its chore does the rest. */
void arckfs_fall(struct clients *clients, struct client *client);
/* Takes a death into account. It does nothing the second time. */
void arckfs_note_death(struct clients *clients, struct client *client);
/* Whether the client lives. If not, that has been taken into account. The asker counts as alive. */
bool arckfs_check_alive(struct clients *clients, struct client *client);
/* As arckfs_check_share(), having made sure that whoever lists it is alive. */
bool arckfs_confirm_share(struct clients *clients, struct share *share);
/* Waits until those who had died when the request first came here have been reaped. */
ARCKFS_RESULT arckfs_await_the_dead(struct clients *clients, struct request *request);
/*
 * Waits for a client that has a change unfinished under a recalled set; or, if that is null, under
 * its recalled grant. It evicts the client if a rival has waited a whole term. `request` may be
 * null.
 */
ARCKFS_RESULT arckfs_await_change(struct clients *clients, struct client *client,
				  const struct set *set, struct request *request);

/* ---- recall.c. `request` may be null, but to clear a file. ---- */

/* Ends a reader's lease. Any other's set is recalled and settled, and so it says to wait. */
ARCKFS_RESULT arckfs_recall(struct clients *clients, struct lease *lease, struct request *request);
/*
 * Awaits the turn at a file, and ends its claims and write leases, and with `readers_too` all its
 * leases; but not `spared`, which may be null. While it waits, junior requests for the file wait
 * behind it. They do not while it waits for the asker's own thread: no client is evicted for its
 * own request, so that wait might never end.
 */
ARCKFS_RESULT arckfs_clear_file(struct clients *clients, uint32_t inode, const struct lease *spared,
				bool readers_too, struct request *request);
/* Settles those of the client's sets that have been recalled, one at a time. */
ARCKFS_RESULT arckfs_finish_recalls(struct clients *clients, struct client *client,
				    struct request *request);
/*
 * Ends the leases on a file as far as it can without waiting. Returns the set that is left, or
 * null. Whoever waits for space waits for that to be verified.
 */
struct set *arckfs_start_clearing(struct clients *clients, uint32_t inode);

/* ---- surrender.c ---- */

/*
 * Leaves the client with a new, empty grant and no write lease; with `forget`, no lease at all. Its
 * open files that have no name are adopted. `request` is the client's own.
 */
ARCKFS_RESULT arckfs_surrender(struct clients *clients, struct request *request, bool forget);
/* Finishes the surrender that somebody else has begun for the asker, if there is one. */
ARCKFS_RESULT arckfs_await_renewal(struct clients *clients, struct request *request);
/*
 * Gets back all the pages that can be had from other clients and from orphans. The asker keeps
 * what it has: it surrenders that itself, when it can start its call afresh.
 */
ARCKFS_RESULT arckfs_make_room(struct clients *clients, struct request *request);
/* Settles what has been recalled from the client; and releases it, if it is dead. */
ARCKFS_RESULT arckfs_do_chore(struct clients *clients, struct client *client);

/* ---- orphans.c ---- */

/* Has the sweeper run, if it has anything to do. */
void arckfs_start_sweeper(struct clients *clients);
/* Resumes the chore `sweeper`. */
void arckfs_sweep_leftovers(struct arckfs_waiter *waiter);
/* Makes fresh those leftovers that have stopped being needed, of a few in turn; or of all. */
void arckfs_look_at_leftovers(struct clients *clients, bool all);
/* Frees what the dead have left, and the orphans, retired pages and cut pages that nobody needs. */
ARCKFS_RESULT arckfs_free_unneeded(struct clients *clients, struct request *request);

/* ---- salvage.c ---- */

/* Takes a step towards moving pending salvage into lost+found, if one can be taken. */
void arckfs_name_salvage(struct clients *clients);
