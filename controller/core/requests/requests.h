/*
 * Decides the requests that may have to take something from another client first. Each function
 * checks its message, clears the way, and then has a part carry it out. It may be called again for
 * the same request after it has said to wait, so it changes nothing before that which it could not
 * change twice.
 */
#pragma once

#include "controller/core/clients/clients.h"

/* How long to wait for a file to be closed. A mount hears of that after the program has gone. */
#define LATE_CLOSE_NS 200000000

/* Whether the request may yet wait for that. A close goes unreported, so it then looks again. */
static inline bool arckfs_awaits_close(struct request *request)
{
	if (!arckfs_may_wait(request, LATE_CLOSE_NS))
		return false;
	arckfs_back_off(&request->client->pool->queues, request->origin->arrived_ns);
	return true;
}

/* ---- ahead.c ---- */

/* Grants leases on files that the asker is likely to want next. It never waits. */
ARCKFS_RESULT arckfs_serve_ahead(struct clients *clients, struct request *request);

/* ---- find.c ---- */

/* Makes sure that the file's record has its true mode, whoever has had a permit to change that. */
ARCKFS_RESULT arckfs_settle_permit(struct clients *clients, struct request *request,
				   uint32_t inode);
/* Checks that the handle names an adopted file, and leaves in it only the access that it proves. */
ARCKFS_RESULT arckfs_resolve(struct clients *clients, struct request *request,
			     struct arckfs_handle *handle);
/* Finds a name in a directory that the asker may search. */
ARCKFS_RESULT arckfs_serve_lookup(struct clients *clients, struct request *request);
/* Finds the name of a file that the asker has a handle on. */
ARCKFS_RESULT arckfs_serve_name(struct clients *clients, struct request *request);
/* Finds part of a path to a file. It waits for nobody, since its asker is diagnosing a fault. */
ARCKFS_RESULT arckfs_serve_locate(struct clients *clients, struct request *request);

/* ---- lease.c ---- */

/* Whether a request may point at that line of a page of this directory, which may be null. */
ARCKFS_RESULT arckfs_check_search(const struct lease *directory, uint32_t line);
/* The verified lines of a page; or null, unless it is one of the directory's verified pages. */
const struct arckfs_name_line *arckfs_verified_names(const struct lease *directory, uint32_t page);
/* The token's lease, if it is a live write lease that may be joined to another; or null. */
struct lease *arckfs_live_writer(const struct client *client, uint64_t token);
bool arckfs_may_have_more_slots(const struct client *client);
/* Grants a lease or a seat, having ended the leases that it conflicts with. */
ARCKFS_RESULT arckfs_serve_lease(struct clients *clients, struct request *request);
/* Makes two of the asker's write leases settle as one. -EAGAIN if either has been recalled. */
ARCKFS_RESULT arckfs_serve_join(struct clients *clients, struct request *request);
/* Settles one of the asker's sets, unless that has happened already. */
ARCKFS_RESULT arckfs_serve_commit(struct clients *clients, struct request *request);
/* Settles all of them, and takes back the asker's unused pages. */
ARCKFS_RESULT arckfs_serve_surrender(struct clients *clients, struct request *request);

/* ---- map.c ---- */

/* Readies a regular file to be mapped or copied, and pins it. */
ARCKFS_RESULT arckfs_serve_map(struct clients *clients, struct request *request);
/* Has stores through mappings move their files' times now. */
ARCKFS_RESULT arckfs_serve_sync(struct clients *clients, struct request *request);
/* Notes which pages the writer of a mapped file is about to truncate, punch or keep. */
ARCKFS_RESULT arckfs_serve_cut(struct clients *clients, struct request *request);

/* ---- privileged.c ---- */

/* Has the verifier carry out a privileged operation, once nobody has a lease on its files. */
ARCKFS_RESULT arckfs_serve_privileged(struct clients *clients, struct request *request);
/* Whether this request is the last privileged operation that the pool has recorded as done. */
bool arckfs_was_carried_out(const struct pool *pool, const struct arckfs_origin *origin);

/* ---- resources.c ---- */

/* Grants free pages, having taken unused ones back from others if there are too few. */
ARCKFS_RESULT arckfs_serve_grant(struct clients *clients, struct request *request);
/* Gives one of the asker's open files a share, having freed unused ones if there are many. */
ARCKFS_RESULT arckfs_serve_share(struct clients *clients, struct request *request,
				 const struct arckfs_share_request *asked);
/* Takes, drops or tests a file lock. Unless it is to wait, the reply says what is in the way. */
ARCKFS_RESULT arckfs_serve_lock(struct clients *clients, struct request *request);

/* ---- run.c ---- */

/* Checks that a file is not running, or has no writer; and may then deny writes to it. */
ARCKFS_RESULT arckfs_serve_run(struct clients *clients, struct request *request);
