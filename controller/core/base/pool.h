/*
 * What every part of the core stands on: the pool, who its clients are, and what each can prove
 * about a file. Like the rest of the core's memory, it can be rebuilt from the pool and the control
 * areas.
 */
#pragma once

#include "controller/abi/attributes.h"
#include "controller/abi/sharing.h"
#include "controller/core/journal/batch.h"

/* For every word that another process can read or write. */
#define LOAD_ONCE(word) __atomic_load_n(&(word), __ATOMIC_ACQUIRE)
#define STORE_ONCE(word, value) __atomic_store_n(&(word), value, __ATOMIC_RELEASE)

#define HELD_FILE_BITS 4096

struct pool {
	struct arckfs_platform *platform;
	struct arckfs_tables *tables;
	struct arckfs_sharing *sharing;
	struct arckfs_policy policy;
	struct batch batch;
	struct client *clients[ARCKFS_MAX_CLIENTS]; /* by number */
	uint32_t clients_used;			    /* entries past this are null */
	/* By inode, modulo their number. A clear bit says that no share has a hold on it. */
	uint64_t may_be_held[HELD_FILE_BITS / 64];
};

/* The client's most senior request that had to wait, in the last pass in which one did. */
struct delay {
	uint64_t pass;
	uint64_t since_ns;
	enum arckfs_wait_kind kind;
	uint32_t inode;
	uint32_t holder; /* 1 + the number of the client in the way, or zero */
};

/* The last file lock that the client was refused. One that waits for it keeps asking. */
struct refusal {
	uint64_t first_ns;
	uint64_t last_ns;
	uint32_t inode;
	uint32_t share; /* that owns the lock in the way */
};

struct client {
	struct pool *pool;
	uint32_t number;
	const struct arckfs_client_record *record; /* in the pool; zero until it has identified */
	struct arckfs_control *control;		   /* null once it is dead */
	struct arckfs_identity identity;
	struct arckfs_group *group; /* its trust group's memory, while it can have locks there */

	bool fallen;   /* it is dead or evicted, and what it held has yet to be settled */
	bool replayed; /* its logs have been, since it fell */
	bool evicted;  /* it gets nothing until the changes that it was making have ended */
	bool lock_logs_backed;
	struct delay delay;
	struct refusal refusal;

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

/* ---- holds.c ---- */

/* Whether a share has that hold on the file. One that nobody has any more counts until a sweep. */
bool arckfs_is_held(const struct pool *pool, uint32_t inode, enum arckfs_share_hold hold);
/* Gives the share that hold on its file. */
void arckfs_add_hold(struct pool *pool, struct arckfs_share *share, enum arckfs_share_hold hold);
/* Rebuilds `may_be_held` from the shares. */
void arckfs_index_holds(struct pool *pool);

static inline bool arckfs_is_running(const struct pool *pool, uint32_t inode)
{
	return arckfs_is_held(pool, inode, ARCKFS_DENIES_WRITES);
}

/* ---- opens.c: the client's list of open files, which it can change at any moment ---- */

/* Copies an entry. False past the end, or if the client is dead. */
bool arckfs_read_open(const struct client *client, uint32_t index, struct arckfs_opened *open);
/* Fills in the entry's file, with no proof, and only the access that it both proves and needs. */
ARCKFS_RESULT arckfs_opened_file(const struct client *client, const struct arckfs_opened *open,
				 struct arckfs_handle *file);
/* Gives an entry that arckfs_read_open() has read a proof of this file's access, for `serial`. */
void arckfs_write_open(const struct client *client, uint32_t index, uint32_t serial,
		       struct arckfs_handle file);
