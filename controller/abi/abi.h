/*
 * What a client and the controller say to each other, and the memory that they share. None of it
 * is persistent. The controller trusts nothing that a client can write.
 */
#ifndef ARCKFS_ABI_H
#define ARCKFS_ABI_H

#include "corestate/format/format.h"

enum {
	ARCKFS_ABI_VERSION = 9,
	ARCKFS_MAX_WORKERS = 256,    /* calls that one client has running at once */
	ARCKFS_MAX_LEASES = 1 << 16, /* of one client; past that, old ones are recalled */
	ARCKFS_MAX_OPENS = 1 << 16,  /* of one client */
	ARCKFS_MAX_SHARES = 1 << 16,
	ARCKFS_MAX_LOCKS = 1 << 16,
	ARCKFS_MAX_LOCK_LOGS = 4, /* of one client */
	ARCKFS_LOCK_LOG_ENTRIES = 32,
	ARCKFS_MAX_PINS = 4096,	     /* of one client */
	ARCKFS_MAX_PIN_PAGES = 8191, /* and a mask */
	ARCKFS_MAX_STAMPS = 4096,    /* of one client */
	ARCKFS_MAX_EXTENTS = 48,
	ARCKFS_MAX_MAP_PAGES = 16384, /* in one request */
};

/* ---- Leases ---- */

enum arckfs_lease_mode {
	ARCKFS_READ = 1,
	/* Read, and keep others away until a directory settles: for a file being unlinked. */
	ARCKFS_CLAIM,
	ARCKFS_WRITE,
};

/*
 * The controller publishes each lease in a slot, as serial << 24 | set << 8 | mode, and recalls it
 * by storing zero. The client's token is serial << 24 | slot << 8. Serials are never reused.
 *
 * Slot 0 is the lease on the client's granted pages.
 */
enum {
	ARCKFS_GRANT_SLOT = 0,
	ARCKFS_SERIAL_SHIFT = 24,
	/* Beside the mode: the client may not read the file, and sees only its inode page. */
	ARCKFS_BLIND = 4,
	/* It may list snapshots of the file. */
	ARCKFS_PINNABLE = 8,
	ARCKFS_TERMS_SHIFT = 4,
	/* The file has a snapshot, so its writer must replace a data page rather than change it. */
	ARCKFS_FROZEN = ARCKFS_TERM_FROZEN << ARCKFS_TERMS_SHIFT,
	/* The file is mapped, so its writer must change each data page in place. */
	ARCKFS_MAPPED = ARCKFS_TERM_MAPPED << ARCKFS_TERMS_SHIFT,
	/* Members of the client's trust group may be writing the file. */
	ARCKFS_JOINT = ARCKFS_TERM_JOINT << ARCKFS_TERMS_SHIFT,
	/* Another client has the file mapped writable, and may store to it at any time. */
	ARCKFS_EXPOSED_BIT = 128,
};

static inline uint64_t arckfs_lease_word(uint64_t serial, uint32_t number, uint32_t mode)
{
	return serial << ARCKFS_SERIAL_SHIFT | (uint64_t)number << 8 | mode;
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
	return word & ARCKFS_BLIND ? ARCKFS_INODE_ONLY : ARCKFS_CONTENTS;
}

static inline enum arckfs_data_policy arckfs_lease_policy(uint64_t word)
{
	return word & ARCKFS_EXPOSED_BIT ? ARCKFS_EXPOSED
					 : arckfs_policy_in(word >> ARCKFS_TERMS_SHIFT);
}

static inline enum arckfs_holder arckfs_lease_holder(uint64_t word)
{
	return arckfs_holder_in(word >> ARCKFS_TERMS_SHIFT);
}

