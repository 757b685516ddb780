/*
 * Every persistent byte of a pool. docs/format.md says what the bytes mean.
 *
 * Little-endian. An aligned store of 8 bytes is atomic across a power cut, and stores to one line
 * reach the medium in order. Spare fields are zero.
 */
#ifndef ARCKFS_FORMAT_H
#define ARCKFS_FORMAT_H

#ifdef __KERNEL__
#include <linux/build_bug.h>
#include <linux/types.h>
#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#ifndef __cplusplus
#define static_assert _Static_assert
#endif
#endif

#define ARCKFS_MAGIC 0x1a0a53466b637241ULL /* "ArckFS\n\x1a" */
#define ARCKFS_REWRITING (~ARCKFS_MAGIC)   /* in place of that, in a copy that is being replaced */

enum {
	ARCKFS_FORMAT_VERSION = 2,
	ARCKFS_PAGE_BYTES = 4096,
	ARCKFS_LINE_BYTES = 64,
	ARCKFS_PAGE_LINES = ARCKFS_PAGE_BYTES / ARCKFS_LINE_BYTES,
	ARCKFS_SUPERBLOCKS = 2, /* pages 0 and 1 */
	ARCKFS_LABEL_PAGE = 2,
	ARCKFS_PATH_PAGES = 3,	  /* from here, one for each device but the first has its path */
	ARCKFS_BACKUP_PAGES = 18, /* from here, a backup of the label and of each path */
	ARCKFS_POISON_RECORD_PAGES = 34, /* from here to the first usable page */
	ARCKFS_FIRST_USABLE = 64,
	ARCKFS_MAX_DEVICES = 16,
	ARCKFS_MAX_REGIONS = 64,
	ARCKFS_MAX_CLIENTS = 16384 + 256, /* with the spare places; at most one for each page */
	/* The sizes of the tables follow from these. */
	ARCKFS_PAGES_PER_LEASE = 8,
	ARCKFS_MAX_WRITE_LEASES = 65536,
	ARCKFS_JOURNAL_PAGES = 8,
	ARCKFS_BACKLOG_RECORDS_PER_PAGE = 3, /* the most that one verdict says about a page */
};

/* ---- Superblock ---- */

/* The pages from the end of the last region to `end` lie on a device, from that byte on. */
struct arckfs_region {
	uint32_t end;
	uint32_t device;
	uint64_t offset;
};

struct arckfs_geometry {
	uint32_t owner_bytes; /* sizes of table entries */
	uint32_t inode_record_bytes;
	uint32_t client_bytes;
	uint32_t lease_bytes;
	uint32_t root;	/* page numbers */
	uint32_t state; /* the controller's area starts here, and the usable pages end */
	uint32_t clients;
	uint32_t leases;
	uint32_t journal;
	uint32_t bitmaps; /* ARCKFS_BITMAPS of them, each of bitmap_pages */
	uint32_t owners;
	uint32_t inodes;
	uint32_t pages;
	uint32_t lease_count;
	uint32_t journal_pages;
	uint32_t bitmap_pages;
	uint32_t device_count;
	uint32_t region_count;
	struct arckfs_region regions[ARCKFS_MAX_REGIONS];
	uint32_t backlog;
	uint32_t backlog_pages;
	uint32_t client_count;
	uint32_t spare;
};

/* Whether the page holds records of the journal or of the backlog. */
static inline bool arckfs_holds_records(const struct arckfs_geometry *geometry, uint32_t page)
{
	return page - geometry->journal < geometry->journal_pages ||
	       page - geometry->backlog < geometry->backlog_pages;
}

static inline uint32_t arckfs_region_start(const struct arckfs_geometry *geometry, uint32_t region)
{
	return region ? geometry->regions[region - 1].end : 0;
}

/* The page is in the pool. */
static inline uint32_t arckfs_region_of(const struct arckfs_geometry *geometry, uint32_t page)
{
	uint32_t region = 0;

	while (page >= geometry->regions[region].end && region + 1 < geometry->region_count)
		region++;
	return region;
}

enum arckfs_persistence {
	ARCKFS_PERSIST_AUTO = 0,     /* decided from the medium each time the pool is opened */
	ARCKFS_PERSIST_FLUSH = 1,    /* write back, then fence */
	ARCKFS_PERSIST_EADR = 2,     /* fence: the caches are inside the persistence domain */
	ARCKFS_PERSIST_MSYNC = 3,    /* an ordinary file */
	ARCKFS_PERSIST_VOLATILE = 4, /* survives any process, but not a reboot */
};

