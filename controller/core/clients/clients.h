/*
 * Clients: their arrival, and all that takes something back from one. That needs the parts below
 * together, since a client that is dead or stuck in the way loses everything.
 *
 * So a function here that takes a request may reap or evict any client but the asker. After it has
 * said to wait, its caller must not touch a lease, a set or a client that it had found before.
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
	bool cannot_name_salvage; /* the pool is damaged; a new try would only disturb the root */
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

static inline uint32_t arckfs_group_number(uint64_t group)
{
	return group & ((1U << ARCKFS_GROUP_BITS) - 1);
}

/* ---- life.c. `request` may be null. ---- */

/*
 * Done if no thread has a change unfinished under a recalled set; or, if `set` is null, if no
 * thread of `client` has any. Otherwise it reaps that thread's client if it is dead, evicts it if
 * the request has waited a whole term, and says to wait.
 */
ARCKFS_RESULT arckfs_await(struct clients *clients, struct client *client, const struct set *set,
			   struct request *request);
/*
 * Leaves the client with a new, empty grant and no write lease; with `forget`, no lease at all. Its
 * open files that have no name are adopted.
 */
ARCKFS_RESULT arckfs_surrender(struct clients *clients, struct client *client, bool forget,
			       struct request *request);
/*
 * Settles what each dead client but the asker has left, and releases it, as far as can be done now.
 */
void arckfs_reap_the_dead(struct clients *clients, const struct request *request);

/* ---- recall.c. `request` may be null. ---- */

/* Ends a lease: at once if it is a reader's, and otherwise by recalling and settling its set. */
ARCKFS_RESULT arckfs_recall(struct clients *clients, struct lease *lease, struct request *request);
/*
 * Ends the claims and write leases on a file, and with `readers_too` all its leases; but not
 * `spared`, which may be null. While it waits for another client, junior requests for the file wait
 * behind it. They do not while it waits for the asker's own thread: no client is evicted for its
 * own request, so that wait might never end.
 */
ARCKFS_RESULT arckfs_clear_file(struct clients *clients, uint32_t inode, const struct lease *spared,
				bool readers_too, struct request *request);
/* Settles those of the client's sets that have been recalled. */
ARCKFS_RESULT arckfs_finish_recalls(struct clients *clients, struct client *client,
				    struct request *request);
/*
 * Gets back all the pages that can be had from other clients and from orphans. The asker keeps
 * what it has: it surrenders that itself, when it can start its call afresh.
 */
ARCKFS_RESULT arckfs_make_room(struct clients *clients, struct request *request);

/* ---- orphans.c ---- */

/*
 * Frees the orphans, retired pages and cut pages that nobody needs, and names pending salvage. It
 * reaps and evicts nobody, and leaves what cannot be done now for the next time.
 */
void arckfs_free_unneeded(struct clients *clients);
