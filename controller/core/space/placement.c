/* Chooses which free pages a client gets: if it can, on the devices that it would like them on. */
#include "controller/core/space/space.h"

/* Finding that a region is full takes a search of all of it. */
#define FULL_NS 1000000000

/* Adds the pages to the reply, and the record that grants them to the pool's batch. */
static void add_grant(struct client *client, uint8_t role, struct arckfs_extent pages,
		      struct arckfs_grant_reply *reply)
{
	struct batch *batch = &client->pool->batch;

	reply->extents[reply->count++] = pages;
	client->grant->from = arckfs_min(client->grant->from, pages.first);
	if (client->grant->to < pages.first + pages.count)
		client->grant->to = pages.first + pages.count;
	batch->records[batch->count++] = (struct arckfs_journal_record){
		ARCKFS_DO_OWN, role, pages.count, pages.first,
		(uint64_t)reply->from_reserve << 32 | client->number};
}

/* Finds up to `want` adjacent free pages, at or after the cursor and before `end`. */
static struct arckfs_extent find_before(const struct arckfs_tables *tables, uint32_t cursor,
					uint32_t end, uint32_t want)
{
	struct arckfs_extent found = {cursor, 0};

	while (found.first < end && arckfs_is_taken(tables, found.first))
		found.first = ~arckfs_taken_around(tables, found.first) ? found.first + 1
									: (found.first | 63) + 1;
	while (found.count < want && found.first + found.count < end &&
	       !arckfs_is_taken(tables, found.first + found.count) &&
	       tables->owners[found.first + found.count].role == ARCKFS_FREE)
		found.count++;
	return found;
}

/* Grants up to that many pages of one region, and returns how many it did. */
static uint32_t take_in_region(struct space *space, struct client *client, uint32_t region,
			       uint32_t pages, uint8_t role, struct arckfs_grant_reply *reply)
{
	const struct arckfs_tables *tables = space->pool->tables;
	const uint32_t start =
		region ? arckfs_region_start(&tables->geometry, region) : tables->usable;
	const uint32_t end = arckfs_min(tables->geometry.regions[region].end, tables->end);
	struct region_search *search = &space->regions[region];
	uint32_t taken = 0;

	while (taken < pages && reply->count < ARCKFS_MAX_EXTENTS &&
	       arckfs_now_ns() >= search->full_until_ns) {
		const uint32_t from = search->cursor > start ? search->cursor : start;
		const struct arckfs_extent found = find_before(tables, from, end, pages - taken);

		if (!found.count && from == start)
			search->full_until_ns = arckfs_now_ns() + FULL_NS;
		search->cursor = found.count ? found.first + found.count : start;
		if (!found.count)
			continue;
		add_grant(client, role, found, reply);
		arckfs_commit_batch(&space->pool->batch);
		taken += found.count;
	}
	return taken;
}

static void take_stripes(struct space *space, struct client *client, uint32_t pages,
			 struct arckfs_grant_reply *reply)
{
	const uint32_t regions = space->pool->tables->geometry.region_count;

	for (uint32_t failures = 0;
	     pages && failures < regions && reply->count < ARCKFS_MAX_EXTENTS;) {
		const uint32_t taken = take_in_region(space, client, space->next_stripe++ % regions,
						      arckfs_min(pages, ARCKFS_STRIPE_PAGES),
						      ARCKFS_GRANTED, reply);

		failures = taken ? 0 : failures + 1;
		pages -= taken;
	}
}

void arckfs_take_pages(struct space *space, struct client *client, uint32_t placement,
		       uint32_t pages, uint8_t role, struct arckfs_grant_reply *reply)
{
	struct arckfs_tables *tables = space->pool->tables;

	if (placement == ARCKFS_STRIPED) {
		take_stripes(space, client, pages, reply);
		return;
	}
	for (uint32_t i = 0; placement >= ARCKFS_ON_NODE && i < tables->geometry.region_count; i++)
		if ((uint32_t)tables->nodes[i] == placement - ARCKFS_ON_NODE)
			pages -= take_in_region(space, client, i, pages, role, reply);
	if (reply->count)
		return;
	while (pages && reply->count < ARCKFS_MAX_EXTENTS) {
		const struct arckfs_extent extent = arckfs_find_free(tables, pages);

		add_grant(client, role, extent, reply);
		pages -= extent.count;
	}
	arckfs_commit_batch(&space->pool->batch);
}
