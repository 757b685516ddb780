/*
 * The journal, through which the controller and the verifier change the pool. (A client has its
 * redo log.) A list of records is made durable, one store of their count commits it, and they are
 * applied.
 *
 * After a crash they are applied again. That is harmless, since no record reads what another
 * writes, with one exception: a rollback copies from pages that it also frees, and freeing zeroes
 * them. So all else is applied first, then the count is marked ARCKFS_JOURNAL_FREEING, and then
 * pages are freed.
 */
#include "controller/core/journal/tables.h"

bool arckfs_in_bounds(const struct arckfs_tables *tables,
		      const struct arckfs_journal_record *record)
{
	bool usable = arckfs_is_usable(tables, record->page);
	bool run_usable = usable && (uint64_t)record->page + record->count <= tables->end;

	switch (record->action) {
	case ARCKFS_DO_OWN:
		return run_usable && record->role != ARCKFS_FREE && record->role < ARCKFS_ROLES;
	case ARCKFS_DO_FREE:
		return run_usable;
	case ARCKFS_DO_STORE:
	case ARCKFS_DO_ADD:
		return record->page >= tables->usable && record->page < tables->geometry.pages &&
		       !arckfs_holds_records(&tables->geometry, record->page) &&
		       record->count < ARCKFS_PAGE_BYTES && record->count % sizeof(uint64_t) == 0;
	case ARCKFS_DO_COPY:
		return usable && arckfs_is_usable(tables, record->value) &&
		       record->value != record->page;
	case ARCKFS_DO_LINKS:
		return usable && record->value <= ARCKFS_LINK_MAX;
	case ARCKFS_DO_ADD_LINKS:
		return usable;
	default:
		return false;
	}
}

static bool all_in_bounds(const struct arckfs_tables *tables,
			  const struct arckfs_journal_record *records, uint64_t count)
{
	if (count > (uint64_t)tables->geometry.journal_pages * ARCKFS_PAGE_BYTES / sizeof(*records))
		return false;
	for (uint64_t i = 0; i < count; i++)
		if (records[i].action > ARCKFS_DO_LINKS || !arckfs_in_bounds(tables, &records[i]))
			return false;
	return true;
}

/*
 * A store to a line that is being written back stalls, and neighbouring records mostly store to the
 * same lines. So each table's latest line is written back only when the stores move on from it.
 */
enum {
	OWNERS = ARCKFS_BITMAPS,
	OTHER,
	STREAMS
};

struct writer {
	struct arckfs_tables *tables;
	const char *dirty[STREAMS];
};

static void move_to(struct writer *writer, int stream, const void *at)
{
	const char *line = (const char *)((uintptr_t)at & -(uintptr_t)ARCKFS_LINE_BYTES);

	if (writer->dirty[stream] && writer->dirty[stream] != line)
		arckfs_medium_write_back(writer->tables->medium, writer->dirty[stream],
					 ARCKFS_LINE_BYTES, ARCKFS_HERE);
	writer->dirty[stream] = line;
}

static void finish(struct writer *writer)
{
	for (int stream = 0; stream < STREAMS; stream++)
		move_to(writer, stream, NULL);
	arckfs_medium_fence(writer->tables->medium, ARCKFS_HERE);
}

static void set_bit(struct writer *writer, enum arckfs_bitmap map, uint32_t page, bool value)
{
	struct arckfs_tables *tables = writer->tables;
	uint64_t *word = &tables->bitmaps[map][page / 64];

	/* Even if it is right already: a dead verifier may have left it in the cache alone. */
	move_to(writer, map, word);
	if (arckfs_test_bit(tables->bitmaps[map], page) == value)
		return;
	arckfs_medium_put_word(tables->medium, word, *word ^ 1ULL << page % 64);
	tables->set_bits[map] += value ? 1 : -1;
}

/* Keeps the counts of discarded and promised pages true, as a page gets a new owner. */
static void recount(struct arckfs_tables *tables, uint32_t page, struct arckfs_owner owner)
{
	if (tables->discarded && arckfs_test_bit(tables->bitmaps[ARCKFS_MAP_ORPHAN], page))
		tables->discarded -= arckfs_is_discarded(tables, page);
	if (owner.role == ARCKFS_RETIRED && !owner.owner) {
		if (!tables->discarded || tables->discarded_from > page)
			tables->discarded_from = page;
		if (!tables->discarded++ || tables->discarded_to <= page)
			tables->discarded_to = page + 1;
	}
	if (tables->promised_pages && arckfs_test_bit(tables->promised, page)) {
		arckfs_clear_bit(tables->promised, page);
		tables->promised_pages--;
	}
}

