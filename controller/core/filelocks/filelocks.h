/*
 * File locks, for fcntl() and flock(); the shares that own them; and lock delegations. Their tables
 * are in struct arckfs_sharing, and so outlive a hosted controller. The lists here index those.
 */
#pragma once

#include "controller/core/base/request.h"

/* An entry of a client's open files to which the core has given a share. */
struct listing {
	struct arckfs_item of_share;
	struct arckfs_item of_client;
	struct client *client;
	struct share *share;
	uint32_t open;
};

/* What the core keeps of a lock, beside its record. */
struct held_lock {
	struct arckfs_item on_file;
	struct arckfs_item of_owner; /* or among the unused */
	struct share *owner;
	struct arckfs_lock_record *record;
};

struct filelocks {
	struct pool *pool;
	struct arckfs_sharing *sharing;

	struct sparse held; /* of struct held_lock */
	struct arckfs_list by_file[FILE_BUCKETS];
	struct arckfs_list unused_locks;
	uint32_t locks_end; /* no entry from here on has been used */
	uint32_t lock_count;
	uint64_t searches;

	struct arckfs_list unused_shares;
	uint32_t shares_end;
	uint32_t share_count;
	/* Shares that only keepers have. A lock's waiter is held up by each of the second list. */
	struct arckfs_list unlisted;
	struct arckfs_list awaited;
	struct chore watch; /* on those */
	uint64_t watched_ns;

	uint32_t delegation_hand;
	bool backed; /* the part of the table of locks that delegations need */
};

/* Null if there is none of that number. */
static inline struct share *arckfs_share_of(const struct filelocks *locks, uint32_t number)
{
	struct share *share =
		number && number < locks->shares_end ? arckfs_share_at(locks->pool, number) : NULL;

	return share && share->exists ? share : NULL;
}

/* Whether the share exists, and this is its key. */
static inline bool arckfs_is_key(const struct filelocks *locks, uint32_t share, uint64_t key)
{
	return arckfs_share_of(locks, share) && locks->sharing->shares[share].key == key;
}

/* ---- locks.c. What delegations have noted for a file counts only once they have ended. ---- */

/* The next lock of another owner that keeps this one from being taken, or with null the first. */
struct held_lock *arckfs_next_conflict(const struct filelocks *locks,
				       const struct arckfs_lock_record *wanted,
				       const struct held_lock *after);
/* Of all those, the one that starts first, as Linux gives among one owner's; or null. */
struct held_lock *arckfs_find_conflict(const struct filelocks *locks,
				       const struct arckfs_lock_record *wanted);
/*
 * Takes, changes or drops a lock that has no conflict, and whose share exists. -ENOLCK, with no
 * change, if there is no room.
 */
int arckfs_set_lock(struct filelocks *locks, struct arckfs_lock_record wanted);
void arckfs_drop_lock(struct filelocks *locks, struct held_lock *lock);
/* Indexes the table that an earlier controller left, once the shares have been. */
void arckfs_restore_locks(struct filelocks *locks);

/* ---- waiters.c ---- */

static inline bool arckfs_has_lock_waiters(const struct filelocks *locks, uint32_t inode)
{
	return arckfs_first_in(&locks->pool->queues, arckfs_queue(ARCKFS_FOR_LOCKS_ON, inode));
}

/* Whether this lock's owner would wait for itself, by way of others who wait. */
bool arckfs_would_deadlock(struct filelocks *locks, const struct arckfs_lock_record *wanted);
/* Queues the request for a lock that has a conflict. It is not offered again. */
ARCKFS_RESULT arckfs_wait_for_lock(struct filelocks *locks, struct request *request,
				   const struct arckfs_lock_record *wanted);
/* Gives the file's waiters, in order, each lock that now has no conflict. */
void arckfs_pass_on_locks(struct filelocks *locks, uint32_t inode);
/* Drops the share's locks, and fails the requests for more. */
void arckfs_end_locks_of(struct filelocks *locks, struct share *share);

/* ---- delegation.c ---- */

/*
 * Carries out a request that has no conflict, and then delegates the file's locks to the asker if
 * it would like that and is alone there. `access` is what its handle proves.
 */
ARCKFS_RESULT arckfs_take_lock(struct filelocks *locks, struct request *request,
			       const struct arckfs_lock_record *wanted, uint32_t access);
/* Ends the delegations of this client, and those on this file; or with neither, all. */
void arckfs_end_delegations(struct filelocks *locks, const struct client *client, uint32_t inode);

/* ---- listings.c ---- */

/* Notes that the client's entry has the share. */
void arckfs_list_share(struct filelocks *locks, struct client *client, uint32_t open,
		       struct share *share);
/* The share that the core has given this entry, if the client still lists it; or null. */
struct share *arckfs_listed_share(struct client *client, uint32_t open);
/* A client that lists the share, or null. It may have died, if that has yet to be noticed. */
struct client *arckfs_holder_of_share(struct share *share);
/* Frees the share, with its locks, unless somebody has it. Returns whether it is left. */
bool arckfs_check_share(struct filelocks *locks, struct share *share);
/* The same for each share that the client has stopped listing: all, if it is dead. */
void arckfs_check_listings(struct filelocks *locks, struct client *client);
/* The same for up to that many of the shares that only keepers have, in turn. */
void arckfs_check_unlisted(struct filelocks *locks, uint32_t most);
/* Resumes the chore `watch`. */
void arckfs_watch_keepers(struct arckfs_waiter *waiter);

/* ---- shares.c ---- */

/* Whether this user may have another share. */
bool arckfs_has_room_for_share(const struct filelocks *locks, uint32_t uid);
/* Makes a share of one of the asker's open files. -ENFILE if it may have no more. */
ARCKFS_RESULT arckfs_make_share(struct filelocks *locks, struct request *request,
				const struct arckfs_share_request *asked);
/*
 * Lists a share that a descriptor keeps as open in the asker, who has shown its key.
 *
 * A request for share 0 is for many. From its entry on, each unused entry that has a share's number
 * in `generation` and its key in `proof` gets that share, or is left as it is. The reply's number
 * is the first entry that has not been looked at. -ESTALE if no entry got one.
 */
ARCKFS_RESULT arckfs_serve_import(struct filelocks *locks, struct request *request);
/* Drops the record locks on the files that the client's exec has closed, if it made one. */
void arckfs_unlock_after_exec(struct filelocks *locks, const struct client *client);
/* Indexes the shares and locks that an earlier controller left. The clients have been restored. */
void arckfs_restore_shares(struct filelocks *locks);
