/*
 * File locks, for fcntl() and flock(); the shares that own them; and lock delegations. Their tables
 * are in struct arckfs_sharing, and so outlive a hosted controller.
 */
#pragma once

#include "controller/core/base/request.h"

#define MAX_WAITERS 1024

struct filelocks {
	struct pool *pool;
	struct arckfs_sharing *sharing;
	/* For finding deadlocks. By share, of which the latest to ask has the entry. */
	struct waiter {
		struct arckfs_lock_record wanted;
		uint64_t asked_ns;
	} waiters[MAX_WAITERS];
	uint32_t delegation_hand;
	bool backed; /* the part of the table of locks that delegations need */
};

static inline uint32_t arckfs_locks_used(const struct filelocks *locks)
{
	return arckfs_min(locks->sharing->locks_used, ARCKFS_MAX_LOCKS);
}

static inline uint32_t arckfs_shares_used(const struct filelocks *locks)
{
	return arckfs_min(locks->sharing->shares_used, ARCKFS_MAX_SHARES);
}

/* Whether the share exists, and this is its key. */
static inline bool arckfs_is_key(const struct filelocks *locks, uint32_t share, uint64_t key)
{
	return share && key && share < arckfs_shares_used(locks) &&
	       locks->sharing->shares[share].key == key;
}

/* ---- locks.c. What delegations have noted for a file counts only once they have ended. ---- */

/* Another owner's lock that keeps this one from being taken, or null. */
const struct arckfs_lock_record *arckfs_find_conflict(const struct filelocks *locks,
						      const struct arckfs_lock_record *wanted);
/*
 * Takes, changes or drops a lock that has no conflict. -ENOLCK, with no change, if there is no
 * room.
 */
int arckfs_set_lock(struct filelocks *locks, struct arckfs_lock_record wanted);
/*
 * Answers a request with the lock that is in its way; or with -EDEADLK, if waiting would not end.
 */
ARCKFS_RESULT arckfs_refuse_lock(struct filelocks *locks, struct request *request,
				 const struct arckfs_lock_record *wanted);
/* Drops the locks of shares that have been freed. */
void arckfs_drop_unowned_locks(struct filelocks *locks);

/* ---- delegation.c ---- */

/*
 * Carries out a request that has no conflict, and then delegates the file's locks to the asker if
 * it would like that and is alone there. `access` is what its handle proves.
 */
ARCKFS_RESULT arckfs_take_lock(struct filelocks *locks, struct request *request,
			       const struct arckfs_lock_record *wanted, uint32_t access);
/* Ends the delegations of this client, and those on this file; or with neither, all. */
void arckfs_end_delegations(struct filelocks *locks, const struct client *client, uint32_t inode);

/* ---- shares.c ---- */

/* Frees the shares that nobody holds, with their locks. Returns whether any are left. */
bool arckfs_sweep_shares(struct filelocks *locks);
/* Whether to sweep before this user gets a share: it has its most, or the table would double. */
bool arckfs_is_sweep_due(const struct filelocks *locks, uint32_t uid);
/* Makes a share of one of the asker's open files. -ENFILE if it may have no more. */
ARCKFS_RESULT arckfs_make_share(struct filelocks *locks, struct request *request,
				const struct arckfs_share_request *asked);
/* Lists a share that a descriptor keeps as open in the asker, who has shown its key. */
ARCKFS_RESULT arckfs_serve_import(struct filelocks *locks, struct request *request);
/* Drops the record locks on the files that the client's exec has closed, if it made one. */
void arckfs_unlock_after_exec(struct filelocks *locks, const struct client *client);
