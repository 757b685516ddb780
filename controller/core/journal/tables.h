/* The controller's area of a pool, and the journal through which all of it changes. */
#pragma once

#include "controller/core/platform/platform.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
	/*
	 * Never part of a file: for the shadows of a 1 MiB overwrite, logs and small checkpoints.
	 */
	ARCKFS_RESERVE_PAGES = 320,
	/* For two new directories, each with a page and the index to reach it. */
	ARCKFS_NAMING_PAGES = 16,
};

struct arckfs_tables {
	struct arckfs_medium *medium;
	struct arckfs_geometry geometry;
	/* For each region: where page 0 would be, and its NUMA node or -1. */
	char *origins[ARCKFS_MAX_REGIONS];
	int32_t nodes[ARCKFS_MAX_REGIONS];
	char *base; /* the origin of the last, which has the tables */
	uint32_t usable;
	uint32_t end;
	uint32_t root;
	uint32_t lease_count;
	uint64_t journal_capacity;

	struct arckfs_state *state;
	struct arckfs_client_record *clients;
	struct arckfs_lease_record *leases;
	struct arckfs_journal_record *journal;
	uint64_t *bitmaps[ARCKFS_BITMAPS];
	struct arckfs_owner *owners;
	struct arckfs_inode_record *inodes;

	uint32_t set_bits[ARCKFS_BITMAPS];
	uint32_t cursor; /* where the search for free pages resumes */

	/* Told when an inode's links change, so that leases showing the old count can end. */
	void (*relinked)(void *listener, uint32_t inode);
	/* Set by a verifier whose controller is elsewhere, to have its verdicts committed there. */
	int (*forward)(void *listener, const struct arckfs_journal_record *records, uint64_t count);
	void *listener;
};

/* Finds the tables, and touches nothing. The geometry has been checked. Every origin is `base`. */
void arckfs_tables_locate(struct arckfs_tables *tables, struct arckfs_medium *medium, void *base,
			  const struct arckfs_geometry *geometry);
/* The same, and finishes the journal; -EUCLEAN if that is damaged. */
int arckfs_tables_open(struct arckfs_tables *tables, struct arckfs_medium *medium, void *base,
		       const struct arckfs_geometry *geometry);

/* Counts the bits that are set: between two pages that are multiples of 64, or all. */
uint32_t arckfs_count_bits(const uint64_t *bitmap, uint32_t from, uint32_t to);
void arckfs_tables_count(struct arckfs_tables *tables);

/* Pass the counts and the cursor between the module and its verifier. -EINVAL if out of bounds. */
struct arckfs_space arckfs_get_space(const struct arckfs_tables *tables);
int arckfs_set_space(struct arckfs_tables *tables, const struct arckfs_space *space);

/* Applies the records all or none, durably. -EINVAL if one is out of bounds. */
int arckfs_journal_commit(struct arckfs_tables *tables, const struct arckfs_journal_record *records,
			  uint64_t count);
/* Finishes a list that was committed before a crash, and counts the bits. -EUCLEAN if damaged. */
int arckfs_journal_recover(struct arckfs_tables *tables);

/* The first page from `from` on whose bit is `value`, or the end of the pool. */
uint32_t arckfs_next_bit(const struct arckfs_tables *tables, enum arckfs_bitmap map, uint32_t from,
			 bool value);

/*
 * Whether this many pages are free; ask before looking for them. It confirms each in the table of
 * owners and corrects the bitmap, so that a damaged bit cannot give away a page that is in use.
 */
bool arckfs_has_free(struct arckfs_tables *tables, uint32_t pages);

/*
 * Finds up to `want` adjacent free pages. Nothing is taken until the journal says so, but the
 * search goes round the pool, and so finds every free page before it finds one twice.
 */
struct arckfs_extent arckfs_find_free(struct arckfs_tables *tables, uint32_t want);

static inline uint32_t arckfs_free_pages(const struct arckfs_tables *tables)
{
	return tables->end - tables->usable - tables->set_bits[ARCKFS_MAP_USED];
}

static inline bool arckfs_is_usable(const struct arckfs_tables *tables, uint64_t page)
{
	return page >= tables->usable && page < tables->end;
}

static inline bool arckfs_test_bit(const uint64_t *bitmap, uint32_t page)
{
	return bitmap[page / 64] >> page % 64 & 1;
}

static inline void arckfs_set_bit(uint64_t *bitmap, uint32_t page)
{
	bitmap[page / 64] |= 1ULL << page % 64;
}

static inline uint32_t arckfs_min(uint32_t a, uint32_t b)
{
	return a < b ? a : b;
}

static inline bool arckfs_owns(const struct arckfs_tables *tables, uint32_t owner,
			       enum arckfs_role role, uint32_t page)
{
	return arckfs_is_usable(tables, page) && tables->owners[page].role == role &&
	       tables->owners[page].owner == owner;
}

/* Whether two clients are the same, or members of one trust group. */
static inline bool arckfs_trusts(const struct arckfs_tables *tables, uint32_t one, uint32_t other)
{
	return one == other || (one < ARCKFS_MAX_CLIENTS && other < ARCKFS_MAX_CLIENTS &&
				tables->clients[one].group &&
				tables->clients[one].group == tables->clients[other].group);
}

static inline bool arckfs_granted_to_group(const struct arckfs_tables *tables, uint32_t member,
					   uint32_t page)
{
	return arckfs_is_usable(tables, page) && tables->owners[page].role == ARCKFS_GRANTED &&
	       arckfs_trusts(tables, member, tables->owners[page].owner);
}

/* A page from the reserve may only be a shadow or continue a log, so settling gives it back. */
static inline bool arckfs_is_from_reserve(const struct arckfs_tables *tables, uint32_t page)
{
	return tables->owners[page].role == ARCKFS_GRANTED && tables->owners[page].link;
}

/* The file's record; null unless `inode` is an adopted file. */
static inline struct arckfs_inode_record *arckfs_inode(const struct arckfs_tables *tables,
						       uint32_t inode)
{
	return arckfs_owns(tables, inode, ARCKFS_INODE, inode) ? &tables->inodes[inode] : NULL;
}

/* The checkpoint's copy of a metadata page, or zero. */
static inline uint32_t arckfs_checkpoint_of(const struct arckfs_tables *tables, uint32_t page)
{
	uint32_t copy = tables->owners[page].link;

	return arckfs_owns(tables, page, ARCKFS_CHECKPOINT, copy) ? copy : 0;
}

static inline char *arckfs_page(const struct arckfs_tables *tables, uint32_t page)
{
	return tables->origins[arckfs_region_of(&tables->geometry, page)] +
	       (uint64_t)page * ARCKFS_PAGE_BYTES;
}

/* Fills `out` with one record for each word of `bytes`, which stores that word at `to`. */
void arckfs_store_records(const struct arckfs_tables *tables, struct arckfs_journal_record *out,
			  const void *to, const void *from, size_t bytes);

/* Fill in the facts of a survey that need no controller. Each returns false past the last. */
bool arckfs_survey_region(const struct arckfs_tables *tables, uint32_t region,
			  struct arckfs_fact *fact);
bool arckfs_survey_rollback(const struct arckfs_tables *tables, uint32_t age,
			    struct arckfs_fact *fact);

#ifdef __cplusplus
}
#endif
