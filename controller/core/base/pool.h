/*
 * What every part of the core stands on: the pool, who its clients are, and what each can prove
 * about a file. Like the rest of the core's memory, it can be rebuilt from the pool and the control
 * areas.
 */
#pragma once

#include "controller/abi/attributes.h"
#include "controller/abi/sharing.h"
#include "controller/core/journal/batch.h"
#include "controller/core/queues/work.h"

/* For every word that another process can read or write. */
#define LOAD_ONCE(word) __atomic_load_n(&(word), __ATOMIC_ACQUIRE)
#define STORE_ONCE(word, value) __atomic_store_n(&(word), value, __ATOMIC_RELEASE)

enum {
	FILE_BUCKETS = 1024, /* of shares, and of locks */
	SPARSE_CHUNK = 64,
	KEPT_WITHDRAWALS = 7,
};

/* An array of up to 1 << 16 entries, which takes memory only around those that are used. */
struct sparse {
	void **chunks;
};

/* What the core has to do without being asked. */
struct chore {
	struct arckfs_waiter waiter;
	struct arckfs_spot spots[ARCKFS_MAX_SPOTS];
};

struct pool {
	struct arckfs_core *core; /* that this is part of */
	struct arckfs_platform *platform;
	struct arckfs_tables *tables;
	struct arckfs_sharing *sharing;
	struct arckfs_policy policy;
	struct batch batch;
	struct queues queues;
	uint64_t verifier_since_ns; /* when the present one arrived */

	struct client *clients[ARCKFS_MAX_CLIENTS]; /* by number */
	uint32_t clients_used;			    /* entries past this are null */
	uint32_t living;
	struct arckfs_list dead; /* that are yet to be reaped, in the order of their deaths */
	struct client *asker;	 /* whose request is being offered, or null */
	void (*resume_chore)(struct arckfs_waiter *waiter);   /* of a client */
	uint64_t groups_taken[ARCKFS_GROUP_NUMBERS / 64 + 1]; /* scratch, for choosing a number */

	/* jobs.c. A job that has been posted is in one of the first three. */
	struct arckfs_list queued_jobs;
	struct arckfs_list ready_jobs;
	struct arckfs_list taken_jobs;
	struct arckfs_list freeing_jobs; /* those that make space, the oldest first */
	uint64_t jobs_made;

	/* holds.c */
	struct sparse shares; /* of struct share */
	struct arckfs_list shares_by_file[FILE_BUCKETS];

	/* leftovers.c */
	struct arckfs_list *leftovers; /* by inode */
	uint32_t leftover_buckets;
	uint32_t leftover_count;
	uint32_t destroying;		    /* those that jobs are about to free */
	struct arckfs_list fresh_leftovers; /* that may be needed no longer */
};

struct client {
	struct pool *pool;
	uint32_t number;
	const struct arckfs_client_record *record; /* in the pool; zero until it has identified */
	struct arckfs_control *control;		   /* null once it is dead */
	struct arckfs_identity identity;
	struct arckfs_group *group;  /* its trust group's memory, while it can have locks there */
	struct arckfs_list requests; /* that are yet to be answered */
	struct chore chore;	     /* settles what has been recalled from it, and reaps it */

	bool dying;	      /* it has died while its own request was being offered */
	bool fallen;	      /* it is dead or evicted, and what it held has yet to be settled */
	bool replayed;	      /* its logs have been, since it fell */
	bool evicted;	      /* it gets nothing until the changes that it was making have ended */
	uint32_t replayed_to; /* the page from which logs are yet to be looked for */
	uint32_t jobs;	      /* that read its granted pages */
	uint64_t died_ns;
	struct arckfs_item among_dead;
	struct arckfs_pending *surrendering; /* the request that alone may end its surrender */

	/* Requests that signals have had withdrawn, by a hash of their calls. */
	struct withdrawal {
		uint64_t call;
		uint64_t arrived_ns;
		uint64_t ended_ns;
		uint32_t op;
	} withdrawals[KEPT_WITHDRAWALS];

	bool lock_logs_backed;
	struct sparse listings;	   /* of struct listing, by the entry of its open files */
	struct arckfs_list listed; /* those that are in use */

	/* What the parts keep of it. Each lives as long as the client does. */
	struct pin_list *pins;
	struct grant *grant;
	struct holdings *holdings;
};

/* Visits the clients in order of number. The body may release any of them. */
#define for_each_client(each, in)                                                                  \
	for (struct client * each, *const *at_ = (in)->clients;                                    \
	     at_ < (in)->clients + (in)->clients_used;)                                            \
		if ((each = *at_++) != NULL)

static inline uint32_t arckfs_uid_of(const struct client *client)
{
	return client->identity.credentials.uid;
}

/* Whether the client can still store to the pool. */
static inline bool arckfs_is_alive(const struct client *client)
{
	return client->control && arckfs_client_alive(client->pool->platform, client->number);
}

static inline uint32_t arckfs_group_number(uint64_t group)
{
	return group & ((1U << ARCKFS_GROUP_BITS) - 1);
}

/* The queue of all that read, pause or free the granted pages of the client's trust group. */
static inline uint64_t arckfs_turn_at_grant(const struct client *client)
{
	return client->record->group
		       ? arckfs_queue(ARCKFS_GROUP_TURN, arckfs_group_number(client->record->group))
		       : arckfs_queue(ARCKFS_GRANT_TURN, client->number);
}

/* Has the current waiter woken at the client's next event. */
static inline ARCKFS_RESULT arckfs_wait_for(const struct client *client, enum arckfs_wait wait)
{
	return arckfs_wait_in(&client->pool->queues, arckfs_queue(ARCKFS_ON_CLIENT, client->number),
			      wait);
}