static void set_owners(struct writer *writer, const struct arckfs_journal_record *record,
		       struct arckfs_owner owner)
{
	for (uint32_t page = record->page; page < record->page + record->count; page++) {
		recount(writer->tables, page, owner);
		move_to(writer, OWNERS, &writer->tables->owners[page]);
		arckfs_medium_put_owner(writer->tables->medium, &writer->tables->owners[page],
					owner);
		set_bit(writer, ARCKFS_MAP_USED, page, owner.role != ARCKFS_FREE);
		set_bit(writer, ARCKFS_MAP_GRANTED, page,
			owner.role == ARCKFS_GRANTED || owner.role == ARCKFS_LOG);
		if (owner.role == ARCKFS_FREE || owner.role == ARCKFS_RETIRED ||
		    owner.role == ARCKFS_BAD)
			set_bit(writer, ARCKFS_MAP_ORPHAN, page, owner.role == ARCKFS_RETIRED);
	}
}

static void apply(struct writer *writer, const struct arckfs_journal_record *record)
{
	struct arckfs_tables *tables = writer->tables;
	char *page = arckfs_page(tables, record->page);
	uint64_t *word = (uint64_t *)(page + record->count);
	uint32_t low = record->value;

	switch (record->action) {
	case ARCKFS_DO_OWN:
		set_owners(writer, record,
			   (struct arckfs_owner){
				   .owner = low,
				   .link = record->value >> 32,
				   .role = record->role,
			   });
		if (record->role == ARCKFS_RETIRED && tables->applied)
			tables->applied(tables->listener, record);
		break;
	case ARCKFS_DO_FREE:
		for (uint32_t i = 0; i < record->count; i++)
			arckfs_medium_zero(tables->medium, arckfs_page(tables, record->page + i),
					   ARCKFS_PAGE_BYTES, ARCKFS_HERE);
		set_owners(writer, record, (struct arckfs_owner){.role = ARCKFS_FREE});
		break;
	case ARCKFS_DO_STORE:
		move_to(writer, OTHER, word);
		arckfs_medium_put_word(tables->medium, word, arckfs_word_after(*word, record));
		break;
	case ARCKFS_DO_COPY:
		arckfs_medium_copy(tables->medium, page, arckfs_page(tables, low),
				   ARCKFS_PAGE_BYTES, ARCKFS_HERE);
		break;
	default:
		move_to(writer, OTHER, &tables->inodes[record->page]);
		arckfs_medium_put(tables->medium, &tables->inodes[record->page].links, &low,
				  sizeof(low));
		set_bit(writer, ARCKFS_MAP_ORPHAN, record->page, !low);
		if (tables->applied)
			tables->applied(tables->listener, record);
	}
}

static void mark(struct arckfs_tables *tables, uint64_t value)
{
	arckfs_medium_put_word(tables->medium, &tables->state->journal, value);
	arckfs_medium_write_back(tables->medium, &tables->state->journal, sizeof(value),
				 ARCKFS_HERE);
	arckfs_medium_fence(tables->medium, ARCKFS_HERE);
}

/*
 * A long list touches scattered lines, which have been written back and so may be out of the cache.
 */
#define FETCH_AHEAD 8

static void fetch(const struct arckfs_tables *tables, const struct arckfs_journal_record *record)
{
	if (record->action == ARCKFS_DO_STORE)
		__builtin_prefetch(arckfs_page(tables, record->page) + record->count);
	else
		__builtin_prefetch(&tables->owners[record->page]);
}

/* Applies the records that free pages, or all the others; then marks what is left to do. */
static void play(struct arckfs_tables *tables, const struct arckfs_journal_record *records,
		 uint64_t count, bool freeing)
{
	struct writer writer = {.tables = tables};
	bool frees_remain = false;

	for (uint64_t i = 0; i < count; i++) {
		if (i + FETCH_AHEAD < count &&
		    (records[i + FETCH_AHEAD].action == ARCKFS_DO_FREE) == freeing)
			fetch(tables, &records[i + FETCH_AHEAD]);
		if ((records[i].action == ARCKFS_DO_FREE) == freeing)
			apply(&writer, &records[i]);
		else if (!freeing)
			frees_remain = true;
	}
	finish(&writer);
	mark(tables, frees_remain ? count | ARCKFS_JOURNAL_FREEING : 0);
}

int arckfs_journal_commit(struct arckfs_tables *tables, const struct arckfs_journal_record *records,
			  uint64_t count)
{
	if (!all_in_bounds(tables, records, count))
		return -EINVAL;
	if (!count)
		return 0;
	arckfs_medium_copy(tables->medium, tables->journal, records, count * sizeof(*records),
			   ARCKFS_HERE);
	/* This also makes durable whatever the caller stored in preparation. */
	arckfs_medium_fence(tables->medium, ARCKFS_HERE);
	mark(tables, count);
	play(tables, records, count, false);
	if (tables->state->journal)
		play(tables, records, count, true);
	return 0;
}

int arckfs_journal_finish(struct arckfs_tables *tables)
{
	const uint64_t word = tables->state->journal;
	const uint64_t count = word & ~ARCKFS_JOURNAL_FREEING;

	if (!all_in_bounds(tables, tables->journal, count))
		return -EUCLEAN;
	/* A verifier that was killed may have left the mark in the cache alone. */
	mark(tables, word);
	if (count && word == count)
		play(tables, tables->journal, count, false);
	if (tables->state->journal)
		play(tables, tables->journal, count, true);
	return 0;
}
