/*
 * Commits verdicts in steps of bounded length, since every other commit waits for each.
 *
 * A verdict is made with no lock held, so it says by how much a shared count changes. A step turns
 * that into the value that the count then has, which the journal can store twice without harm.
 *
 * A long verdict is stored in the backlog, and committed by storing its length. Each later step
 * applies some of it, and stores how far it got. Its files stay out of use until the last, and
 * after a crash the rest is applied before anything else happens.
 *
 * Pages that are freed in bulk are only discarded, and zeroed later, a few at a time.
 */
#include "controller/core/journal/tables.h"

/* Costs, in changes of one page's owner. A step takes about a tenth of a millisecond. */
enum {
	STEP_COST = 2 * ARCKFS_STEP_RUN,
	RECORD_COST = 3,
	COPY_COST = 32,
	ZEROED_AT_ONCE = 32,
	SEARCHED_AT_ONCE = 1 << 16, /* pages, for those that are discarded */
};

static uint32_t cost_of(const struct arckfs_journal_record *record)
{
	if (record->action == ARCKFS_DO_OWN || record->action == ARCKFS_DO_FREE)
		return RECORD_COST + record->count;
	return record->action == ARCKFS_DO_COPY ? COPY_COST : RECORD_COST + 1;
}

/* How many of the records make one step: at least one, and it leaves room for two more. */
static uint32_t step_length(const struct arckfs_journal_record *records, uint64_t count)
{
	uint32_t length = 0;

	for (uint32_t cost = 0; length < count && length < ARCKFS_STEP_RECORDS - 2; length++) {
		cost += cost_of(&records[length]);
		if (cost > STEP_COST && length)
			break;
	}
	return length;
}

bool arckfs_is_one_step(const struct arckfs_journal_record *records, uint64_t count)
{
	return step_length(records, count) == count;
}

static uint64_t word_at(const struct arckfs_tables *tables,
			const struct arckfs_journal_record *record)
{
	return *(const uint64_t *)(arckfs_page(tables, record->page) + record->count);
}

static uint64_t links_after(const struct arckfs_tables *tables,
			    const struct arckfs_journal_record *record)
{
	const int64_t links = tables->inodes[record->page].links + record->value;

	return links < 0 ? 0 : links > ARCKFS_LINK_MAX ? ARCKFS_LINK_MAX : links;
}

/* Makes a record of a verdict one for the journal. */
static void resolve(const struct arckfs_tables *tables, struct arckfs_journal_record *record,
		    bool discards)
{
	switch (record->action) {
	case ARCKFS_DO_ADD:
		record->action = ARCKFS_DO_STORE;
		record->value += word_at(tables, record);
		break;
	case ARCKFS_DO_ADD_LINKS:
		record->action = ARCKFS_DO_LINKS;
		record->value = links_after(tables, record);
		break;
	case ARCKFS_DO_FREE:
		if (discards)
			*record = (struct arckfs_journal_record){ARCKFS_DO_OWN, ARCKFS_RETIRED,
								 record->count, record->page, 0};
		break;
	default:
		break;
	}
}

int arckfs_commit_step(struct arckfs_tables *tables, struct arckfs_journal_record *records,
		       uint64_t count)
{
	uint64_t freed = 0;

	for (uint64_t i = 0; i < count; i++) {
		if (!arckfs_in_bounds(tables, &records[i]))
			return -EINVAL;
		freed += records[i].action == ARCKFS_DO_FREE ? records[i].count : 0;
	}
	for (uint64_t i = 0; i < count; i++)
		resolve(tables, &records[i], freed > ZEROED_AT_ONCE);
	return arckfs_journal_commit(tables, records, count);
}

int arckfs_start_backlog(struct arckfs_tables *tables, uint64_t count)
{
	struct arckfs_journal_record record;

	if (count > tables->backlog_capacity)
		return -EINVAL;
	if (tables->state->backlog)
		return -EBUSY;
	arckfs_store_records(tables, &record, &tables->state->backlog, &count, sizeof(count));
	return arckfs_journal_commit(tables, &record, 1);
}

int arckfs_step_backlog(struct arckfs_tables *tables, struct arckfs_journal_record *scratch)
{
	const struct arckfs_state *state = tables->state;
	uint64_t progress[2] = {state->backlog, state->backlog_done};
	uint32_t count;

	if (!progress[0])
		return 0;
	if (progress[0] > tables->backlog_capacity || progress[1] >= progress[0])
		return -EUCLEAN;
	count = step_length(tables->backlog + progress[1], progress[0] - progress[1]);
	__builtin_memcpy(scratch, tables->backlog + progress[1], count * sizeof(*scratch));
	progress[1] += count;
	if (progress[1] == progress[0])
		progress[0] = progress[1] = 0;
	arckfs_store_records(tables, scratch + count, &state->backlog, progress, sizeof(progress));
	return arckfs_commit_step(tables, scratch, count + 2) ? -EUCLEAN : progress[0] != 0;
}

bool arckfs_zero_some(struct arckfs_tables *tables)
{
	struct arckfs_journal_record records[ZEROED_AT_ONCE];
	const uint32_t start = tables->discarded_from;
	uint32_t page = start;
	uint32_t count = 0;

	if (!tables->discarded)
		return false;
	for (; page < tables->discarded_to && page - start < SEARCHED_AT_ONCE &&
	       count < ZEROED_AT_ONCE;
	     page++) {
		const uint64_t marked = tables->bitmaps[ARCKFS_MAP_ORPHAN][page / 64] >> page % 64;

		if (!marked)
			page |= 63;
		else if (marked & 1 && arckfs_is_discarded(tables, page))
			records[count++] =
				(struct arckfs_journal_record){ARCKFS_DO_FREE, 0, 1, page, 0};
	}
	arckfs_journal_commit(tables, records, count);
	tables->discarded_from = page;
	/* A stray store may have spoilt one that was counted. */
	if (page >= tables->discarded_to)
		tables->discarded = 0;
	return tables->discarded;
}

int arckfs_finish_backlog(struct arckfs_tables *tables)
{
	struct arckfs_journal_record *scratch;
	int result;

	if (!tables->state->backlog)
		return tables->state->backlog_done ? -EUCLEAN : 0;
	scratch = arckfs_must_alloc(ARCKFS_STEP_RECORDS * sizeof(*scratch));
	do
		result = arckfs_step_backlog(tables, scratch);
	while (result > 0);
	arckfs_free(scratch);
	return result;
}

int arckfs_tables_recover(struct arckfs_tables *tables)
{
	int error = arckfs_journal_finish(tables);

	if (!error)
		error = arckfs_finish_backlog(tables);
	/* A repair needs the counts of a pool whose journal is refused. */
	arckfs_tables_count(tables);
	return error;
}
