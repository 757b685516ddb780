/*
 * Upcalls: what the core asks of the verifier. The verifier looks inside files, and answers with a
 * verdict that it passes to arckfs_journal_commit(). No client is writing to the files concerned,
 * and one whose granted pages are being read cannot touch them meanwhile.
 */
#pragma once

#include "controller/abi/abi.h"

enum arckfs_order_kind {
	/* For a file that nobody has a lease on. */
	ARCKFS_ARRANGE, /* before it is mapped */
	ARCKFS_TRIM,	/* once it is not: free those of these pages that lie past its end */
	/* Whoever has leases. */
	ARCKFS_FIND_STORES, /* move the file's times if it has been stored to */
	ARCKFS_WRITE_BACK,  /* make the stores to all files durable */
};

/* What the verifier must do about mappings. */
struct arckfs_map_order {
	uint32_t kind;
	uint32_t inode;
	uint32_t mode; /* that it is to have */
	struct arckfs_extent pages;
	struct arckfs_extent snapshots; /* of the pool: those of these that it has must move */
	uint32_t room;			/* free pages that the file may gain */
	bool writable;
	bool fill_holes;
	bool may_move; /* nobody has it mapped yet */
	bool is_mapped_writable;
	bool and_zeros; /* to trim pages of zeros too */
};

/* What the module and its verifier each keep of the tables, and so must tell the other. */
struct arckfs_space {
	uint32_t set_bits[ARCKFS_BITMAPS];
	uint32_t cursor;
};

/* Each names the members of the upcall that it uses, and `who` and `numbers` if it takes those. */
enum arckfs_upcall_kind {
	/* checkpoint: copies the file's metadata to free pages, and fills in the lease record. */
	ARCKFS_UP_CHECKPOINT = 1,
	/* client, log: replays one redo log of a client that has died or been evicted. */
	ARCKFS_UP_REPLAY,
	/* client, who, handoff: accepts or rolls back the set whose lease records are `numbers`. */
	ARCKFS_UP_SETTLE,
	/* client, who, file: adopts a new file that is open and has no name, if it checks out. */
	ARCKFS_UP_ADOPT,
	/* Frees the orphans whose inodes are `numbers`. */
	ARCKFS_UP_DESTROY,
	/*
	 * Moves a salvaged directory into lost+found, given that nobody has a lease on the root or
	 * on `cleared`. Sets that to a further inode that must first be free of leases, or to zero.
	 */
	ARCKFS_UP_NAME_SALVAGE,
	/* place: fills in the name of its inode; or, if that is zero, the inode of its name. */
	ARCKFS_UP_FIND,
	/* who, privileged: carries out an operation whose handles are good, and records its id. */
	ARCKFS_UP_PRIVILEGED,
	/* map: carries out the order, in steps of which each leaves the file's contents alone. */
	ARCKFS_UP_MAP,
	/*
	 * who, location: fills in part of a path that `who` could find by listing, or is -ENOENT.
	 */
	ARCKFS_UP_LOCATE,
};

struct arckfs_upcall {
	uint32_t kind;
	uint32_t client;       /* whose granted pages it reads */
	uint32_t number_count; /* of `numbers` */
	union {
		struct {
			uint32_t record;
			uint32_t mode; /* that the file is to have */
			struct arckfs_lease_record lease;
		} checkpoint;
		uint32_t log;
		bool handoff; /* a rival is waiting for the set */
		struct arckfs_opened file;
		uint32_t cleared;
		struct arckfs_place place;
		struct {
			struct arckfs_privileged_op op;
			uint64_t id[2];
			bool may_grow; /* there is room for a directory to */
		} privileged;
		struct arckfs_map_order map;
		struct arckfs_location location;
	};

	/* Only the module uses these, to carry the rest to another address space and back. */
	int32_t result;
	struct arckfs_space space;
	uint32_t uid; /* of `who` */
	uint32_t gid;
	uint32_t group_count;
};
