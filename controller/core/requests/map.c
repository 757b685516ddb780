/*
 * Decides requests about mapped files. A mapping pins all of a file's data pages where they are, so
 * every process that maps, reads or writes it meets the same bytes.
 */
#include "controller/core/requests/requests.h"

/* Whether a new pin would put a shared mapping and a copy on one file, and either may change. */
static bool clashes(struct pins *pins, uint32_t inode, bool copy, bool writable)
{
	const uint32_t kinds =
		(copy ? PINS_SHARED_MAPPINGS : PINS_COPIES) & (writable ? ~0 : PINS_WRITABLE);

	return arckfs_next_pin(pins, &(struct pin_walk){.inode = inode, .kinds = kinds});
}

/* Ends the copies and leases that a new copy conflicts with. The asker keeps a lease of its own. */
static ARCKFS_RESULT clear_for_copy(struct clients *clients, struct request *request,
				    uint32_t inode, bool writable)
{
	const struct lease *own = arckfs_lease_of(clients->leases, request->client, inode);

	TRY(arckfs_recall_copies(clients->pins, request, inode, writable));
	return arckfs_clear_file(clients, inode,
				 own && own->holder == ARCKFS_ONE_CLIENT ? own : NULL, writable,
				 request);
}

static void pin_if_asked(struct pins *pins, struct client *client,
			 const struct arckfs_map_request *asked)
{
	if (asked->pin != ARCKFS_MAX_PINS)
		arckfs_hold_file(pins, client, asked->pin, asked->kind, asked->file.inode);
}

/* A request that is not concluded here is offered again. */
static void finish_arranging(struct arckfs_job *job, int result)
{
	const struct arckfs_map_order *order = &job->upcall.map;
	struct arckfs_pending *asker = job->asker;
	struct pool *pool = job->pool;

	if (asker && result == -ENOSPC) {
		asker->standing.refusal = result;
		return;
	}
	/* A verifier may die part of the way through. */
	if (asker && !result && order->snapshots.count &&
	    arckfs_snapshots_of(job->part, order->inode).count) {
		if (arckfs_now_ns() - asker->origin.arrived_ns < pool->policy.term_ns)
			return;
		result = -EIO;
	}
	if (!arckfs_take_up_asker(job))
		return;
	if (!result)
		pin_if_asked(job->part, pool->clients[asker->origin.client], &asker->request.map);
	arckfs_conclude(pool, asker, result);
}

/* Ends every lease on the file, and has the verifier lay out the pages that are to be mapped. */
static ARCKFS_RESULT arrange(struct clients *clients, struct request *request, uint32_t inode,
			     bool writable)
{
	struct pool *pool = clients->pool;
	const struct arckfs_inode_record *record = &pool->tables->inodes[inode];
	struct arckfs_map_order order = {
		.kind = ARCKFS_ARRANGE,
		.inode = inode,
		.mode = record->mode,
		.pages = request->message->map.pages,
		.writable = writable,
		.fill_holes = request->message->map.fill_holes,
	};

	/* The client tries again, when it has given up its own unused pages too. */
	if (request->standing->refusal) {
		TRY(arckfs_make_room(clients, request));
		return request->standing->refusal;
	}
	TRY(arckfs_need_verifier(pool));
	TRY(arckfs_need_time(pool));
	TRY(arckfs_clear_file(clients, inode, NULL, true, request));
	if (writable)
		order.mode = arckfs_mode_after_write(&request->client->identity.credentials,
						     record->mode, record->gid);
	order.room = arckfs_room_for(pool->tables, ARCKFS_TO_GROW);
	order.may_move = !arckfs_is_mapped(clients->pins, inode);
	order.is_mapped_writable = arckfs_is_mapped_writable(clients->pins, inode, NULL);
	arckfs_find_stores(clients->pins);
	if (order.may_move)
		order.snapshots = arckfs_snapshots_of(clients->pins, inode);
	return arckfs_post_for(request, arckfs_new_order(clients->pins, &order, finish_arranging));
}

int arckfs_serve_map(struct clients *clients, struct request *request)
{
	const struct arckfs_map_request *asked = &request->message->map;
	struct arckfs_handle file = asked->file;
	const struct arckfs_inode_record *record;
	bool copy, writable;
	uint32_t access;

	if (asked->kind < ARCKFS_PIN_VIEW || asked->kind > ARCKFS_PIN_WRITABLE_COPY ||
	    asked->pin > ARCKFS_MAX_PINS || asked->pages.count > ARCKFS_MAX_MAP_PAGES)
		return -EINVAL;
	copy = 1 << asked->kind & PINS_COPIES;
	writable = 1 << asked->kind & PINS_WRITABLE;
	TRY(arckfs_resolve(clients, request, &file));
	record = &clients->pool->tables->inodes[file.inode];
	access = arckfs_allowed_to(request->client, record) | file.access;
	if (!arckfs_is_regular(record->mode))
		return -ENODEV;
	if (!arckfs_may_see(request->client, record, access) ||
	    (writable && !(access & ARCKFS_MAY_WRITE)))
		return -EACCES;
	if (asked->kind != ARCKFS_PIN_VIEW && clashes(clients->pins, file.inode, copy, writable))
		return arckfs_awaits_close(request) ? ARCKFS_WAIT_HOLDER : -EBUSY;
	if (!copy)
		return arrange(clients, request, file.inode, writable);
	TRY(clear_for_copy(clients, request, file.inode, writable));
	pin_if_asked(clients->pins, request->client, asked);
	return 0;
}

