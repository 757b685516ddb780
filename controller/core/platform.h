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

/* Once false, the client can never store to the pool again. */
bool arckfs_client_alive(struct arckfs_platform *platform, uint32_t client);
/* Nothing is left of the client, and its number may be reused. */
void arckfs_client_buried(struct arckfs_platform *platform, uint32_t client);
/* Whether a descriptor keeps this share for a process that is between two clients. */
bool arckfs_share_kept(struct arckfs_platform *platform, uint32_t share);
/* Backs shared memory before its first use. */
bool arckfs_back(const void *from, size_t bytes);

/*
 * Upcalls. The verifier looks inside files, and answers with a verdict that it passes to
 * arckfs_journal_commit(). No client is writing to the files concerned.
 */

/* Copies the file's metadata to free pages, and fills in the lease record. */
int arckfs_verifier_checkpoint(struct arckfs_platform *platform, uint32_t record,
			       const struct arckfs_lease_record *lease, uint32_t mode);
/* Replays a dead client's redo log. */
void arckfs_verifier_replay(struct arckfs_platform *platform, uint32_t client, uint32_t log);
/* Accepts or rolls back a set of write leases, and clears their records. */
void arckfs_verifier_settle(struct arckfs_platform *platform, uint32_t client,
			    const struct arckfs_credentials *who, const uint32_t *records,
			    uint32_t count, bool handoff);
/* Adopts a new file that is open and has no name, if it checks out. */
void arckfs_verifier_adopt(struct arckfs_platform *platform, uint32_t client,
			   const struct arckfs_credentials *who, const struct arckfs_opened *file);
/* Frees orphans. */
void arckfs_verifier_destroy(struct arckfs_platform *platform, const uint32_t *inodes,
			     uint32_t count);
/*
 * Moves a salvaged directory into lost+found, given that nobody has a lease on the root or on
 * `cleared`. Returns 0, a negative errno, or a further inode that must be free of leases.
 */
int64_t arckfs_verifier_rehome(struct arckfs_platform *platform, uint32_t cleared);
/* Carries out a call whose handles are good, storing `id` as the state's last call. */
int arckfs_verifier_call(struct arckfs_platform *platform, const struct arckfs_credentials *who,
			 const struct arckfs_call *call, const uint64_t id[2], bool may_grow);

#ifdef __cplusplus
}
#endif
#endif
