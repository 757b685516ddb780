/* Finds pages on the devices that a client would like them on. They may be fewer than it wants. */
#include "controller/core/internal.h"

/* Finding that a region is full takes a search of all of it. */
#define FULL_NS 1000000000

/* Free pages at or after the cursor, and before `end`. */
static struct arckfs_extent find_before(const struct arckfs_tables *tables, uint32_t cursor,
					uint32_t end, uint32_t want)
{
	const uint64_t *used = tables->bitmaps[ARCKFS_MAP_USED];
	struct arckfs_extent found = {cursor, 0};

	while (found.first < end && arckfs_test_bit(used, found.first))
		found.first = ~used[found.first / 64] ? found.first + 1 : (found.first | 63) + 1;
	while (found.count < want && found.first + found.count < end &&
	       !arckfs_test_bit(used, found.first + found.count) &&
	       tables->owners[found.first + found.count].role == ARCKFS_FREE)
		found.count++;
	return found;
}

/* Returns how many it took. */
static uint32_t take_in_region(struct arckfs_core *core, struct client *client, uint32_t region,
			       uint32_t pages, uint8_t role, struct arckfs_grant_reply *reply)
{
	const struct arckfs_tables *tables = core->tables;
	const uint32_t start =
		region ? arckfs_region_start(&tables->geometry, region) : tables->usable;
	const uint32_t end = arckfs_min(tables->geometry.regions[region].end, tables->end);
	struct place *place = &core->places[region];
	uint32_t taken = 0;

	while (taken < pages && reply->count < ARCKFS_MAX_EXTENTS &&
	       arckfs_now_ns() >= place->full_until_ns) {
		const uint32_t from = place->cursor > start ? place->cursor : start;
		const struct arckfs_extent found = find_before(tables, from, end, pages - taken);

		if (!found.count && from == start)
			place->full_until_ns = arckfs_now_ns() + FULL_NS;
		place->cursor = found.count ? found.first + found.count : start;
		if (!found.count)
			continue;
		core->records[0] = arckfs_add_grant(client, role, found, reply);
		arckfs_commit_records(core, core->records + 1);
		taken += found.count;
	}
	return taken;
}

void arckfs_take_on_node(struct arckfs_core *core, struct client *client, uint32_t node,
			 uint32_t pages, uint8_t role, struct arckfs_grant_reply *reply)
{
	for (uint32_t region = 0; region < core->tables->geometry.region_count; region++)
		if ((uint32_t)core->tables->nodes[region] == node)
			pages -= take_in_region(core, client, region, pages, role, reply);
}

void arckfs_take_stripes(struct arckfs_core *core, struct client *client, uint32_t pages,
			 struct arckfs_grant_reply *reply)
{
	const uint32_t regions = core->tables->geometry.region_count;

	for (uint32_t failures = 0;
	     pages && failures < regions && reply->count < ARCKFS_MAX_EXTENTS;) {
		const uint32_t taken = take_in_region(core, client, core->next_stripe++ % regions,
						      arckfs_min(pages, ARCKFS_STRIPE_PAGES),
						      ARCKFS_GRANTED, reply);

		failures = taken ? 0 : failures + 1;
		pages -= taken;
	}
}
