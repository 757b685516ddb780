/*
 * How a client gives up all that it holds: because it asks to, because another needs the room, or
 * because it has fallen. Each step can be repeated, by a request or by the client's chore.
 */
#include "controller/core/clients/clients.h"

/* At a time. An honest client has none. */
#define MAX_FAILED_ADOPTIONS 16
#define PAGES_AT_A_LOOK 16384

/* Adds to the job the records of the leases under which the client could write; or only counts. */
static uint32_t list_records(const struct leases *leases, const struct client *client,
			     uint32_t *records)
{
	uint32_t count = 0;

	for (uint32_t slot = 0; slot < client->holdings->slots_used; slot++) {
		const struct lease *lease = arckfs_lease_at(client, slot);

		if (!lease || lease->mode != ARCKFS_WRITE || lease->starting ||
		    lease->holder != ARCKFS_ONE_CLIENT)
			continue;
		if (records)
			records[count] = lease->record;
		count++;
	}
	for (const struct set *set = NULL; (set = arckfs_next_group_set(leases, client, set));) {
		if (set->starting)
			continue;
		if (records)
			records[count] = set->leader->record;
		count++;
	}
	return count;
}

/*
 * Finishes the changes that a fallen client had committed to. None of its sets can settle before
 * that, so once no job has the turn at its grant, its lease records stay as they are.
 */
static ARCKFS_RESULT replay_logs(struct clients *clients, struct client *client)
{
	struct pool *pool = clients->pool;
	struct arckfs_upcall upcall = {0};
	uint32_t page = client->grant->logs ? client->replayed_to : pool->tables->end;
	struct arckfs_job *job;

	if (client->jobs)
		return arckfs_wait_for(client, ARCKFS_WAIT_VERDICT);
	if (page < pool->tables->end)
		TRY(arckfs_await_turn(&pool->queues, arckfs_turn_at_grant(client)));
	for (uint32_t seen = 0;
	     seen < PAGES_AT_A_LOOK && upcall.replay.count < ARCKFS_MAX_REPLAYED &&
	     (page = arckfs_next_granted(client, page)) < pool->tables->end;
	     seen++, page++)
		if (pool->tables->owners[page].role == ARCKFS_LOG)
			upcall.replay.logs[upcall.replay.count++] = page;
	client->replayed_to = page;
	if (!upcall.replay.count && page < pool->tables->end)
		return arckfs_yield(&pool->queues);
	if (!upcall.replay.count) {
		client->replayed = true;
		arckfs_wake_waiters_for(client);
		return 0;
	}
	job = arckfs_new_job(pool, ARCKFS_UP_REPLAY, list_records(clients->leases, client, NULL), 1,
			     NULL);
	job->upcall.replay = upcall.replay;
	job->upcall.replay.client_lives = client->control != NULL;
	job->upcall.number_count = list_records(clients->leases, client, job->numbers);
	arckfs_read_grant(job, client);
	arckfs_post(job);
	return arckfs_wait_for(client, ARCKFS_WAIT_VERDICT);
}

static void finish_adoption(struct arckfs_job *job, int result)
{
	job->pool->clients[job->upcall.client]->grant->failed_adoptions += !job->committed;
}

/* Has the verifier adopt the client's new files that are open and have no name. */
static ARCKFS_RESULT adopt_open_files(struct pool *pool, struct client *client)
{
	struct grant *grant = client->grant;
	struct arckfs_opened open;

	while (!client->jobs && grant->to && grant->failed_adoptions < MAX_FAILED_ADOPTIONS &&
	       arckfs_read_open(client, grant->opens_seen, &open)) {
		struct arckfs_job *job;

		grant->opens_seen++;
		if (!arckfs_owns(pool->tables, client->number, ARCKFS_GRANTED, open.inode))
			continue;
		job = arckfs_new_job(pool, ARCKFS_UP_ADOPT, 0, 1, finish_adoption);
		job->upcall.file = open;
		arckfs_act_for(job, client);
		arckfs_read_grant(job, client);
		arckfs_post(job);
	}
	return client->jobs ? arckfs_wait_for(client, ARCKFS_WAIT_VERDICT) : 0;
}