struct arckfs_superblock {
	uint64_t magic;
	uint64_t checksum; /* XXH64 of the rest of the page */
	uint32_t version;
	uint32_t persistence;
	uint64_t sequence; /* of two good copies, the higher wins */
	uint8_t uuid[16];
	uint64_t compatible; /* feature masks; no feature is defined */
	uint64_t read_only_compatible;
	uint64_t incompatible;
	uint32_t spare_roots[14];
	struct arckfs_geometry geometry;
	uint8_t spare[2856];
};
static_assert(sizeof(struct arckfs_superblock) == ARCKFS_PAGE_BYTES, "one page");

enum arckfs_use {
	ARCKFS_STOPPED, /* all that was stored is on the medium */
	ARCKFS_IN_USE,
	ARCKFS_SUSPECT, /* it was in use at an unsafe shutdown, and has not been repaired */
};

/* On each device. Any but the first keeps its first 2 MiB for this, outside the pool's pages. */
struct arckfs_label {
	uint64_t magic;
	uint8_t uuid[16];
	uint64_t device;
	uint64_t session; /* the first device's, or one more; it rises as the pool is opened */
	uint64_t unsafe_shutdowns; /* as that memory counted them when the pool was last opened */
	uint64_t memory;	   /* XXH64 of its id, | 1; zero if it has never given a count */
	uint64_t use;
};
static_assert(sizeof(struct arckfs_label) == ARCKFS_LINE_BYTES, "one line");

/* Whether and where the pool is in use, and what has stopped it. Zeros say nothing. */
struct arckfs_service_record {
	uint64_t identity;    /* a hash of what identifies the first device, as last opened */
	uint64_t count;	      /* only rises; odd while the pool is in use */
	uint64_t copied;      /* bit 0: a copy made in use; bit 1: awaits a whole check */
	uint32_t write_error; /* an errno: the page cache may hold what the disk does not */
	uint32_t store_error; /* an errno: a load or a store was refused, and nothing was lost */
	uint64_t spare[4];
};
static_assert(sizeof(struct arckfs_service_record) == ARCKFS_LINE_BYTES, "one line");

/* The pool ends with the inode record of a page of the tables, which can be no inode. */
struct arckfs_last_line {
	uint64_t spare[7];
	uint64_t count; /* as in the service record */
};
static_assert(sizeof(struct arckfs_last_line) == ARCKFS_LINE_BYTES, "one line");

/* The first device's label page. */
struct arckfs_home_page {
	struct arckfs_label label;
	struct arckfs_service_record service;
	uint64_t spare[16];
	char path[3840]; /* where that device was last opened, if the pool has others */
};
static_assert(sizeof(struct arckfs_home_page) == ARCKFS_PAGE_BYTES, "one page");

/* A run of poisoned pages that is being repaired. The device forgets poison once it is cleared. */
struct arckfs_poison_record {
	uint32_t first;
	uint32_t count;
	uint64_t check; /* XXH64 of those two, | 1 once they have been cleared; else it is unused */
};
static_assert(sizeof(struct arckfs_poison_record) == 16, "its size is fixed");

/* ---- The controller's area. The journal changes it. ---- */

enum arckfs_role {
	ARCKFS_FREE,	   /* holds zeros */
	ARCKFS_GRANTED,	   /* owner: a client's number */
	ARCKFS_LOG,	   /* the same; the first page of a redo log */
	ARCKFS_CHECKPOINT, /* owner: the page that it is a copy of */
	/*
	 * Owner: the file that lost it while pinned; link: 1 if by a mapping. With no owner it is
	 * discarded, and only waits to be zeroed.
	 */
	ARCKFS_RETIRED,
	ARCKFS_BAD,   /* owner: the page itself, which was poisoned and is never used again */
	ARCKFS_INODE, /* owner, from here on: an inode number */
	ARCKFS_INDEX,
	ARCKFS_DIRECTORY,
	ARCKFS_DATA,
	ARCKFS_NAMES, /* part of a directory's name index */
	ARCKFS_ROLES
};

struct arckfs_owner {
	uint32_t owner;
	/*
	 * In a checkpoint, its next page. In a file's metadata, where it was last copied to. In a
	 * granted page, 1 if it came from the reserve.
	 */
	uint32_t link;
	uint8_t role;
	uint8_t spare[3];  /* for a reference count */
	uint32_t checksum; /* of an index or directory page as it was last verified; or zero */
};
static_assert(sizeof(struct arckfs_owner) == 16, "four to a line");

