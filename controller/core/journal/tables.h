/* The controller's area of a pool, and the journal through which all of it changes. */
#pragma once

#include "controller/core/platform/platform.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
	/* The least reserve: for the shadows of a 1 MiB overwrite, logs, checkpoints and copies. */
	ARCKFS_RESERVE_PAGES = 320,
	/* For two new directories, each with a page and the index to reach it. */
	ARCKFS_NAMING_PAGES = 16,
	/* The most that is committed in one step. */
	ARCKFS_STEP_RECORDS =
		ARCKFS_JOURNAL_PAGES * ARCKFS_PAGE_BYTES / sizeof(struct arckfs_journal_record),
	ARCKFS_STEP_RUN = 4096, /* pages in one record of a verdict */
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
	uint32_t client_count;
	uint64_t backlog_capacity;

	struct arckfs_state *state;
	struct arckfs_client_record *clients;
	struct arckfs_lease_record *leases;
	struct arckfs_journal_record *journal;
	struct arckfs_journal_record *backlog;
	uint64_t *bitmaps[ARCKFS_BITMAPS];
	struct arckfs_owner *owners;
	struct arckfs_inode_record *inodes;

	uint32_t set_bits[ARCKFS_BITMAPS];
	uint32_t cursor; /* where the search for free pages resumes */

	/* Discarded pages, and bounds on where they are. */
	uint32_t discarded;
	uint32_t discarded_from;
	uint32_t discarded_to;
	/* A bit for each free page that an upcall has reserved. Whoever promises supplies it. */
	uint64_t *promised;
	uint32_t promised_pages;

	/* Told of each record that has changed an inode's links, or retired pages. */
	void (*applied)(void *listener, const struct arckfs_journal_record *record);
	void *listener;
};

/* Finds the tables, and touches nothing. The geometry has been checked. Every origin is `base`. */
void arckfs_tables_locate(struct arckfs_tables *tables, struct arckfs_medium *medium, void *base,
			  const struct arckfs_geometry *geometry);
/* The same, and then as arckfs_tables_recover(). */
int arckfs_tables_open(struct arckfs_tables *tables, struct arckfs_medium *medium, void *base,
		       const struct arckfs_geometry *geometry);

/* Counts the bits that are set: between two pages that are multiples of 64, or all. */
uint32_t arckfs_count_bits(const uint64_t *bitmap, uint32_t from, uint32_t to);
void arckfs_tables_count(struct arckfs_tables *tables);

/* ---- journal.c ---- */

/* Whether a record of the journal, or of a verdict, stays within the pool. */
bool arckfs_in_bounds(const struct arckfs_tables *tables,
		      const struct arckfs_journal_record *record);
/* Applies the records all or none, durably. -EINVAL if they are too many, or one is not allowed. */
int arckfs_journal_commit(struct arckfs_tables *tables, const struct arckfs_journal_record *records,
			  uint64_t count);
/* Finishes a list that was committed before a crash. -EUCLEAN if it is damaged. */
int arckfs_journal_finish(struct arckfs_tables *tables);

/* ---- steps.c ---- */

/* Whether a verdict is small enough to be committed in one step. */
bool arckfs_is_one_step(const struct arckfs_journal_record *records, uint64_t count);
/* As arckfs_journal_commit(), for the records of a verdict, which it overwrites. */
int arckfs_commit_step(struct arckfs_tables *tables, struct arckfs_journal_record *records,
		       uint64_t count);
/*
 * Commits the verdict whose records lie durably in the backlog, and applies none of them yet.
 * -EBUSY if the last is unfinished.
 */
int arckfs_start_backlog(struct arckfs_tables *tables, uint64_t count);
/*
 * Applies the backlog's next records. Returns 1 if some are left, 0 if not, or -EUCLEAN. `scratch`
 * has room for ARCKFS_STEP_RECORDS.
 */
int arckfs_step_backlog(struct arckfs_tables *tables, struct arckfs_journal_record *scratch);
/* Applies all that are left. */
int arckfs_finish_backlog(struct arckfs_tables *tables);
/* Zeroes and frees a few discarded pages. Returns whether any are left. */
bool arckfs_zero_some(struct arckfs_tables *tables);
/* Finishes the journal and the backlog, and counts the bits. -EUCLEAN if either is damaged. */
int arckfs_tables_recover(struct arckfs_tables *tables);

/* ---- promises.c ---- */

/*
 * Reserves pages, and lists them. -ENOSPC if there are too few; -EAGAIN if it has only got nearer
 * to finding them, and should be called again.
 */
int arckfs_promise(struct arckfs_tables *tables, struct arckfs_reservation *reservation);
/* Lets others have those of the pages that are still free. */
void arckfs_break_promise(struct arckfs_tables *tables,
			  const struct arckfs_reservation *reservation);