/* The client's pages may be in the files that its trust group holds. */
static ARCKFS_RESULT settle_group_sets(struct clients *clients, const struct client *member,
				       struct request *request)
{
	struct set *first = arckfs_next_group_set(clients->leases, member, NULL);

	for (struct set *set = first; set;
	     set = arckfs_next_group_set(clients->leases, member, set))
		arckfs_start_recall(set);
	return first ? arckfs_recall(clients, first->leader, request) : 0;
}

/*
 * Settles every set that the client may write under, and frees its grant. No thread of the client
 * is making a change, and none can start one.
 */
static ARCKFS_RESULT give_up(struct clients *clients, struct client *client,
			     struct request *request)
{
	if (arckfs_has_sets(client) || client->grant->to)
		TRY(arckfs_need_time(clients->pool));
	for_each_in(set, &client->holdings->sets[SET_HELD], set, of_client) {
		set->handoff |= client->surrendering == NULL;
		arckfs_start_recall(set);
	}
	TRY(settle_group_sets(clients, client, request));
	TRY(arckfs_finish_recalls(clients, client, request));
	TRY(adopt_open_files(clients->pool, client));
	return arckfs_free_grant(clients->space, client);
}

/* Takes back all of a standing client's recalled grant, and gives it a new one. */
static ARCKFS_RESULT renew(struct clients *clients, struct client *client, bool forget,
			   struct request *request)
{
	/* As for a set: either a thread sees the recall, or the next line sees the thread. */
	arckfs_full_fence();
	if (arckfs_announced(client, NULL))
		return arckfs_await_change(clients, client, NULL, request);
	TRY(give_up(clients, client, request));
	if (client->surrendering && (!request || request->pending != client->surrendering)) {
		arckfs_wake(&clients->pool->queues, &client->surrendering->standing.waiter);
		/* One of its threads may get in that request's way first, and then says nothing. */
		arckfs_back_off(&clients->pool->queues, client->grant->recalled_ns);
		return arckfs_wait_for(client, ARCKFS_WAIT_TURN);
	}
	for (uint32_t slot = 0; forget && slot < client->holdings->slots_used; slot++)
		if (arckfs_lease_at(client, slot))
			arckfs_drop_lease(clients->leases, arckfs_lease_at(client, slot));
	client->surrendering = NULL;
	client->evicted = false;
	arckfs_reach_grants(client);
	client->grant->renewed_ns = arckfs_now_ns();
	client->grant->serial = arckfs_next_serial(client);
	STORE_ONCE(client->control->leases[ARCKFS_GRANT_SLOT],
		   arckfs_lease_word(client->grant->serial, 0, ARCKFS_WRITE));
	arckfs_wake_waiters_for(client);
	return 0;
}

/* Its chore winds a fallen client up. A request can only evict the members who are in its way. */
static ARCKFS_RESULT await_renewal_of(struct clients *clients, struct client *client, bool forget,
				      struct request *request)
{
	if (!client->fallen)
		return client->grant->serial ? 0 : renew(clients, client, forget, request);
	arckfs_retry_later(settle_group_sets(clients, client, request));
	return arckfs_wait_for(client, ARCKFS_WAIT_VERDICT);
}

int arckfs_await_renewal(struct clients *clients, struct request *request)
{
	return await_renewal_of(clients, request->client, false, request);
}

/* Recalls the client's grant, unless that has been done or there is nothing to give up. */
static ARCKFS_RESULT start_surrender(struct clients *clients, struct client *client, bool forget,
				     const struct request *request)
{
	if (!client->grant->serial || !(forget || arckfs_has_sets(client) || client->grant->to))
		return 0;
	if (arckfs_has_sets(client))
		TRY(arckfs_need_verifier(clients->pool));
	TRY(arckfs_await_priority(client, NULL, request));
	arckfs_recall_grant(client);
	return 0;
}

/* Nobody else renews the grant, or the client's other threads could take more before this is done.
 */