/* A bit for each page. They summarise the other tables, so that recovery need not scan those. */
enum arckfs_bitmap {
	ARCKFS_MAP_USED,    /* not free */
	ARCKFS_MAP_GRANTED, /* owned by a client */
	ARCKFS_MAP_ORPHAN,  /* an inode with no links, or a retired page */
	ARCKFS_BITMAPS
};

/* The truth about a file. It has a meaning only while its page's role is ARCKFS_INODE. */
struct arckfs_inode_record {
	uint64_t generation; /* the creator's serial number, then 32 bits of its choosing */
	int64_t ctime_ns;
	uint32_t mode;
	uint32_t links;
	uint32_t uid;
	uint32_t gid;
	uint32_t data_pages;
	uint32_t metadata_pages; /* its inode, index and directory pages */
	uint32_t parent;	 /* directories only */
	uint32_t unflushed;	 /* 1: stores through a mapping may be in the cache alone */
	uint32_t spare[4];	 /* for a project and a snapshot epoch */
};
static_assert(sizeof(struct arckfs_inode_record) == ARCKFS_LINE_BYTES, "one line");

enum {
	ARCKFS_SMALL_METADATA_PAGES = 8
};

/* A large directory has a name index. */
static inline bool arckfs_is_large(const struct arckfs_inode_record *file)
{
	return file->metadata_pages > ARCKFS_SMALL_METADATA_PAGES;
}

struct arckfs_client_record {
	uint32_t serial; /* zero: unused */
	uint32_t pid;	 /* for messages only */
	uint32_t uid;
	uint32_t gid;
	uint64_t rollbacks;
	uint64_t group; /* its trust group: 48 bits of key, then a number; or zero */
};
static_assert(sizeof(struct arckfs_client_record) == 32, "its size is fixed");

/* How a write lease's holder must treat the data pages that the file had when the lease began. */
enum arckfs_data_policy {
	ARCKFS_SHADOW,	   /* it writes new lines beside the current ones */
	ARCKFS_COPY_FIRST, /* a snapshot has them, so they must not change or be freed */
	ARCKFS_IN_PLACE,   /* the file is mapped, so they must change in place, and stay */
	ARCKFS_EXPOSED,	   /* the same, and another client may store to them; never in a record */
};

/* Who may write under a lease. */
enum arckfs_holder {
	ARCKFS_ONE_CLIENT,
	ARCKFS_TRUST_GROUP, /* any member of the client's group, each with its own pages */
};

/*
 * A lease record's `terms` are its holder << 2 | its data policy. Or they are this, and it is a
 * permit: it has no checkpoint, and lets its set give the file more names, or a new mode.
 */
#define ARCKFS_PERMIT_TERMS 8

static inline enum arckfs_data_policy arckfs_policy_in(uint32_t terms)
{
	return (enum arckfs_data_policy)(terms & 3);
}

static inline enum arckfs_holder arckfs_holder_in(uint32_t terms)
{
	return (enum arckfs_holder)(terms >> 2 & 1);
}

/*
 * Whether a new write lease checkpoints only the inode page. Its holder then copies any other
 * metadata page before it changes that.
 */
static inline bool arckfs_copies_on_write(const struct arckfs_inode_record *file,
					  enum arckfs_holder holder)
{
	return arckfs_is_large(file) && holder == ARCKFS_ONE_CLIENT;
}

/*
 * A write lease. `set` is its own slot, or that of another lease of the same client. Those that
 * lead to the same lease in this way pass or roll back together.
 */
struct arckfs_lease_record {
	uint32_t inode; /* zero: unused */
	uint32_t checkpoint;
	uint16_t client;
	uint16_t slot;
	uint16_t set;
	uint16_t terms;
};
static_assert(sizeof(struct arckfs_lease_record) == 16, "its size is fixed");

struct arckfs_rollback_record {
	uint32_t rule;
	uint32_t inode;
	uint32_t pid;
	uint32_t uid;
	int64_t time_ns;
	/* A file with a name: `inode`; or, if that was new, one that was rolled back with it. */
	uint64_t generation;
	uint32_t adopted;
	uint32_t spare;
};
static_assert(sizeof(struct arckfs_rollback_record) == 40, "its size is fixed");

