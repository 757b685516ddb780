/*
 * What the core needs from its surroundings. Each controller defines these functions, and calls the
 * core from one thread at a time. None of them calls the core, but for arckfs_notice_deaths().
 */
#pragma once

#include <linux/errno.h>

#include "controller/abi/permission.h"
#include "controller/abi/upcall.h"

#ifdef __cplusplus
extern "C" {
#endif

/*
 * The core waits for nobody. A step that cannot be taken yet starts whatever will make it possible,
 * joins the queue that will be woken then, and returns what it waits for. The whole request is
 * offered again when it is woken.
 */
enum arckfs_wait {
	ARCKFS_WAIT_VERIFIER = 1, /* there is none */
	ARCKFS_WAIT_VERDICT,	  /* the verifier has an upcall to carry out */
	ARCKFS_WAIT_HOLDER,	  /* a client must finish with a lease, a grant, a copy or a lock */
	ARCKFS_WAIT_TURN,  /* a more senior request, or an upcall, has the file or the space */
	ARCKFS_WAIT_RETRY, /* nobody: it goes on after others, on a thread that may block */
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
struct arckfs_pending;

/* Returns zeroed memory, or null. */
void *arckfs_alloc(size_t bytes);
/* The same, but never null. It is for what is small, and must not be lost. */
void *arckfs_must_alloc(size_t bytes);
void arckfs_free(void *memory);
uint64_t arckfs_now_ns(void);
void arckfs_full_fence(void);
uint64_t arckfs_keyed_hash(const uint64_t key[2], const void *from, size_t bytes);
uint64_t arckfs_random(void);

/* Copies from a page of the pool that a client chose. False if it is poisoned. */
bool arckfs_load_untrusted(void *to, const void *from, size_t bytes);
/* Stores are durable after the next fence; a put only if it has been written back by then. */
void arckfs_medium_put(struct arckfs_medium *medium, void *to, const void *from, size_t bytes);
/* Whoever loads all 16 bytes at once finds the old owner, the new one, or a free page. */
void arckfs_medium_put_owner(struct arckfs_medium *medium, struct arckfs_owner *to,
			     struct arckfs_owner owner);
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
/* Calls arckfs_core_died() for every client that has died by now and has not been reported. */
void arckfs_notice_deaths(struct arckfs_platform *platform);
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
 * granted pages.
 */
void arckfs_set_reach(struct arckfs_platform *platform, uint32_t client, uint32_t inode,
		      enum arckfs_reach reach);
/*
 * The same for the data pages of a file that the client has mapped: none, read or write. They are
 * reached in another way than under a lease, and no recall or eviction touches that.
 */
void arckfs_set_mapped(struct arckfs_platform *platform, uint32_t client, uint32_t inode,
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

/*
 * Is called before anything is done for a request. Returns zero, or the error with which it is to
 * end unserved: -EINTR, if it has been withdrawn.
 */
ARCKFS_RESULT arckfs_take_up(struct arckfs_platform *platform, struct arckfs_pending *pending);
/* Says that it waits, and that it will have no effect before it is next taken up. */
void arckfs_put_down(struct arckfs_platform *platform, struct arckfs_pending *pending);
/* Gives back a request that was submitted, with its reply filled in. */
void arckfs_answer(struct arckfs_platform *platform, struct arckfs_pending *pending);
/* Whether there is a verifier to take upcalls. */
bool arckfs_verifier_present(struct arckfs_platform *platform);
/* Says that arckfs_core_take_job() has something to give. */
void arckfs_offer_job(struct arckfs_platform *platform);

#ifdef __cplusplus
}
#endif