int arckfs_surrender(struct clients *clients, struct request *request, bool forget)
{
	struct client *client = request->client;

	if (client->surrendering && client->surrendering != request->pending)
		return arckfs_wait_for(client, ARCKFS_WAIT_TURN);
	if (forget && client->holdings->slots_used > SPARSE_CHUNK)
		TRY(arckfs_need_time(clients->pool));
	TRY(start_surrender(clients, client, forget, request));
	if (!client->grant->serial)
		client->surrendering = request->pending;
	return await_renewal_of(clients, client, forget, request);
}

/* Done once the client has given up its grant since the rival began to make room. */
static ARCKFS_RESULT take_back_from(struct clients *clients, struct client *client,
				    struct request *rival)
{
	if (!client->fallen && (!client->record->serial || client->evicted ||
				client->grant->renewed_ns >= rival->standing->recalled_ns))
		return 0;
	TRY(start_surrender(clients, client, false, rival));
	return await_renewal_of(clients, client, false, rival);
}

/*
 * After a whole term it makes do without what stuck clients have. It does wait for the verifier,
 * which may have just been given a great deal to do.
 */
static ARCKFS_RESULT gather_room(struct clients *clients, struct request *request)
{
	struct arckfs_standing *standing = request->standing;
	struct pool *pool = clients->pool;
	bool for_verdict = false;
	bool for_holder = false;

	TRY(arckfs_need_time(pool));
	if (!standing->recalled_ns) {
		arckfs_notice_deaths(pool->platform);
		standing->recalled_ns = arckfs_now_ns();
	}
	for_each_client(client, pool) {
		const int result =
			client != request->client ? take_back_from(clients, client, request) : 0;

		for_holder |= result == ARCKFS_WAIT_HOLDER;
		for_verdict |= result && result != ARCKFS_WAIT_HOLDER &&
			       (!client->fallen || !client->replayed ||
				!arckfs_next_group_set(clients->leases, client, NULL));
		for_holder |= result && client->fallen;
	}
	if (for_verdict || (for_holder && arckfs_may_wait(request, pool->policy.term_ns)))
		return for_verdict ? ARCKFS_WAIT_VERDICT : ARCKFS_WAIT_HOLDER;
	TRY(arckfs_free_unneeded(clients, request));
	/* If it must wait for something else after this, others may take the room again. */
	standing->recalled_ns = standing->sweeps = 0;
	return 0;
}

/* It has the turn at the space only while it waits here, where no wait is without end. */
int arckfs_make_room(struct clients *clients, struct request *request)
{
	int result;

	TRY(arckfs_need_verifier(clients->pool));
	request->standing->wants_space = true;
	result = gather_room(clients, request);
	return result ? arckfs_wait_in(&clients->pool->queues, arckfs_queue(ARCKFS_SPACE_TURN, 0),
				       result)
		      : 0;
}

/* Its record in the pool, which makes recovery do all this again, goes last. */
static void reap(struct clients *clients, struct client *client)
{
	static const struct arckfs_client_record unused;
	struct pool *pool = clients->pool;
	const uint32_t number = client->number;

	if (client->record->serial) {
		arckfs_add_store(&pool->batch, client->record, &unused, sizeof(unused));
		arckfs_commit_batch(&pool->batch);
	}
	arckfs_find_stores(clients->pins);
	arckfs_start_sweeper(clients);
	arckfs_set_group(pool->platform, number, 0);
	arckfs_wake_waiters_for(client);
	arckfs_release_client(client);
	arckfs_client_reaped(pool->platform, number);
}

int arckfs_do_chore(struct clients *clients, struct client *client)
{
	if (client->fallen) {
		if (!client->replayed)
			TRY(replay_logs(clients, client));
		TRY(give_up(clients, client, NULL));
		if (!client->control) {
			reap(clients, client);
			return 0;
		}
		client->fallen = client->replayed = false;
		arckfs_wake_waiters_for(client);
	}
	if (client->grant->serial || !client->record->serial)
		return arckfs_finish_recalls(clients, client, NULL);
	/* Its sets that are quiet need not wait for a thread that is stuck in another. */
	arckfs_retry_later(arckfs_finish_recalls(clients, client, NULL));
	return client->fallen ? ARCKFS_WAIT_VERDICT : renew(clients, client, false, NULL);
}
