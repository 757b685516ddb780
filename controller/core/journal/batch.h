/* Collects the journal records of one of the core's own changes, and commits them together. */
#pragma once

#include "controller/core/journal/tables.h"

enum {
	BATCH_RECORDS = 256, /* a change that need not be atomic commits this many at a time */
};

/* It is empty between changes. */
struct batch {
	struct arckfs_tables *tables;
	struct arckfs_journal_record records[BATCH_RECORDS];
	uint32_t count;
};

/* Durable on return. It cannot fail: the core's own records are in bounds by construction. */
static inline void arckfs_commit_batch(struct batch *batch)
{
	arckfs_commit_step(batch->tables, batch->records, batch->count);
	batch->count = 0;
}

/* Adds records that store `bytes`, whole words, at `to` in the pool. */
static inline void arckfs_add_store(struct batch *batch, const void *to, const void *from,
				    size_t bytes)
{
	arckfs_store_records(batch->tables, batch->records + batch->count, to, from, bytes);
	batch->count += bytes / sizeof(uint64_t);
}

/*
 * Adds a page to those that the batch frees, which is all that it does. Commits it if it is full.
 */
static inline void arckfs_add_free(struct batch *batch, uint32_t page)
{
	struct arckfs_journal_record *end = batch->records + batch->count;

	if (batch->count && end[-1].page + end[-1].count == page &&
	    end[-1].count < ARCKFS_STEP_RUN) {
		end[-1].count++;
		return;
	}
	if (batch->count == BATCH_RECORDS)
		arckfs_commit_batch(batch);
	batch->records[batch->count++] =
		(struct arckfs_journal_record){ARCKFS_DO_FREE, 0, 1, page, 0};
}
