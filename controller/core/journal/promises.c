/*
 * Reserves free pages for a verdict that is being made while others are committed. Only the core's
 * memory says that a page is promised, so a crash leaves nothing to undo.
 */
#include "controller/core/journal/tables.h"

#define RUNS_TRIED 1024 /* at a time, in search of a long one */

/* The next free pages, as far as the table of owners agrees that they are. */
static struct arckfs_extent find_confirmed(struct arckfs_tables *tables, uint32_t want)
{
	struct arckfs_extent found = {0, 0};
	uint32_t count = 0;

	if (arckfs_has_free(tables, 1))
		found = arckfs_find_free(tables, want);
	while (count < found.count && tables->owners[found.first + count].role == ARCKFS_FREE)
		count++;
	if (count < found.count)
		tables->cursor = found.first + count;
	return (struct arckfs_extent){found.first, count};
}

static void promise(struct arckfs_tables *tables, struct arckfs_reservation *reservation,
		    struct arckfs_extent pages)
{
	reservation->extents[reservation->count++] = pages;
	for (uint32_t i = 0; i < pages.count; i++, tables->promised_pages++)
		arckfs_set_bit(tables->promised, pages.first + i);
}

static int promise_run(struct arckfs_tables *tables, struct arckfs_reservation *reservation)
{
	uint32_t seen = 0;

	for (uint32_t tries = 0; tries < RUNS_TRIED; tries++) {
		const struct arckfs_extent found = find_confirmed(tables, reservation->want);

		if (found.count == reservation->want) {
			promise(tables, reservation, found);
			return 0;
		}
		seen += found.count;
		if (!found.count || seen >= arckfs_zeroed_pages(tables))
			return -ENOSPC;
	}
	return -EAGAIN;
}

int arckfs_promise(struct arckfs_tables *tables, struct arckfs_reservation *reservation)
{
	uint32_t left = arckfs_min(reservation->want, ARCKFS_STEP_RUN);

	reservation->count = 0;
	if (!left || (reservation->adjacent && left != reservation->want))
		return -EINVAL;
	if (arckfs_free_pages(tables) < (uint64_t)reservation->want + reservation->leaving)
		return -ENOSPC;
	if (arckfs_zeroed_pages(tables) < left) {
		arckfs_zero_some(tables);
		return -EAGAIN;
	}
	if (reservation->adjacent)
		return promise_run(tables, reservation);
	while (left && reservation->count < ARCKFS_MAX_EXTENTS) {
		const struct arckfs_extent found = find_confirmed(tables, left);

		if (!found.count)
			break;
		promise(tables, reservation, found);
		left -= found.count;
	}
	return reservation->count ? 0 : -ENOSPC;
}

void arckfs_break_promise(struct arckfs_tables *tables,
			  const struct arckfs_reservation *reservation)
{
	for (uint32_t i = 0; i < reservation->count; i++) {
		const struct arckfs_extent pages = reservation->extents[i];

		for (uint32_t page = pages.first;
		     tables->promised_pages && page < pages.first + pages.count; page++) {
			tables->promised_pages -= arckfs_test_bit(tables->promised, page);
			arckfs_clear_bit(tables->promised, page);
		}
	}
}
