/*
 * What the core needs from its surroundings. Each controller defines these functions, and calls the
 * core from one thread at a time.
 */
#ifndef ARCKFS_PLATFORM_H
#define ARCKFS_PLATFORM_H

#include <linux/errno.h>

#include "controller/abi/abi.h"
#include "controller/abi/permission.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
	ARCKFS_WAIT = 1
};

struct arckfs_platform;
struct arckfs_medium;

/* Zeroed memory, or null. */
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

/* Before work that may take long. False if a client is running the core, and should not be. */
bool arckfs_may_block(struct arckfs_platform *platform);

/* Once false, the client can never store to the pool again. */
bool arckfs_client_alive(struct arckfs_platform *platform, uint32_t client);
/* Nothing is left of the client, and its number may be reused. */
void arckfs_client_reaped(struct arckfs_platform *platform, uint32_t client);

/* Which of a file's pages a client can touch. */
enum arckfs_reach {
	ARCKFS_REACH_NONE,
	ARCKFS_REACH_INODE, /* that one page, to read */
	ARCKFS_REACH_READ,
	ARCKFS_REACH_FROZEN, /* to write, but for its data pages */
	ARCKFS_REACH_WRITE,
};

/* In force on return. Inode 0 is the client's granted pages. Only a file's first can fail. */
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
/* Backs shared memory before its first use. */
bool arckfs_back(const void *from, size_t bytes);

/*
 * Upcalls. The verifier looks inside files, and answers with a verdict that it passes to
 * arckfs_journal_commit(). No client is writing to the files concerned, and one whose granted pages
 * are being read cannot touch them meanwhile.
 *
 * Each returns ARCKFS_WAIT, having changed nothing, if the verifier is absent or has just died.
 */
bool arckfs_verifier_present(struct arckfs_platform *platform);

/* Copies the file's metadata to free pages, and fills in the lease record. */
int arckfs_verifier_checkpoint(struct arckfs_platform *platform, uint32_t record,
			       const struct arckfs_lease_record *lease, uint32_t mode);
/* Replays a dead client's redo log. */
int arckfs_verifier_replay(struct arckfs_platform *platform, uint32_t client, uint32_t log);
/* Accepts or rolls back a set of write leases, and clears their records. */
int arckfs_verifier_settle(struct arckfs_platform *platform, uint32_t client,
			   const struct arckfs_credentials *who, const uint32_t *records,
			   uint32_t count, bool handoff);
/* Adopts a new file that is open and has no name, if it checks out. */
int arckfs_verifier_adopt(struct arckfs_platform *platform, uint32_t client,
			  const struct arckfs_credentials *who, const struct arckfs_opened *file);
/* Frees orphans. */
int arckfs_verifier_destroy(struct arckfs_platform *platform, const uint32_t *inodes,
			    uint32_t count);
/*
 * Moves a salvaged directory into lost+found, given that nobody has a lease on the root or on
 * `*cleared`. Sets that to a further inode that must first be free of leases, or to zero.
 */
int arckfs_verifier_name_salvage(struct arckfs_platform *platform, uint32_t *cleared);
/* Fills in the name of the place's inode; or, if that is zero, the inode of its name. */
int arckfs_verifier_find(struct arckfs_platform *platform, struct arckfs_place *place);
/* Fills in part of a path that `who` could find by listing directories. -ENOENT if it finds none.
 */
int arckfs_verifier_locate(struct arckfs_platform *platform, const struct arckfs_credentials *who,
			   struct arckfs_location *location);
/* Carries out the order, in steps of which each leaves the file's contents as they were. */
int arckfs_verifier_map(struct arckfs_platform *platform, const struct arckfs_map_order *order);
/* Carries out a call whose handles are good, storing `id` as the state's last call. */
int arckfs_verifier_privileged(struct arckfs_platform *platform,
			       const struct arckfs_credentials *who,
			       const struct arckfs_privileged_op *call, const uint64_t id[2],
			       bool may_grow);

#ifdef __cplusplus
}
#endif
#endif