enum {
	ARCKFS_RECENT_ROLLBACKS = 16
};

struct arckfs_state {
	uint64_t journal; /* records committed, perhaps with ARCKFS_JOURNAL_FREEING; or zero */
	/* A verdict that is too long for the journal: its records, and how many have been applied.
	 */
	uint64_t backlog;
	uint64_t backlog_done;
	uint64_t spare[5];
	uint64_t secret[2]; /* the key of handles' proofs */
	uint64_t last_serial;
	/* The latest privileged operation: its client and worker, and then its number. */
	uint64_t last_privileged[2];
	uint64_t unused; /* not zero in a pool that was made in format 1 */
	/* Salvaged directories that are not yet in lost+found, chained by `parent`. */
	uint64_t pending_salvage;
	uint64_t handoffs;
	uint64_t verifications;
	uint64_t rollbacks;
	struct arckfs_rollback_record recent_rollbacks[ARCKFS_RECENT_ROLLBACKS]; /* a ring */
};
static_assert(sizeof(struct arckfs_state) == 784, "its size is fixed");

/* The latest is of age zero. */
static inline const struct arckfs_rollback_record *
arckfs_rollback_of_age(const struct arckfs_state *state, uint32_t age)
{
	return &state->recent_rollbacks[(state->rollbacks - 1 - age) % ARCKFS_RECENT_ROLLBACKS];
}

/* Everything but ARCKFS_DO_FREE has been applied, and must not be again. */
#define ARCKFS_JOURNAL_FREEING (1ULL << 63)
/* No journal is this long, so a pool whose tables are half rewritten is refused. */
#define ARCKFS_JOURNAL_REPAIRING (~ARCKFS_JOURNAL_FREEING)

enum arckfs_action {
	ARCKFS_DO_OWN = 1, /* `count` pages get `role`, and link << 32 | owner from `value` */
	ARCKFS_DO_FREE,	   /* `count` pages are zeroed and freed, after every other record */
	ARCKFS_DO_STORE, /* `value` goes to byte `count` of the page; bit n of `role` spares byte n
			  */
	ARCKFS_DO_COPY,	 /* the page becomes a copy of page `value` */
	ARCKFS_DO_LINKS, /* the inode gets `value` links */
	/* These are only in verdicts and the backlog. The journal gets what they come to. */
	ARCKFS_DO_ADD,	     /* `value` is added to the word at byte `count` of the page */
	ARCKFS_DO_ADD_LINKS, /* the inode gains `value` links, which may be negative */
};

struct arckfs_journal_record {
	uint8_t action;
	uint8_t role;
	uint16_t count;
	uint32_t page;
	uint64_t value;
};
static_assert(sizeof(struct arckfs_journal_record) == 16, "its size is fixed");

/* ---- Pages that clients write ---- */

/* As an entry's pages, or as the page of extended attributes: those bytes were lost to poison. */
#define ARCKFS_LOST_PAGE 0xfffffffeU

/* One page of a file. Zero is a hole. */
struct arckfs_entry {
	uint64_t pages; /* shadow << 32 | home */
	uint64_t map;	/* bit n: line n is in the shadow */
};
static_assert(sizeof(struct arckfs_entry) == 16, "its size is fixed");

enum {
	ARCKFS_DIRECT_ENTRIES = 128,
	ARCKFS_LEAF_ENTRIES = ARCKFS_PAGE_BYTES / sizeof(struct arckfs_entry),
	ARCKFS_BRANCH_ENTRIES = ARCKFS_PAGE_BYTES / sizeof(uint32_t),
	/* An inode's subtrees, in file order, by height. One of height 1 is a leaf. */
	ARCKFS_SUBTREES_1 = 256,
	ARCKFS_SUBTREES_2 = 128,
	ARCKFS_SUBTREES_3 = 16,
	ARCKFS_SUBTREES = ARCKFS_SUBTREES_1 + ARCKFS_SUBTREES_2 + ARCKFS_SUBTREES_3,
};

#define ARCKFS_MAX_FILE_BYTES (0xffffffffULL * ARCKFS_PAGE_BYTES)

struct arckfs_inode_head {
	uint64_t size; /* zero for directories and special files */
	int64_t atime_ns;
	int64_t mtime_ns;
	int64_t ctime_ns; /* the later of this and the record's counts */
	/* What the creator asks for. Adoption checks these, and they never change after it. */
	uint64_t generation;
	uint64_t owner; /* gid << 32 | uid */
	uint64_t mode;
	uint64_t device;
};
static_assert(sizeof(struct arckfs_inode_head) == ARCKFS_LINE_BYTES, "one line");