/* Lets a process which has seen another end find the times that the other's stores have moved. */
static ARCKFS_RESULT notice_dead_mappers(struct clients *clients, uint32_t inode)
{
	const struct pin_walk start = {.inode = inode, .kinds = PINS_MAPPINGS & PINS_WRITABLE};

	for (struct pin_walk pin = start; arckfs_next_pin(clients->pins, &pin);) {
		if (pin.client == clients->pool->asker || arckfs_is_alive(pin.client))
			continue;
		TRY(arckfs_need_time(clients->pool));
		arckfs_note_death(clients, pin.client);
		pin = start;
	}
	return 0;
}

/* A member of a trust group may have died in a write, which must not come later. */
static ARCKFS_RESULT await_dead_members(struct clients *clients, const struct lease *own)
{
	if (!own || own->holder != ARCKFS_TRUST_GROUP)
		return 0;
	for (const struct lease *seat = own->set->leader; seat; seat = seat->next_in_set) {
		struct client *member = seat->client;

		if (seat->mode == ARCKFS_READ || member == own->client || member->replayed ||
		    (!member->fallen && arckfs_is_alive(member)))
			continue;
		TRY(arckfs_need_time(clients->pool));
		arckfs_check_alive(clients, member);
		return arckfs_wait_for(member, ARCKFS_WAIT_VERDICT);
	}
	return 0;
}

/* Has the files looked at whose stores are expected, and notes which jobs the request waits for. */
static void post_searches(struct clients *clients, struct request *request)
{
	arckfs_find_stores(clients->pins);
	request->standing->expected_stores = true;
	request->standing->freeing_mark = clients->pool->jobs_made;
}

/* Has every file that is mapped for writing looked at, and its stores made durable. */
static ARCKFS_RESULT sync_pool(struct clients *clients, struct request *request)
{
	const struct arckfs_map_order order = {.kind = ARCKFS_WRITE_BACK};
	struct pins *pins = clients->pins;

	TRY(arckfs_need_verifier(clients->pool));
	TRY(arckfs_await_the_dead(clients, request));
	if (!request->standing->expected_stores) {
		TRY(arckfs_need_time(clients->pool));
		for_each_in(list, &pins->holders, pin_list, among_holders) {
			arckfs_may_block(clients->pool->platform);
			for (uint32_t i = 0; i < list->used; i++)
				if (arckfs_pin_kind_of(list->held[i]) ==
				    ARCKFS_PIN_WRITABLE_MAPPING)
					arckfs_expect_stores(
						pins, arckfs_pin_extent(list->held[i]).first);
			arckfs_find_stores(pins);
		}
		post_searches(clients, request);
	}
	TRY(arckfs_await_freeing(request, 0));
	return arckfs_post_for(request, arckfs_new_order(pins, &order, arckfs_pass_result_on));
}

int arckfs_serve_sync(struct clients *clients, struct request *request)
{
	const uint32_t scope = request->message->sync.scope;
	struct arckfs_handle file = request->message->sync.file;
	struct lease *own;

	if (scope >= ARCKFS_SYNC_POOL)
		return scope == ARCKFS_SYNC_POOL ? sync_pool(clients, request) : -EINVAL;
	TRY(arckfs_resolve(clients, request, &file));
	if (!request->standing->expected_stores) {
		TRY(notice_dead_mappers(clients, file.inode));
		if (scope == ARCKFS_SYNC_FILE) {
			TRY(await_dead_members(
				clients,
				arckfs_lease_of(clients->leases, request->client, file.inode)));
			if (arckfs_is_mapped_writable(clients->pins, file.inode, NULL))
				arckfs_expect_stores(clients->pins, file.inode);
		}
		post_searches(clients, request);
	}
	TRY(arckfs_await_freeing(request, file.inode));
	/* Once nobody else has the file mapped writable, the asker need not ask at each stat(). */
	own = arckfs_lease_of(clients->leases, request->client, file.inode);
	if (arckfs_is_live(own) && own->policy == ARCKFS_EXPOSED) {
		own->policy = arckfs_mapped_policy(clients->leases, own);
		arckfs_publish(own);
	}
	return 0;
}

int arckfs_serve_cut(struct clients *clients, struct request *request)
{
	const struct arckfs_cut_request *asked = &request->message->cut;
	const struct lease *lease = arckfs_lease_by_token(request->client, asked->token);
	struct arckfs_cut cut = {.first = asked->first, .end = asked->end, .kind = asked->kind};

	if (cut.first >= cut.end || cut.kind > ARCKFS_CUT_CANCEL)
		return -EINVAL;
	if (!lease || lease->mode != ARCKFS_WRITE || lease->policy < ARCKFS_IN_PLACE)
		return -EAGAIN;
	cut.inode = lease->inode;
	cut.generation = clients->pool->tables->inodes[lease->inode].generation;
	cut.uid = arckfs_uid_of(request->client);
	arckfs_note_cut(clients->pins, &cut);
	return 0;
}
