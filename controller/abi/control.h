/*
 * The memory that a client shares with the controller: its own control area, which outlives a
 * hosted controller; its shares; and its trust group's locks.
 */
#pragma once

#include "controller/abi/lease.h"

enum {
	ARCKFS_ABI_VERSION = 18,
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
	/*
	 * Up to two inodes, one in each half: new files to which, with what lies beneath them, the
	 * announced change is confined. The rest of its set can then settle without it. Or zero.
	 */
	uint64_t confined_to;
	/* Set by the controller. The worker clears it and nudges, as it ends a change or a call. */
	uint32_t awaited;
	uint32_t spare;
	/* The words of the pool whose storing decides its latest change: arckfs_deciding(). */
	uint64_t deciding;
	uint64_t found; /* the controller's: their digest, as an eviction left them */
	uint64_t padding[10];
};

/* `words` aligned words within one page, from that offset in the pool. */
static inline uint64_t arckfs_deciding(uint64_t offset, uint64_t words)
{
	return words << 48 | offset;
}

/* A digest starts as `deciding`, and takes in each word. A change to any one word changes it. */
static inline uint64_t arckfs_digest(uint64_t digest, uint64_t word)
{
	digest = (digest ^ digest >> 29) * 0xbf58476d1ce4e5b9ULL ^ word;
	return (digest ^ digest >> 32) * 0x9e3779b97f4a7c15ULL;
}

/* In `evicted`: the pool is gone, and nothing will ever be examined. */
#define ARCKFS_ABANDONED (~0ULL)

/* What a client tells the controller without waiting for an answer. */
enum arckfs_nudge {
	ARCKFS_STEPPED_ASIDE = 1, /* an awaited worker has finished, or a copy has been given up */
	ARCKFS_CLOSED_SHARE = 2,  /* it lists an open file's share no longer */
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
	ARCKFS_PIN_VIEW, /* a private mapping, which need not agree with a copy */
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
	uint64_t examined;    /* the controller's: `evicted`, once each worker's `found` is set */
	uint64_t paths; /* the controller's: leases ended on files that a path can lead through */
	uint32_t leases_used; /* the controller's; entries past each count are zero */
	uint32_t workers_used;
	uint32_t opens_used;
	uint32_t pins_used;
	uint32_t lock_logs_used; /* the controller's */
	uint32_t stamps_used;
	uint32_t is_protected; /* nonzero if the client has the pool under a protection key */
	uint32_t padding[17];
	struct arckfs_worker workers[ARCKFS_MAX_WORKERS];
	uint64_t leases[ARCKFS_MAX_LEASES]; /* the controller's */
	struct arckfs_opened opens[ARCKFS_MAX_OPENS];
	uint64_t pins[ARCKFS_MAX_PINS];
	struct arckfs_lock_log lock_logs[ARCKFS_MAX_LOCK_LOGS];
	struct arckfs_stamp stamps[ARCKFS_MAX_STAMPS]; /* by slot, modulo their number */
};

/* What a share may do to its file for as long as it lasts, whichever processes have it. */
enum arckfs_share_hold {
	ARCKFS_DENIES_WRITES = 1, /* the file is running as a program */
	/* As a mapping's pin does, for a mapping that children inherit. Only on a hosted pool. */
	ARCKFS_KEEPS_PAGES = 2,
};

/* An open file that several clients have, or one that owns locks. Share 0 is none. */
struct arckfs_share {
	uint64_t key; /* secret; zero while unused */
	uint32_t flags;
	uint32_t uid; /* whose limit it counts against */
	/* Clients change these two together, by one 16-byte exchange. */
	int64_t offset; /* the least that it can be, once a mount has taken it over */
	uint64_t turn;	/* grows with each move of the offset, and is odd during a write */
	struct arckfs_handle file;	/* these two have no proof */
	struct arckfs_handle directory; /* in which it was opened */
	uint64_t name_hash;		/* of the name by which it was opened; or zero */
	uint64_t links;			/* how many names it had then */
	uint64_t witness; /* tells clients whether a dead writer's overwrite has happened */
	uint64_t holds;	  /* enum arckfs_share_hold */
	uint64_t padding[2];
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
 * A lock's low half counts the times that it has been taken or released, and so is odd while it is
 * held. Its high half is the holder: (1 + its client's number) << ARCKFS_WORKER_BITS | its
 * worker's. The rest of its line is for the members that wait for it.
 */
struct arckfs_group {
	struct {
		uint64_t word;
		uint64_t padding[7];
	} locks[ARCKFS_RANGE_LOCKS + ARCKFS_FILE_LOCKS];
};

static inline uint32_t arckfs_lock_holder(uint64_t word)
{
	return (uint32_t)(word >> 32);
}

/* What a lock with that count becomes as `holder` takes it; or, for zero, as it is released. */
static inline uint64_t arckfs_lock_word(uint32_t count, uint32_t holder)
{
	return (uint64_t)holder << 32 | (holder ? count | 1 : (count + 1) & ~1U);
}
