/* Decides how many pages a client gets, and takes back those that it has not used. */
#include "controller/core/space/space.h"

/* Everyone waits while pages are granted or freed. */
#define PAGES_AT_ONCE (2 * ARCKFS_STEP_RUN)

uint32_t arckfs_room_for(const struct arckfs_tables *tables, uint32_t purpose)
{
	const uint32_t free = arckfs_free_pages(tables);
	const uint32_t kept = purpose == ARCKFS_TO_GROW ? arckfs_reserve(tables) : 0;

	return free > kept ? free - kept : 0;
}

int arckfs_grant(struct space *space, struct client *client,
		 const struct arckfs_grant_request *asked, struct arckfs_grant_reply *reply)
{
	struct arckfs_tables *tables = space->pool->tables;
	const bool log = asked->purpose == ARCKFS_TO_LOG;
	/* It gets more than it needs only while there is plenty. */
	const uint32_t spare = arckfs_room_for(tables, ARCKFS_TO_GROW) / 8;
	const uint32_t want = log ? 0 : arckfs_min(asked->want, spare);
	const uint32_t need = arckfs_min(asked->need, PAGES_AT_ONCE);
	uint32_t pages = arckfs_min(arckfs_min(want, PAGES_AT_ONCE), arckfs_zeroed_pages(tables));

	if (arckfs_room_for(tables, asked->purpose) < asked->need)
		return -ENOSPC;
	if (arckfs_zeroed_pages(tables) < need) {
		arckfs_zero_some(tables);
		return arckfs_yield(&space->pool->queues);
	}
	pages = pages > need ? pages : need;
	if (!arckfs_has_free(tables, pages))
		return -ENOSPC;
	client->grant->logs += log;
	reply->token = arckfs_lease_word(client->grant->serial, ARCKFS_GRANT_SLOT, 0);
	reply->from_reserve = !log && arckfs_room_for(tables, ARCKFS_TO_GROW) < asked->need;
	arckfs_take_pages(space, client, asked->placement, pages, log ? ARCKFS_LOG : ARCKFS_GRANTED,
			  reply);
	arckfs_reach_grants(client);
	return 0;
}

void arckfs_reach_grants(const struct client *client)
{
	const struct pool *pool = client->pool;

	if (!client->record->group) {
		arckfs_set_reach(pool->platform, client->number, 0, ARCKFS_REACH_WRITE);
		return;
	}
	for_each_client(member, pool)
		if (!member->evicted && !member->fallen &&
		    arckfs_trusts(pool->tables, client->number, member->number))
			arckfs_set_reach(pool->platform, member->number, 0, ARCKFS_REACH_WRITE);
}

uint32_t arckfs_next_granted(const struct client *client, uint32_t from)
{
	const struct arckfs_tables *tables = client->pool->tables;

	if (from < client->grant->from)
		from = client->grant->from;
	for (; from < client->grant->to; from++) {
		uint64_t word = tables->bitmaps[ARCKFS_MAP_GRANTED][from / 64] >> from % 64;

		if (!word)
			from |= 63;
		else if (word & 1 && (arckfs_owns(tables, client->number, ARCKFS_GRANTED, from) ||
				      arckfs_owns(tables, client->number, ARCKFS_LOG, from)))
			return from;
	}
	return tables->end;
}

void arckfs_recall_grant(struct client *client)
{
	client->grant->serial = 0;
	client->grant->recalled_ns = arckfs_now_ns();
	client->grant->opens_seen = client->grant->failed_adoptions = client->grant->freed_to = 0;
	if (client->control)
		STORE_ONCE(client->control->leases[ARCKFS_GRANT_SLOT], 0);
	arckfs_start_chore(client);
}

/* Frees some of the client's pages from that one on. Returns the page to go on from. */
static uint32_t free_some(struct pool *pool, const struct client *client, uint32_t from)
{
	struct grant *grant = client->grant;
	struct arckfs_extent buffer = {0, 0};
	uint32_t page = arckfs_next_granted(client, from);

	for (uint32_t seen = 0; page < pool->tables->end && seen < PAGES_AT_ONCE;
	     seen++, page = arckfs_next_granted(client, page + 1)) {
		if (page >= (uint64_t)buffer.first + buffer.count)
			buffer = arckfs_next_buffer(client, page);
		if (page < buffer.first || pool->tables->owners[page].role == ARCKFS_LOG ||
		    arckfs_is_from_reserve(pool->tables, page)) {
			arckfs_add_free(&pool->batch, page);
		} else {
			grant->kept_from = arckfs_min(grant->kept_from, page);
			grant->kept_to = page + 1;
		}
	}
	arckfs_commit_batch(&pool->batch);
	return page;
}

int arckfs_free_grant(struct space *space, struct client *client)
{
	struct pool *pool = space->pool;
	struct grant *grant = client->grant;

	TRY(arckfs_await_turn(&pool->queues, arckfs_turn_at_grant(client)));
	if (!grant->freed_to) {
		arckfs_hold_buffers(space->pins, client);
		grant->kept_from = pool->tables->end;
		grant->kept_to = 0;
	}
	arckfs_pause_grant(pool->platform, client->number, true);
	grant->freed_to = free_some(pool, client, grant->freed_to);
	arckfs_pause_grant(pool->platform, client->number, false);
	if (grant->freed_to < pool->tables->end)
		return arckfs_yield(&pool->queues);
	grant->freed_to = 0;
	grant->from = grant->kept_from;
	grant->to = grant->kept_to;
	grant->logs = 0;
	return 0;
}

void arckfs_zero_discarded(struct arckfs_waiter *waiter)
{
	struct pool *pool = CONTAINER(waiter, space, zeroing.waiter)->pool;

	if (arckfs_zero_some(pool->tables))
		arckfs_wake(&pool->queues, waiter);
}
