/*
 * What the core needs from its surroundings. Each controller defines these functions, and calls the
 * core from one thread at a time.
 */
#pragma once

#include <linux/errno.h>

#include "controller/abi/permission.h"
#include "controller/abi/upcall.h"

#ifdef __cplusplus
extern "C" {
#endif

/*
 * The core never waits for a client. A step that cannot be taken yet starts whatever will make it
 * possible, and returns what it waits for. The whole request is then offered again, in a later
 * pass.
 */
enum arckfs_wait {
	ARCKFS_WAIT_VERIFIER = 1, /* there is none, or it has just died */
	ARCKFS_WAIT_HOLDER,	  /* a client must finish with a lease, a grant or a copy */
	ARCKFS_WAIT_TURN,	  /* a more senior request wants the same file, or space */
	ARCKFS_WAIT_THREAD,	  /* the work may be long, and arckfs_may_block() said no */
	ARCKFS_WAIT_RETRY,	  /* nobody: what the request has seen has changed under it */
};

/* The type of a step's result: zero when done, a negative errno, or an enum arckfs_wait. */
#define ARCKFS_RESULT __attribute__((warn_unused_result)) int

static inline bool arckfs_waits(int result)
{
	return result > 0;
}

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

/* Where a request comes from. Its controller keeps this until the request is answered. */
struct arckfs_origin {
	uint32_t client;
	uint32_t worker;
	uint64_t sequence;   /* tells this request from the worker's others */
	uint64_t call;	     /* from the worker: when it began */
	uint64_t rank;	     /* the same, as far as it is believed: the lower, the more senior */
	uint64_t arrived_ns; /* by arckfs_now_ns() */
	struct arckfs_identity identity; /* needed only to identify */
	uint32_t contended; /* set by the core: the last file that it waited for, or took from a
			       rival */
};

struct arckfs_platform;
struct arckfs_medium;

/* Returns zeroed memory, or null. */
void *arckfs_alloc(size_t bytes);
void arckfs_free(void *memory);
uint64_t arckfs_now_ns(void);
void arckfs_full_fence(void);
uint64_t arckfs_keyed_hash(const uint64_t key[2], const void *from, size_t bytes);
uint64_t arckfs_random(void);

/* Stores are durable after the next fence; a put only if it has been written back by then. */
void arckfs_medium_put(struct arckfs_medium *medium, void *to, const void *from, size_t bytes);
void arckfs_medium_put_word(struct arckfs_medium *medium, uint64_t *to, uint64_t value);
void arckfs_medium_write_back(struct arckfs_medium *medium, const void *from, size_t bytes,
			      const char *file, int line);
void arckfs_medium_copy(struct arckfs_medium *medium, void *to, const void *from, size_t bytes,
			const char *file, int line);
void arckfs_medium_zero(struct arckfs_medium *medium, void *to, size_t bytes, const char *file,
			int line);
void arckfs_medium_fence(struct arckfs_medium *medium, const char *file, int line);
#define ARCKFS_HERE __FILE__, __LINE__

/*
 * Called before work that may take long, and yields the processor if that is due. False if a
 * client's own thread is running the core: that must not do such work.
 */
bool arckfs_may_block(struct arckfs_platform *platform);

/* Whether the client lives. Once this is false, it can never store to the pool again. */
bool arckfs_client_alive(struct arckfs_platform *platform, uint32_t client);
/* Says that nothing is left of the client, and its number may be reused. */
void arckfs_client_reaped(struct arckfs_platform *platform, uint32_t client);

/* Which of a file's pages a client can touch. */
enum arckfs_reach {
	ARCKFS_REACH_NONE,
	ARCKFS_REACH_INODE, /* that one page, to read */
	ARCKFS_REACH_READ,
	ARCKFS_REACH_METADATA, /* all to read, and all but the data pages to write */
	ARCKFS_REACH_WRITE,
};

/*
 * Sets which of a file's pages the client can touch; in force on return. Inode 0 stands for its
 * granted pages. False if there is no memory, which can happen only to a file's first reach.
 */
bool arckfs_set_reach(struct arckfs_platform *platform, uint32_t client, uint32_t inode,
		      enum arckfs_reach reach);
/*
 * The same for the data pages of a file that the client has mapped: none, read or write. They are
 * reached in another way than under a lease, and no recall or eviction touches that.
 */
bool arckfs_set_mapped(struct arckfs_platform *platform, uint32_t client, uint32_t inode,
		       enum arckfs_reach reach);
/*
 * A client reaches the granted pages of its whole trust group. While they are paused, a thread of
 * any member that touches one waits.
 */
void arckfs_pause_grant(struct arckfs_platform *platform, uint32_t client, bool paused);
/* Lets the client read these pages, in place of those of its earlier pin of that index. */
void arckfs_set_pin(struct arckfs_platform *platform, uint32_t client, uint32_t index,
		    struct arckfs_extent pages);
/* Ends every reach at one instant, so that what a running thread leaves is as after a crash. */
void arckfs_cut_off(struct arckfs_platform *platform, uint32_t client);
/* The client is about to be evicted for a change to this file, or to an unknown one if it is 0. */
void arckfs_note_eviction(struct arckfs_platform *platform, uint32_t client, uint32_t inode);

/* Lets a client use that group's memory and no other's. Null for 0, or if there is no memory. */
struct arckfs_group *arckfs_set_group(struct arckfs_platform *platform, uint32_t client,
				      uint32_t group);

/* Lets a client use a share's offset and flags until it is freed. False if there is no memory. */
bool arckfs_share_give(struct arckfs_platform *platform, uint32_t client, uint32_t share);
bool arckfs_share_given(struct arckfs_platform *platform, uint32_t client, uint32_t share);
void arckfs_share_freed(struct arckfs_platform *platform, uint32_t share);
/* Whether a descriptor keeps this share for a process that is between two clients. */
bool arckfs_share_kept(struct arckfs_platform *platform, uint32_t share);
/* Backs shared memory before its first use. False if there is no memory. */
bool arckfs_back(const void *from, size_t bytes);

/* Whether an upcall could be made now, from this thread. */
bool arckfs_verifier_present(struct arckfs_platform *platform);
/*
 * Makes an upcall, waits for it, and leaves the answer in it. `who` and `numbers` are null unless
 * its kind takes them. Returns ARCKFS_WAIT_VERIFIER, having changed nothing, if the verifier is
 * absent or dies before its verdict is committed. An enforcing controller pauses the grant of a
 * client whose pages the verifier is to read.
 */
ARCKFS_RESULT arckfs_ask_verifier(struct arckfs_platform *platform, struct arckfs_upcall *upcall,
				  const struct arckfs_credentials *who, const uint32_t *numbers);

#ifdef __cplusplus
}
#endif