/* The mode in which a slot's word honours a token, or zero. */
static inline uint32_t arckfs_honoured(uint64_t word, uint64_t token)
{
	return (word ^ token) >> ARCKFS_SERIAL_SHIFT ? 0 : word & 3;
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

/* ---- The control area: one for each client, outliving a hosted controller ---- */

/* Announced by a reader that has been interrupted once, to be given time to finish. */
#define ARCKFS_LONG_READ 0xffffffffU
/* The same, for as long as it takes. A controller that enforces allows that to root alone. */
#define ARCKFS_ENDLESS_READ 0xfffffffeU

struct arckfs_worker {
	/* 1 + the slot of a lease under which a change is being made; otherwise zero. */
	uint32_t announced;
	uint32_t progress; /* a count of its announcements << 16 | the slot of the latest */
	/* While a call that has made a request is running: when it made the first, in ns. */
	uint64_t call;
	uint64_t padding[14];
};

/*
 * An open file, which stays alive without a name, and its handle, which the controller renews when
 * the client changes user. A process's lock owner has no inode.
 */
struct arckfs_opened {
	uint64_t generation;
	uint32_t inode;
	uint16_t share; /* set by the controller, cleared by the client */
	uint8_t access;
	uint8_t needed; /* the part of its access that it was opened for, and may pass on */
	uint64_t proof;
};

/*
 * In `needed`, while a process tries an exec: on its lock owner, and on each file that the exec
 * would close. Those files lose the owner's locks if the client ends.
 */
#define ARCKFS_UNLOCK_AT_EXEC 0x80

struct arckfs_extent {
	uint32_t first;
	uint32_t count;
};

/* A pin is what a client keeps without a lease. It ends when the client zeroes its word. */
enum arckfs_pin_kind {
	/* These are runs of pages, which the client lists. */
	ARCKFS_PIN_SNAPSHOT,
	ARCKFS_PIN_BUFFER, /* stays granted when the rest of the grant is taken back */
	/* These are files, in place of the first page. The controller lists them. */
	ARCKFS_PIN_MAPPING,
	ARCKFS_PIN_WRITABLE_MAPPING,
	ARCKFS_PIN_COPY, /* in memory of its own, such as the kernel's cache of a mount */
	ARCKFS_PIN_WRITABLE_COPY,
};

/*
 * The controller sets these in a copy's pin. The client clears both once it has given that up. If
 * the controller passes the copy by, it clears the first: others may then have written the file.
 */
#define ARCKFS_COPY_HELD (1ULL << 58)
#define ARCKFS_COPY_WANTED (1ULL << 59)

static inline uint64_t arckfs_pin_word(uint32_t kind, struct arckfs_extent pages)
{
	return (uint64_t)kind << 60 | (uint64_t)pages.count << 32 | pages.first;
}

static inline uint32_t arckfs_pin_kind_of(uint64_t pin)
{
	return pin >> 60;
}

static inline struct arckfs_extent arckfs_pin_extent(uint64_t pin)
{
	const struct arckfs_extent pages = {(uint32_t)pin,
					    (uint32_t)(pin >> 32) & ARCKFS_MAX_PIN_PAGES};

	return pages;
}

struct arckfs_lock_change {
	int64_t first;
	int64_t last;
	uint64_t type;
};

/*
 * Changes to a process's record locks on one file, which the controller will carry out before it
 * lets anyone see those locks. The client adds notes, and when a side is full carries
 * those that still matter over to the other. The controller sets the rest.
 */
struct arckfs_lock_log {
	uint32_t inode; /* zero once it is closed */
	uint32_t access;
	uint64_t generation;
	uint32_t written; /* twice the number of notes, plus the side that they are on */
	uint32_t unused;
	struct arckfs_lock_change sides[2][ARCKFS_LOCK_LOG_ENTRIES];
};

/* When a claimed file was renamed or lost a name. The controller zeroes it as the lease ends. */
struct arckfs_stamp {
	uint64_t token;
	int64_t time_ns;
};

struct arckfs_control {
	uint64_t last_serial; /* the controller's */
	uint64_t evicted;     /* the controller's: grants up to this serial were taken by force */
	uint64_t paths; /* the controller's: leases ended on files that a path can lead through */
	uint32_t leases_used; /* the controller's; entries past each count are zero */
	uint32_t workers_used;
	uint32_t opens_used;
	uint32_t pins_used;
	uint32_t lock_logs_used; /* the controller's */
	uint32_t stamps_used;
	uint32_t is_protected; /* nonzero if the client has the pool under a protection key */
	uint32_t padding[19];
	struct arckfs_worker workers[ARCKFS_MAX_WORKERS];
	uint64_t leases[ARCKFS_MAX_LEASES]; /* the controller's */
	struct arckfs_opened opens[ARCKFS_MAX_OPENS];
	uint64_t pins[ARCKFS_MAX_PINS];
	struct arckfs_lock_log lock_logs[ARCKFS_MAX_LOCK_LOGS];
	struct arckfs_stamp stamps[ARCKFS_MAX_STAMPS]; /* by slot, modulo their number */
};

/* An open file that several clients have, or one that owns locks. Share 0 is none. */
struct arckfs_share {
	uint64_t key; /* secret; zero while unused */
	uint32_t flags;
	uint32_t uid; /* whose limit it counts against */
	/* Clients change these two together, by one 16-byte exchange. */
	int64_t offset;
	uint64_t turn; /* grows with each move of the offset, and is odd during a write */
	struct arckfs_handle file;	/* these two have no proof */
	struct arckfs_handle directory; /* in which it was opened */
	uint64_t name_hash;		/* of the name by which it was opened; or zero */
	uint64_t links;			/* how many names it had then */
	uint64_t witness; /* tells clients whether a dead writer's overwrite has happened */
	uint64_t padding[3];
};

/* ---- What the members of a trust group share ---- */

enum {
	ARCKFS_RANGE_LOCKS = 1024,
	ARCKFS_FILE_LOCKS = 256,
	ARCKFS_GROUP_BITS = 16, /* of its number */
	/* Zero is none. A client that changes group has two for a moment. */
	ARCKFS_GROUP_NUMBERS = ARCKFS_MAX_CLIENTS + 2,
	ARCKFS_WORKER_BITS = 8,
};

/*
 * A lock's low half counts the times that it has been taken. Its high half is that count, with the
 * holder's bits flipped: (1 + its client's number) << ARCKFS_WORKER_BITS | its worker's.
 */
struct arckfs_group {
	struct {
		uint64_t word;
		uint64_t padding[7];
	} locks[ARCKFS_RANGE_LOCKS + ARCKFS_FILE_LOCKS];
};

static inline uint32_t arckfs_lock_holder(uint64_t word)
{
	return (uint32_t)(word ^ word >> 32);
}

static inline uint64_t arckfs_lock_word(uint32_t count, uint32_t holder)
{
	return (uint64_t)(count ^ holder) << 32 | count;
}

/* ---- Requests ---- */

enum arckfs_op {
	ARCKFS_OP_IDENTIFY = 1, /* start, or start afresh under new credentials */
	ARCKFS_OP_LEASE,
	ARCKFS_OP_JOIN,	     /* make two write leases settle as one */
	ARCKFS_OP_COMMIT,    /* settle one */
	ARCKFS_OP_SURRENDER, /* settle all, have open files adopted, return unused pages */
	ARCKFS_OP_GRANT,
	ARCKFS_OP_PRIVILEGED, /* a change that the verifier makes */
	ARCKFS_OP_SHARE,
	ARCKFS_OP_IMPORT,
	ARCKFS_OP_LOCK,
	ARCKFS_OP_LOOKUP, /* a name, in a directory that the client may search but not read */
	ARCKFS_OP_NAME,	  /* of a file that the client has a handle on, in such a directory */
	ARCKFS_OP_STATUS,
	ARCKFS_OP_MAP,
	ARCKFS_OP_SURVEY, /* who holds or waits for what */
	ARCKFS_OP_LOCATE, /* a path to a file, if the client could find it by listing directories */
	ARCKFS_OP_SYNC,
	ARCKFS_OP_CUT,
};

struct arckfs_lease_request {
	struct arckfs_handle file; /* only the inode, when asking by name */
	uint64_t parent;	   /* by name: the directory's token, and where the record is */
	uint32_t page;
	uint32_t line;
	uint64_t join; /* the token of a write lease to join, or zero */
	uint32_t mode;
	uint32_t settled; /* to read a file that nobody is writing, not even the asker */
};

/* Readies some pages of a regular file for mapping, and pins the whole file. */
struct arckfs_map_request {
	struct arckfs_handle file;
	struct arckfs_extent pages; /* numbered in the file */
	uint32_t kind;		    /* of pin */
	uint32_t pin;		    /* where to list it; or ARCKFS_MAX_PINS, for none yet */
	uint32_t fill_holes;
};

/* Whose stores through mappings are to move their files' times now. */
enum arckfs_sync_scope {
	ARCKFS_SYNC_DEAD, /* those that clients which have died made to this file */
	ARCKFS_SYNC_FILE,
	ARCKFS_SYNC_POOL, /* all, which are also made durable */
};

struct arckfs_sync_request {
	struct arckfs_handle file;
	uint32_t scope;
};

/* What a writer is about to do to the space of a mapped file. */
enum arckfs_cut_kind {
	ARCKFS_CUT_TRUNCATE, /* free those of the pages that then lie past the end */
	ARCKFS_CUT_PUNCH,    /* and those that then hold zeros */
	ARCKFS_CUT_CANCEL, /* for fallocate(): the file keeps the pages, whatever was cut before */
};

struct arckfs_cut_request {
	uint64_t token; /* of the write lease */
	uint32_t first; /* pages, numbered in the file */
	uint32_t end;
	uint32_t kind;
};

enum arckfs_grant_purpose {
	ARCKFS_TO_GROW,
	ARCKFS_TO_OVERWRITE, /* may use the reserve */
	ARCKFS_TO_LOG,	     /* one page; may use the reserve */
};

/* Where pages should lie, in a pool of several devices. */
enum {
	ARCKFS_ANYWHERE,
	ARCKFS_STRIPED, /* on each device in turn; `need` is zero, and there may be none */
	ARCKFS_ON_NODE, /* plus the number of a NUMA node */
	ARCKFS_STRIPE_PAGES = 512,
};

struct arckfs_grant_request {
	uint32_t purpose;
	uint32_t need; /* fewer may come in one reply, but ENOSPC means that there are fewer */
	uint32_t want;
	uint32_t collected; /* pages already in hand for the same change */
	uint32_t placement;
};

enum {
	ARCKFS_SET_MODE = 1,
	ARCKFS_SET_OWNER = 2, /* uid and gid, of which -1 leaves one as it is */
	ARCKFS_SET_ATIME = 4,
	ARCKFS_SET_MTIME = 8,
	ARCKFS_SET_TOUCH = 16, /* both times, to the present: write access is enough */
};

struct arckfs_attribute_change {
	uint32_t which;
	uint32_t mode;
	uint32_t uid;
	uint32_t gid;
	int64_t atime_ns;
	int64_t mtime_ns;
};

/* A name, and the inode that the client found under it, or zero. */
struct arckfs_place {
	struct arckfs_handle directory;
	uint32_t inode;
	uint8_t name_bytes;
	char name[ARCKFS_NAME_MAX];
};

enum arckfs_privileged_kind {
	ARCKFS_PRIV_SET = 1,	/* file, owner, change */
	ARCKFS_PRIV_LINK,	/* file, to */
	ARCKFS_PRIV_RMDIR,	/* from */
	ARCKFS_PRIV_MOVE,	/* a directory: from, to */
	ARCKFS_PRIV_EXCHANGE,	/* a directory at from; with the file at to, in another */
	ARCKFS_PRIV_FIRST_LINK, /* a regular file that has no name, to */
};

struct arckfs_privileged_op {
	uint32_t kind;
	uint64_t owner; /* the file's gid << 32 | uid, when the client checked the change */
	struct arckfs_handle file;
	struct arckfs_attribute_change change;
	struct arckfs_place from;
	struct arckfs_place to;
};

/*
 * A lookup gives the directory and the name, and gets the file. The reverse gives the file and,
 * unless it is one, its directory; it gets the name, and a handle with which to ask for the
 * directory's.
 */
struct arckfs_finding {
	struct arckfs_handle file;
	struct arckfs_place place;
};

struct arckfs_share_request {
	uint32_t open;	 /* the entry in the control area that is to list it */
	uint32_t number; /* to import, with contents.key */
	struct arckfs_share contents;
};

enum arckfs_lock_type {
	ARCKFS_UNLOCKED,
	ARCKFS_SHARED,
	ARCKFS_EXCLUSIVE
};

struct arckfs_lock_record {
	uint32_t share; /* its owner */
	uint32_t inode;
	uint64_t generation;
	int64_t first;
	int64_t last;
	/* For F_GETLK: -1 for an open file's lock. For any other the controller fills these in. */
	int32_t pid;
	uint32_t pid_space;
	uint8_t type;
	uint8_t whole_file; /* from flock(): these and record locks ignore each other */
};

struct arckfs_lock_request {
	struct arckfs_handle file;
	struct arckfs_lock_record lock;
	uint64_t key; /* of the share */
	uint32_t only_test;
	uint16_t waits; /* it will be asked for until it is free, so EDEADLK may be the answer */
	uint16_t wants_lock_log; /* no note is being added to any, until the reply */
};

enum arckfs_topic {
	ARCKFS_ABOUT_REGIONS,
	ARCKFS_ABOUT_CLIENTS,
	ARCKFS_ABOUT_LEASES, /* to write */
	ARCKFS_ABOUT_LOCKS,
	ARCKFS_ABOUT_WAITS,
	ARCKFS_ABOUT_ROLLBACKS, /* the latest first */
};

struct arckfs_survey_request {
	uint32_t topic;
	uint32_t from; /* zero, or the last reply's `next` */
};

/* It asks with the first two, and gets the path's next bytes. Fewer than fit are its last. */
struct arckfs_location {
	uint32_t inode;
	uint32_t from;
	uint32_t count;
	char bytes[256];
};

struct arckfs_request {
	uint32_t op;
	uint32_t forget; /* to surrender read leases as well */
	union {
		uint64_t group_key; /* to identify as a member; only its high 48 bits count */
		struct arckfs_lease_request lease;
		struct arckfs_map_request map;
		struct arckfs_sync_request sync;
		struct arckfs_cut_request cut;
		uint64_t tokens[2];
		struct arckfs_grant_request grant;
		struct arckfs_privileged_op privileged;
		struct arckfs_finding finding;
		struct arckfs_share_request share;
		struct arckfs_lock_request lock;
		struct arckfs_survey_request survey;
		struct arckfs_location location;
	};
};

/*
 * ---- Replies ----
 *
 * -EAGAIN says that what the client saw is out of date, -EKEYREJECTED that a handle is not this
 * client's, and -EKEYEXPIRED that the caller is no longer the user that the client identified as.
 */

struct arckfs_identify_reply {
	uint32_t client; /* numbers */
	uint32_t group;
};

struct arckfs_lease_reply {
	uint64_t token;
	struct arckfs_inode_record record;
	struct arckfs_handle file;
	struct arckfs_handle parent; /* of a directory */
};

struct arckfs_grant_reply {
	uint64_t token;
	uint32_t from_reserve;
	uint32_t count;
	struct arckfs_extent extents[ARCKFS_MAX_EXTENTS];
};

struct arckfs_share_reply {
	uint32_t number;
	uint32_t type; /* of an imported file */
	struct arckfs_share contents;
};

struct arckfs_status_reply {
	uint64_t pages;
	uint64_t free_pages;
	uint64_t reserved_pages;
	uint64_t handoffs;
	uint64_t verifications;
	uint64_t rollbacks;
	struct arckfs_rollback_record last_rollback;
	uint32_t clients;
	uint32_t waiting_for_pid;
};

/* A controller that enforces tells only root of other users' processes. */
#define ARCKFS_WITHHELD 0xffffffffU

struct arckfs_process {
	uint32_t pid;	    /* zero if it is unknown or withheld */
	uint32_t pid_space; /* the inode of the namespace that numbers it so; or zero for the
			       asker's */
	uint32_t uid;	    /* or ARCKFS_WITHHELD */
};

/* Its number, if that means the same in this namespace; or zero. */
static inline uint32_t arckfs_pid_in(struct arckfs_process process, uint32_t pid_space)
{
	return !process.pid_space || !pid_space || process.pid_space == pid_space ? process.pid : 0;
}

enum arckfs_wait_kind {
	ARCKFS_FOR_LEASE,
	ARCKFS_FOR_LOCK,
	ARCKFS_FOR_SPACE,
	ARCKFS_FOR_VERIFIER,
	ARCKFS_FOR_TURN,
};

/* One item of a survey. */
struct arckfs_fact {
	struct arckfs_process who;
	uint32_t inode;
	union {
		struct {
			uint32_t pages;
			uint32_t free_pages;
		} region;
		struct {
			uint32_t read_leases;
			uint32_t write_leases;
			uint32_t is_protected;
		} client;
		struct {
			uint64_t recalled_ns; /* how long ago; zero if it has not been */
		} lease;
		struct {
			int64_t first;
			int64_t last;
			uint32_t type;
			uint32_t whole_file;
		} lock;
		struct {
			uint64_t ns;
			uint32_t kind;
			uint32_t has_holder;
			struct arckfs_process holder;
		} wait;
		struct {
			int64_t time_ns;
			uint32_t rule;
			uint32_t adopted; /* as in its record; zero once that file is gone */
		} rollback;
	};
};

enum {
	ARCKFS_MAX_FACTS = 8,	   /* in one reply */
	ARCKFS_LISTED_LEASES = 16, /* of one client */
};

struct arckfs_survey_reply {
	uint32_t count;
	uint32_t next; /* zero at the end */
	struct arckfs_fact facts[ARCKFS_MAX_FACTS];
};

struct arckfs_reply {
	int32_t result;
	uint32_t serial;    /* the client's */
	uint64_t rollbacks; /* of this client, so far */
	union {
		struct arckfs_identify_reply identity;
		struct arckfs_lease_reply lease;
		struct arckfs_grant_reply grant;
		struct arckfs_finding finding;
		struct arckfs_share_reply share;
		struct arckfs_lock_record
			lock; /* the one in the way; otherwise of type ARCKFS_UNLOCKED */
		struct arckfs_status_reply status;
		struct arckfs_survey_reply survey;
		struct arckfs_location location;
	};
};

/* ---- Between the core and a verifier in another address space ---- */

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

/* What each keeps of the tables in its own memory, and so must tell the other. */
struct arckfs_space {
	uint32_t set_bits[ARCKFS_BITMAPS];
	uint32_t cursor;
};

#endif