enum {
	ARCKFS_NEW_MODES = 32,
	ARCKFS_PLAIN_MODE_BITS = 01777, /* all that a new mode may have */
};

struct arckfs_inode_page {
	struct arckfs_inode_head head;
	uint64_t xattrs; /* a data page of extended attributes, or zero */
	int64_t tally;	 /* data pages that a trust group has added; zero once settled */
	uint64_t
		name_index; /* the root page of a directory's, or zero; only the verifier sets it */
	/* These two are zero once it has settled. */
	uint64_t is_linked; /* nonzero: a new file that may have several names */
	uint64_t
		new_modes[ARCKFS_NEW_MODES]; /* in a directory: mode << 32 | inode, under permits */
	uint64_t spare[12];
	struct arckfs_entry direct[ARCKFS_DIRECT_ENTRIES];
	uint32_t subtrees[ARCKFS_SUBTREES];
};
static_assert(sizeof(struct arckfs_inode_page) == ARCKFS_PAGE_BYTES, "one page");

enum {
	ARCKFS_USER_XATTR = 1 /* the prefix "user." */
};

/* Followed, with no padding, by the name without its prefix, the value, and the next head. */
struct arckfs_xattr_head {
	uint8_t space; /* zero ends the list */
	uint8_t name_bytes;
	uint16_t value_bytes;
};
static_assert(sizeof(struct arckfs_xattr_head) == 4, "its size is fixed");

enum {
	ARCKFS_NAME_MAX = 255,
	ARCKFS_LINE_NAME_BYTES = 56,
	ARCKFS_SYMLINK_MAX = 4095,
	ARCKFS_LINK_MAX = 1 << 30,
};

/*
 * A record is one to five lines of one page, and is live while its first line's word is nonzero.
 * From bit 0, that commit word holds: inode (32), name length (8), type (4), name hash (20).
 */
struct arckfs_name_line {
	uint64_t word; /* stored last; zero in later lines */
	char name[ARCKFS_LINE_NAME_BYTES];
};
static_assert(sizeof(struct arckfs_name_line) == ARCKFS_LINE_BYTES, "one line");

static inline uint32_t arckfs_word_inode(uint64_t word)
{
	return (uint32_t)word;
}

/* As in a mode. */
static inline uint32_t arckfs_word_type(uint64_t word)
{
	return (word >> 40 & 0xf) << 12;
}

enum {
	ARCKFS_NAME_LISTS = 1016,
	ARCKFS_PAGE_SLOTS = ARCKFS_PAGE_BYTES / sizeof(uint64_t),
	ARCKFS_MOST_PROBES = 1024, /* no name lies this far from its first slot */
};

/*
 * The root of a name index. Each of its lists is a page of page numbers. In order, those are the
 * pages of slots, and then the pages of rooms.
 *
 * A slot is zero, or hash << 32 | 1 + the position of a record: its page in the directory, times
 * 64, plus its line. The hash is the low half of the name's XXH3-64 under `key`. A room is a byte
 * for one directory page: how many lines the longest record that fits there has.
 */
struct arckfs_name_index {
	uint64_t key;
	uint64_t complete; /* zero while the slots and rooms cannot be relied on */
	uint32_t names;
	uint32_t slot_pages; /* a power of two */
	uint32_t room_pages;
	uint32_t spare;
	uint32_t lists[ARCKFS_NAME_LISTS];
};
static_assert(sizeof(struct arckfs_name_index) == ARCKFS_PAGE_BYTES, "one page");

enum {
	ARCKFS_LOG_WORDS = 510
};

/* In an entry's first word: it has no bytes, and stores zeros. */
#define ARCKFS_LOG_ZEROS (1ULL << 63)

/* Each entry is a word, length << 48 | offset in the pool, then the bytes, padded to two words. */
struct arckfs_log_page {
	uint64_t checksum; /* XXH64 from `used` to the last used word, | 1; zero when erased */
	uint32_t used;	   /* words */
	uint32_t next;	   /* an overflow page */
	uint64_t words[ARCKFS_LOG_WORDS];
};
static_assert(sizeof(struct arckfs_log_page) == ARCKFS_PAGE_BYTES, "one page");

#endif