static inline void arckfs_wake_waiters_for(const struct client *client)
{
	arckfs_wake_all(&client->pool->queues, arckfs_queue(ARCKFS_ON_CLIENT, client->number));
}

static inline void arckfs_start_chore(struct client *client)
{
	arckfs_wake(&client->pool->queues, &client->chore.waiter);
}

/* Done if there is a verifier. */
static inline ARCKFS_RESULT arckfs_need_verifier(struct pool *pool)
{
	if (arckfs_verifier_present(pool->platform))
		return 0;
	return arckfs_wait_in(&pool->queues, arckfs_queue(ARCKFS_ON_VERIFIER, 0),
			      ARCKFS_WAIT_VERIFIER);
}

/* Done if this thread may do long work. */
static inline ARCKFS_RESULT arckfs_need_time(struct pool *pool)
{
	return arckfs_may_block(pool->platform) ? 0 : arckfs_yield(&pool->queues);
}

/* The ARCKFS_MAY_* bits that the file's mode gives the client. */
static inline uint32_t arckfs_allowed_to(const struct client *client,
					 const struct arckfs_inode_record *file)
{
	return arckfs_allowed(&client->identity.credentials, file->mode, file->uid, file->gid);
}

/* Whether a client with that access may see a file's contents. Its owner may: it could chmod it. */
static inline bool arckfs_may_see(const struct client *client,
				  const struct arckfs_inode_record *file, uint32_t access)
{
	return !client->pool->policy.enforcing || access & ARCKFS_MAY_READ ||
	       arckfs_uid_of(client) == file->uid;
}

/* ---- handle.c ---- */

/*
 * Returns the serial number for a living client's next lease or grant. The count is kept in the
 * control area, so that a restarted controller cannot revive an old token.
 */
uint64_t arckfs_next_serial(struct client *client);
/* Gives the handle a proof that is good for the client which has this serial number. */
void arckfs_sign(const struct pool *pool, uint32_t serial, struct arckfs_handle *handle);
bool arckfs_is_signed(const struct client *client, const struct arckfs_handle *handle);
/* Returns a signed handle on an adopted file. */
struct arckfs_handle arckfs_make_handle(const struct client *to, uint32_t inode, uint32_t access);
/* The access that the handle proves, whether or not the file still exists; or -EKEYREJECTED. */
int arckfs_proven_access(const struct client *client, const struct arckfs_handle *handle);

/* ---- sparse.c ---- */

/* The entry of that size, which is at first zeroed, and never moves. */
void *arckfs_sparse_at(struct sparse *array, uint32_t index, size_t bytes);
void arckfs_sparse_free(struct sparse *array);

/* ---- holds.c ---- */

/* What the core keeps of a share, beside its record in struct arckfs_sharing. */
struct share {
	uint32_t number;
	uint32_t inode;
	bool exists;
	struct arckfs_item on_file;
	struct arckfs_item unlisted; /* while only a keeper has it, or it does not exist */
	struct arckfs_list listings;
	struct arckfs_list locks;
	uint64_t search; /* the last search for a deadlock that met it */
	struct share *next_met;
};

static inline struct share *arckfs_share_at(struct pool *pool, uint32_t number)
{
	return arckfs_sparse_at(&pool->shares, number % ARCKFS_MAX_SHARES, sizeof(struct share));
}

/* The file's next share, or with null its first; null at the end. */
struct share *arckfs_next_share(const struct pool *pool, uint32_t inode, const struct share *after);
/* Whether a share has that hold on the file. One counts until it has been freed. */
bool arckfs_is_held(const struct pool *pool, uint32_t inode, enum arckfs_share_hold hold);

static inline bool arckfs_is_running(const struct pool *pool, uint32_t inode)
{
	return arckfs_is_held(pool, inode, ARCKFS_DENIES_WRITES);
}

/* ---- leftovers.c ---- */

/*
 * A file that has something to free once nobody needs it: all of it, if it has no name; or its
 * retired or cut pages.
 */
struct leftover {
	struct arckfs_item by_file;
	/* Fresh; or in a sweep; or watched, for what ends unreported; or in no list, until an
	 * event. */
	struct arckfs_item stage;
	uint32_t inode;
	uint32_t retired_from; /* bounds on those pages; `retired_to` is zero if there are none */
	uint32_t retired_to;
	uint32_t opener; /* 1 + a client's number, or zero; and its entry for the file */
	uint32_t open;
	/* What the present sweep has found. */
	bool in_sweep;
	bool is_kept;
	bool is_mapped;
	bool has_more; /* it is to be looked at again at once */
};

/* Null if the file has none. */
struct leftover *arckfs_leftover_of(const struct pool *pool, uint32_t inode);
/* Makes sure of one, and has the next sweep look at it. */
struct leftover *arckfs_note_leftover(struct pool *pool, uint32_t inode);
void arckfs_note_retired(struct pool *pool, uint32_t inode, struct arckfs_extent pages);
/* Says that something which may have kept the file has ended. */
void arckfs_reconsider(struct pool *pool, uint32_t inode);
void arckfs_forget_leftover(struct pool *pool, struct leftover *leftover);

/* ---- opens.c: the client's list of open files, which it can change at any moment ---- */

/* Copies an entry. False past the end, or if the client is dead. */
bool arckfs_read_open(const struct client *client, uint32_t index, struct arckfs_opened *open);
/* Fills in the entry's file, with no proof, and only the access that it both proves and needs. */
ARCKFS_RESULT arckfs_opened_file(const struct client *client, const struct arckfs_opened *open,
				 struct arckfs_handle *file);
/* Gives an entry that arckfs_read_open() has read a proof of this file's access, for `serial`. */
void arckfs_write_open(const struct client *client, uint32_t index, uint32_t serial,
		       struct arckfs_handle file);
