/* The words by which a client knows its leases, and the handles by which it asks for them. */
#pragma once

#include "corestate/format/format.h"

enum arckfs_lease_mode {
	ARCKFS_READ = 1,
	/*
	 * Read, and keep others away until a directory settles: for a file that is unlinked,
	 * renamed or replaced there. It only hides a stale link count, so the verifier does not ask
	 * for one.
	 */
	ARCKFS_CLAIM,
	ARCKFS_WRITE,
};

/*
 * The controller publishes each lease in a slot, and recalls it by storing zero. A slot's word is
 *
 *     bits  63-24   23-8  7        6       5-4          3        2       1-0
 *           serial  set   by mode  holder  data policy  running  access  mode
 *
 * The client's token is serial << 24 | slot << 8. Serials are never reused. Slot 0 is the lease on
 * the client's granted pages.
 */
enum {
	ARCKFS_GRANT_SLOT = 0,
	ARCKFS_ACCESS_SHIFT = 2,
	ARCKFS_RUNNING = 1 << 3, /* the client must ask before it opens the file for writing */
	ARCKFS_POLICY_SHIFT = 4,
	ARCKFS_HOLDER_SHIFT = 6,
	ARCKFS_PINNABLE = 1 << 7,      /* a reader may list snapshots of the file */
	ARCKFS_COPY_ON_WRITE = 1 << 7, /* a writer's checkpoint has only the inode page */
	ARCKFS_PERMIT = 1 << 7, /* a claim lets its holder link the file, or change its mode */
	ARCKFS_SERIAL_SHIFT = 24,
};

/* Makes a slot's word from its set and its low byte; or a token, from its slot and zero. */
static inline uint64_t arckfs_lease_word(uint64_t serial, uint32_t number, uint32_t fields)
{
	return serial << ARCKFS_SERIAL_SHIFT | (uint64_t)number << 8 | fields;
}

/* The slot of a token, or the set of a slot's word. */
static inline uint32_t arckfs_lease_number(uint64_t word)
{
	return word >> 8 & 0xffff;
}

/* Which of a file's pages a lease shows. */
enum arckfs_page_access {
	ARCKFS_CONTENTS,
	ARCKFS_INODE_ONLY, /* for stat(), of a file that the client may not read */
};

static inline uint32_t arckfs_lease_mode_in(uint64_t word)
{
	return word & 3;
}

static inline enum arckfs_page_access arckfs_lease_access(uint64_t word)
{
	return (enum arckfs_page_access)(word >> ARCKFS_ACCESS_SHIFT & 1);
}

static inline enum arckfs_data_policy arckfs_lease_policy(uint64_t word)
{
	return (enum arckfs_data_policy)(word >> ARCKFS_POLICY_SHIFT & 3);
}

static inline enum arckfs_holder arckfs_lease_holder(uint64_t word)
{
	return (enum arckfs_holder)(word >> ARCKFS_HOLDER_SHIFT & 1);
}

/*
 * Lets one client lease a file that it has reached before. No proof is needed for the root, or by
 * the file's creator, who has full access to it as if it had never closed it.
 */
struct arckfs_handle {
	uint32_t inode;
	uint32_t access; /* ARCKFS_MAY_*, whatever the mode has become since */
	uint64_t generation;
	uint64_t proof;
};

/* In a handle's access: it is good for ARCKFS_OP_NAME alone. */
#define ARCKFS_ONLY_NAME 8U
