/* Hands out free pages, keeps a reserve, and takes unused pages back. */
#include "controller/core/internal.h"

enum {
	/* A directory page holds at least this many names, each with an inode page. */
	NAMES_PER_PAGE = 12,
	MAX_GRANT_PAGES = 0xffff,
	MAX_LOGS = 2 * ARCKFS_MAX_WORKERS, /* each costs an upcall at the client's death */
};

/* What growth leaves free, so that a full pool can still be overwritten, and deleted from. */
uint32_t arckfs_reserve(const struct arckfs_core *core)
{
	const struct arckfs_tables *tables = core->tables;
	uint32_t largest = arckfs_min(tables->state->largest, tables->end / 4);

	return ARCKFS_RESERVE_PAGES + (largest > tables->end / 128 ? largest : tables->end / 128);
}

/* Granted pages may by now be a directory larger than any that has been seen. */
uint32_t arckfs_room_for(const struct arckfs_core *core, uint32_t purpose, uint32_t collected)
{
	uint32_t free = arckfs_free_pages(core->tables);
	uint32_t granted = core->tables->set_bits[ARCKFS_MAP_GRANTED];
	uint32_t kept = 0;

	if (purpose == ARCKFS_TO_GROW)
		kept = arckfs_reserve(core) +
		       (granted - arckfs_min(granted, collected)) / NAMES_PER_PAGE;
	return free > kept ? free - kept : 0;
}

/*
 * Gets back all that can be had from other clients. The asker keeps what it has: it surrenders that
 * itself, when it can start its call afresh.
 */
int arckfs_make_room(struct arckfs_core *core, const struct asker *asker)
{
	bool waiting = false;

	if (!arckfs_verifier_present(core->platform))
		return ARCKFS_WAIT;
	arckfs_bury_the_dead(core, asker);
	for (uint32_t i = 0; i < core->clients_used; i++) {
		struct client *client = core->clients[i];

		if (client && client != asker->client &&
		    arckfs_surrender(core, client, false, asker))
			waiting = true;
	}
	if (waiting && arckfs_waited_ns(asker) < core->policy.term_ns) {
		core->space_wanted = true;
		return ARCKFS_WAIT;
	}
	arckfs_reap_orphans(core);
	return 0;
}

/* The first page from `from` on that is the client's, or the end of the pool. */
uint32_t arckfs_next_granted(const struct arckfs_core *core, const struct client *client,
			     uint32_t from)
{
	const struct arckfs_tables *tables = core->tables;

	if (from < client->granted_from)
		from = client->granted_from;
	for (; from < client->granted_to; from++) {
		uint64_t word = tables->bitmaps[ARCKFS_MAP_GRANTED][from / 64] >> from % 64;

		if (!word)
			from |= 63;
		else if (word & 1 && (arckfs_owns(tables, client->number, ARCKFS_GRANTED, from) ||
				      arckfs_owns(tables, client->number, ARCKFS_LOG, from)))
			return from;
	}
	return tables->end;
}

/* Adds to the core's records, committing them when they are many. Returns their new end. */
struct arckfs_journal_record *arckfs_add_free(struct arckfs_core *core,
					      struct arckfs_journal_record *end, uint32_t page)
{
	if (end != core->records && end[-1].page + end[-1].count == page &&
	    end[-1].count < MAX_GRANT_PAGES) {
		end[-1].count++;
		return end;
	}
	if (end == core->records + BATCH) {
		arckfs_commit_records(core, end);
		end = core->records;
	}
	*end = (struct arckfs_journal_record){ARCKFS_DO_FREE, 0, 1, page, 0};
	return end + 1;
}