/* ---- tables.c ---- */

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

/* Those that could be taken at once. */
static inline uint32_t arckfs_zeroed_pages(const struct arckfs_tables *tables)
{
	return tables->end - tables->usable - tables->set_bits[ARCKFS_MAP_USED] -
	       tables->promised_pages;
}

/* Those, and the ones that have only to be zeroed. */
static inline uint32_t arckfs_free_pages(const struct arckfs_tables *tables)
{
	return arckfs_zeroed_pages(tables) + tables->discarded;
}

/* What growth leaves free, so that a full pool can still be overwritten, and deleted from. */
static inline uint32_t arckfs_reserve(const struct arckfs_tables *tables)
{
	return ARCKFS_RESERVE_PAGES + tables->end / 128;
}

/* For the 64 pages around this one, a bit that is set if the page cannot be taken. */
static inline uint64_t arckfs_taken_around(const struct arckfs_tables *tables, uint32_t page)
{
	return tables->bitmaps[ARCKFS_MAP_USED][page / 64] |
	       (tables->promised_pages ? tables->promised[page / 64] : 0);
}

static inline bool arckfs_is_taken(const struct arckfs_tables *tables, uint32_t page)
{
	return arckfs_taken_around(tables, page) >> page % 64 & 1;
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

static inline void arckfs_clear_bit(uint64_t *bitmap, uint32_t page)
{
	bitmap[page / 64] &= ~(1ULL << page % 64);
}

static inline uint32_t arckfs_min(uint32_t a, uint32_t b)
{
	return a < b ? a : b;
}

/*
 * The verifier reads the table while the core commits, and must not take one page's old role with
 * its new owner. The kernel reads it only under the core's lock.
 */
static inline struct arckfs_owner arckfs_owner_of(const struct arckfs_tables *tables, uint32_t page)
{
#ifdef __SSE2__
	typedef uint64_t whole __attribute__((vector_size(sizeof(struct arckfs_owner))));
	whole bits;
	struct arckfs_owner owner;

	__asm__ volatile("movdqa %1, %0" : "=x"(bits) : "m"(tables->owners[page]));
	__builtin_memcpy(&owner, &bits, sizeof(owner));
	return owner;
#else
	return tables->owners[page];
#endif
}

static inline bool arckfs_owns(const struct arckfs_tables *tables, uint32_t owner,
			       enum arckfs_role role, uint32_t page)
{
	struct arckfs_owner found;

	if (!arckfs_is_usable(tables, page))
		return false;
	found = arckfs_owner_of(tables, page);
	return found.role == role && found.owner == owner;
}

static inline bool arckfs_is_discarded(const struct arckfs_tables *tables, uint32_t page)
{
	return arckfs_owns(tables, 0, ARCKFS_RETIRED, page);
}

/* Whether two clients are the same, or members of one trust group. */
static inline bool arckfs_trusts(const struct arckfs_tables *tables, uint32_t one, uint32_t other)
{
	return one == other || (one < tables->client_count && other < tables->client_count &&
				tables->clients[one].group &&
				tables->clients[one].group == tables->clients[other].group);
}

static inline bool arckfs_granted_to_group(const struct arckfs_tables *tables, uint32_t member,
					   uint32_t page)
{
	struct arckfs_owner found;

	if (!arckfs_is_usable(tables, page))
		return false;
	found = arckfs_owner_of(tables, page);
	return found.role == ARCKFS_GRANTED && arckfs_trusts(tables, member, found.owner);
}

/*
 * A page from the reserve may only be a shadow, continue a log, or replace a metadata page. So
 * settling gives it, or another, back.
 */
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

/* Where the verified contents of one of a file's metadata pages are. */
static inline uint32_t arckfs_verified_page(const struct arckfs_tables *tables, uint32_t page)
{
	const uint32_t copy = arckfs_checkpoint_of(tables, page);

	return copy ? copy : page;
}

static inline char *arckfs_page(const struct arckfs_tables *tables, uint32_t page)
{
	return tables->origins[arckfs_region_of(&tables->geometry, page)] +
	       (uint64_t)page * ARCKFS_PAGE_BYTES;
}

/* The word as a record that stores to it leaves it. */
static inline uint64_t arckfs_word_after(uint64_t word, const struct arckfs_journal_record *record)
{
	uint64_t spared = 0;

	if (!record->role)
		return record->value;
	for (uint32_t byte = 0; byte < sizeof(word); byte++)
		spared |= (record->role >> byte & 1 ? 0xffULL : 0) << 8 * byte;
	return (word & spared) | (record->value & ~spared);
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
