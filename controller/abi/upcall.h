/*
 * Upcalls: what the core asks of the verifier. The verifier looks inside files, has the core commit
 * its verdicts, and answers. It carries out several at once, but never two on one file, two that
 * read the same granted pages, or two privileged operations. No client is writing to the files
 * concerned, and one whose granted pages are being read cannot touch them meanwhile.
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

/* Free pages that only one upcall can have, until it next commits a verdict or is answered. */
struct arckfs_reservation {
	uint32_t want;	   /* fewer may come at one time */
	uint32_t adjacent; /* they must all come, in one extent */
	uint32_t leaving;  /* so many others must stay free */
	uint32_t count;	   /* of the extents, which the core fills in */
	struct arckfs_extent extents[ARCKFS_MAX_EXTENTS];
};

enum {
	ARCKFS_MAX_UNFINISHED = 8,
	ARCKFS_MAX_REPLAYED = 16, /* logs, in one upcall */
};

/*
 * New files in which a thread is stuck. Each that the set has named is adopted as empty, and gets a
 * write lease. Those leases make one set, and take the records and slots in order.
 */
struct arckfs_unfinished {
	uint32_t count;
	uint32_t inodes[ARCKFS_MAX_UNFINISHED];
	uint32_t records[ARCKFS_MAX_UNFINISHED];
	uint16_t slots[ARCKFS_MAX_UNFINISHED];
};

/* Each names the members of the upcall that it uses, and `who` and `numbers` if it takes those. */
enum arckfs_upcall_kind {
	/* checkpoint: copies the file's metadata to free pages, and fills in the lease record. */
	ARCKFS_UP_CHECKPOINT = 1,
	/*
	 * client, replay: replays some redo logs of a client that has died or been evicted.
	 * `numbers` are the records of the leases under which it could write.
	 */
	ARCKFS_UP_REPLAY,
	/*
	 * client, who, settle: accepts or rolls back the set whose lease records are `numbers`. It
	 * is -EBUSY, with nothing changed, if that cannot be done without the unfinished files.
	 */
	ARCKFS_UP_SETTLE,
	/* client, who, file: adopts a new file that is open and has no name, if it checks out. */
	ARCKFS_UP_ADOPT,
	/* Frees the orphans whose inodes are `numbers`. */
	ARCKFS_UP_DESTROY,
	/*
	 * Moves a salvaged directory into lost+found, given that nobody has a lease on the root or
	 * on `cleared`. Sets that to a further inode that must first be free of leases, or to zero.
	 * -EBUSY while a rollback is salvaging files.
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
		struct {
			bool client_lives;
			uint32_t count;
			uint32_t logs[ARCKFS_MAX_REPLAYED];
		} replay;
		struct {
			bool handoff; /* a rival is waiting for the set */
			struct arckfs_unfinished unfinished;
			/* For tracing: one of its files, and how many rollbacks the client has had.
			 */
			uint32_t inode;
			uint64_t rollbacks;
		} settle;
		struct arckfs_opened file;
		uint32_t cleared;
		struct arckfs_place place;
		struct {
			struct arckfs_privileged_op op;
			uint64_t id[2];
			uint32_t reserve; /* pages that a directory must leave free, if it grows */
		} privileged;
		struct arckfs_map_order map;
		struct arckfs_location location;
	};

	/* Only the module uses these, to carry the rest to another address space and back. */
	uint64_t id;
	int32_t result;
	uint32_t uid; /* of `who` */
	uint32_t gid;
	uint32_t group_count;
};