/* The client has no write lease left, so no file uses these pages. Its buffers stay. */
void arckfs_free_grant(struct arckfs_core *core, struct client *client)
{
	struct arckfs_journal_record *end = core->records;
	struct arckfs_extent buffer = {0, 0};
	uint32_t kept_from = core->tables->end;
	uint32_t kept_to = 0;

	arckfs_hold_buffers(core, client);
	arckfs_pause_grant(core->platform, client->number, true);
	for (uint32_t page = arckfs_next_granted(core, client, 0); page < core->tables->end;
	     page = arckfs_next_granted(core, client, page + 1)) {
		if (page >= (uint64_t)buffer.first + buffer.count)
			buffer = arckfs_next_buffer(client, page);
		if (page < buffer.first || core->tables->owners[page].role == ARCKFS_LOG ||
		    arckfs_is_from_reserve(core->tables, page)) {
			end = arckfs_add_free(core, end, page);
		} else {
			kept_from = arckfs_min(kept_from, page);
			kept_to = page + 1;
		}
	}
	arckfs_commit_records(core, end);
	arckfs_pause_grant(core->platform, client->number, false);
	client->granted_from = kept_from;
	client->granted_to = kept_to;
	client->logs = 0;
}

/* Adds to the reply, and returns the record that grants the pages. */
struct arckfs_journal_record arckfs_add_grant(struct client *client, uint8_t role,
					      struct arckfs_extent pages,
					      struct arckfs_grant_reply *reply)
{
	reply->extents[reply->count++] = pages;
	client->granted_from = arckfs_min(client->granted_from, pages.first);
	if (client->granted_to < pages.first + pages.count)
		client->granted_to = pages.first + pages.count;
	return (struct arckfs_journal_record){ARCKFS_DO_OWN, role, pages.count, pages.first,
					      (uint64_t)reply->from_reserve << 32 | client->number};
}

static void take_pages(struct arckfs_core *core, struct client *client, uint32_t pages,
		       uint8_t role, struct arckfs_grant_reply *reply)
{
	struct arckfs_journal_record *end = core->records;

	while (pages && reply->count < ARCKFS_MAX_EXTENTS) {
		const struct arckfs_extent extent = arckfs_find_free(core->tables, pages);

		*end++ = arckfs_add_grant(client, role, extent, reply);
		pages -= extent.count;
	}
	arckfs_commit_records(core, end);
}

int arckfs_serve_grant(struct arckfs_core *core, const struct asker *asker,
		       const struct arckfs_grant_request *request, struct arckfs_grant_reply *reply)
{
	const bool log = request->purpose == ARCKFS_TO_LOG;
	const bool striped = request->placement == ARCKFS_STRIPED;
	const uint8_t role = log ? ARCKFS_LOG : ARCKFS_GRANTED;
	uint32_t pages;

	if (request->purpose > ARCKFS_TO_LOG || !request->need || (log && request->need != 1) ||
	    (striped && request->purpose != ARCKFS_TO_GROW))
		return -EINVAL;
	if (request->need > core->tables->end || (log && asker->client->logs >= MAX_LOGS))
		return -ENOSPC;
	if (arckfs_room_for(core, request->purpose, request->collected) < request->need) {
		/* Its asker can make do with any pages, and will ask for those. */
		if (striped)
			return -ENOSPC;
		if (arckfs_make_room(core, asker))
			return ARCKFS_WAIT;
		if (arckfs_room_for(core, request->purpose, request->collected) < request->need)
			return -ENOSPC;
	}
	/* More than is needed only while there is plenty. */
	pages = log ? 0
		    : arckfs_min(request->want,
				 arckfs_room_for(core, ARCKFS_TO_GROW, request->collected) / 8);
	if (pages < request->need)
		pages = request->need;
	pages = arckfs_min(pages, MAX_GRANT_PAGES);
	if (!arckfs_has_free(core->tables, pages))
		return -ENOSPC;

	asker->client->logs += log;
	reply->token = arckfs_lease_word(asker->client->grant_serial, ARCKFS_GRANT_SLOT, 0);
	reply->from_reserve =
		!log && arckfs_room_for(core, ARCKFS_TO_GROW, request->collected) < request->need;
	if (striped)
		arckfs_take_stripes(core, asker->client, pages, reply);
	else if (request->placement >= ARCKFS_ON_NODE)
		arckfs_take_on_node(core, asker->client, request->placement - ARCKFS_ON_NODE, pages,
				    role, reply);
	if (!striped && !reply->count)
		take_pages(core, asker->client, pages, role, reply);
	arckfs_reach_grants(core, asker->client);
	return 0;
}
