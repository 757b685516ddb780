/* How a client loses all that it holds: it surrenders, it is evicted, or it dies and is reaped. */
#include "controller/core/clients/clients.h"

/* At a time. An honest client has none. */
#define MAX_FAILED_ADOPTIONS 16

/* Has the verifier adopt the client's new files that are open and have no name. */
static ARCKFS_RESULT adopt_open_files(const struct pool *pool, const struct client *client)
{
	struct arckfs_opened open;
	uint32_t failures = 0;

	for (uint32_t i = 0; failures < MAX_FAILED_ADOPTIONS && arckfs_read_open(client, i, &open);
	     i++) {
		if (arckfs_owns(pool->tables, client->number, ARCKFS_GRANTED, open.inode)) {
			struct arckfs_upcall upcall = {
				.kind = ARCKFS_UP_ADOPT, .client = client->number, .file = open};

			if (arckfs_ask_verifier(pool->platform, &upcall,
						&client->identity.credentials, NULL))
				return ARCKFS_WAIT_VERIFIER;
			failures += !arckfs_inode(pool->tables, open.inode);
		}
	}
	return 0;
}

/*
 * Settles every set that the client may write under, and frees its grant. No thread of the client
 * is making a change, and none can start one. With `readers_too` its read leases end as well.
 * `handoff` is as for arckfs_settle(). If it must wait, a later call goes on from there.
 */
static ARCKFS_RESULT give_up(struct clients *clients, struct client *client, bool readers_too,
			     bool handoff)
{
	const struct holdings *held = client->holdings;
	struct set *set;

	for (uint32_t slot = 0; (readers_too || held->sets) && slot < held->slots_used; slot++) {
		struct lease *lease = arckfs_lease_at(client, slot);

		set = arckfs_changing_set(lease);
		if (set && lease->holder == ARCKFS_ONE_CLIENT) {
			arckfs_start_recall(set);
			TRY(arckfs_settle(clients->leases, set, handoff));
		} else if (lease && !set && readers_too) {
			arckfs_drop_lease(clients->leases, lease);
		}
	}
	/* The client's pages may be in the files that its trust group holds. */
	for (uint32_t at = 0; (set = arckfs_next_group_set(clients->leases, client, &at));) {
		arckfs_start_recall(set);
		if (arckfs_in_the_way(clients->leases, set))
			return ARCKFS_WAIT_HOLDER;
		TRY(arckfs_settle(clients->leases, set, handoff));
	}
	TRY(adopt_open_files(clients->pool, client));
	arckfs_free_grant(clients->space, client);
	return 0;
}

static void recall_group_sets(const struct leases *leases, const struct client *member)
{
	struct set *set;

	for (uint32_t at = 0; (set = arckfs_next_group_set(leases, member, &at));)
		arckfs_start_recall(set);
}

/*
 * Finishes the changes that a fallen client had committed to, and settles. Each step can be
 * repeated.
 */
static ARCKFS_RESULT wind_up(struct clients *clients, struct client *client)
{
	const struct pool *pool = clients->pool;

	client->fallen = true;
	arckfs_cut_off(pool->platform, client->number);
	/* A member that then gets one of its locks finds the lease gone, and changes nothing. */
	recall_group_sets(clients->leases, client);
	arckfs_free_group_locks(client);
	for (uint32_t page = arckfs_next_granted(client, 0); page < pool->tables->end;
	     page = arckfs_next_granted(client, page + 1)) {
		if (pool->tables->owners[page].role == ARCKFS_LOG) {
			struct arckfs_upcall upcall = {
				.kind = ARCKFS_UP_REPLAY, .client = client->number, .log = page};

			if (arckfs_ask_verifier(pool->platform, &upcall, NULL, NULL))
				return ARCKFS_WAIT_VERIFIER;
		}
	}
	client->replayed = true;
	return give_up(clients, client, true, true);
}

/*
 * Treats a client that is stuck under this set, or under any, as if it had died, but for its open
 * files. It is told before it loses a page.
 */
static void evict(struct clients *clients, struct client *client, const struct set *set)
{
	/* One that has fallen was evicted before, and is only being wound up. */
	if (!client->fallen)
		arckfs_note_eviction(clients->pool->platform, client->number,
				     set ? set->leader->inode : arckfs_announced_file(client));
	client->evicted = true;
	STORE_ONCE(client->control->evicted, LOAD_ONCE(client->control->last_serial));
	arckfs_recall_grant(client);
	for (uint32_t slot = 0; slot < client->holdings->slots_used; slot++) {
		struct lease *lease = arckfs_lease_at(client, slot);

		if (arckfs_changing_set(lease))
			arckfs_start_recall(lease->set);
		else if (lease)
			arckfs_drop_lease(clients->leases, lease);
	}
	if (!wind_up(clients, client))
		client->fallen = client->replayed = false;
}

/*
 * Winds up a dead client and releases it; or leaves it fallen, if that must wait. Its record in the
 * pool, which makes recovery do this again, goes last.
 */
static void reap(struct clients *clients, struct client *client)
{
	static const struct arckfs_client_record unused;
	struct pool *pool = clients->pool;
	const struct holdings *held = client->holdings;
	const uint32_t number = client->number;

	/* These read the control area, which is still there the first time. */
	arckfs_end_delegations(clients->locks, client, 0);
	arckfs_unlock_after_exec(clients->locks, client);
	for (uint32_t slot = 0; held->sets && slot < held->slots_used; slot++)
		if (arckfs_changing_set(arckfs_lease_at(client, slot)))
			arckfs_take_stamp(arckfs_lease_at(client, slot));
	client->control = NULL;
	if (wind_up(clients, client))
		return;
	arckfs_add_store(&pool->batch, client->record, &unused, sizeof(unused));
	arckfs_commit_batch(&pool->batch);
	arckfs_refresh_pins(clients->pins, client);
	arckfs_find_stores(clients->pins);
	arckfs_set_group(pool->platform, number, 0);
	arckfs_release_client(client);
	arckfs_client_reaped(pool->platform, number);
}

void arckfs_reap_the_dead(struct clients *clients, const struct request *request)
{
	for_each_client(client, clients->pool)
		if (!(request && request->client == client) && !arckfs_is_alive(client))
			reap(clients, client);
	/* A member of a trust group may have had to wait for a later one to be replayed. */
	for_each_client(client, clients->pool)
		if (!client->control && client->replayed)
			reap(clients, client);
}

/*
 * Whether the client has had long enough to get out of the way of a recall, of a set or its grant.
 */
static bool is_overdue(const struct client *client, const struct set *set,
		       const struct request *rival)
{
	const uint64_t term_ns = client->pool->policy.term_ns;
	uint64_t since_ns = set ? set->since_ns : client->grant->recalled_ns;

	if (since_ns < client->holdings->excused_ns)
		since_ns = client->holdings->excused_ns;
	return client->pool->policy.enforcing && arckfs_waited_ns(rival) >= term_ns &&
	       arckfs_now_ns() - since_ns >= term_ns - term_ns / 4;
}

int arckfs_await(struct clients *clients, struct client *client, const struct set *set,
		 struct request *request)
{
	if (set)
		client = arckfs_in_the_way(clients->leases, set);
	if (!client || (!set && !arckfs_announced(client, NULL)))
		return 0;
	if (!(request && request->client == client) && !arckfs_is_alive(client))
		reap(clients, client);
	else if (client->fallen ||
		 (arckfs_is_rival(request, client) && is_overdue(client, set, request)))
		evict(clients, client, set);
	else if (arckfs_is_rival(request, client))
		request->holder = 1 + client->number;
	return ARCKFS_WAIT_HOLDER;
}

/* Recalls the trust group's sets under which the member may write, and awaits the other members. */
static ARCKFS_RESULT await_group(struct clients *clients, struct client *member,
				 struct request *request)
{
	const struct set *set;

	recall_group_sets(clients->leases, member);
	for (uint32_t at = 0; (set = arckfs_next_group_set(clients->leases, member, &at));)
		TRY(arckfs_await(clients, NULL, set, request));
	return 0;
}

int arckfs_surrender(struct clients *clients, struct client *client, bool forget,
		     struct request *request)
{
	const bool rival = arckfs_is_rival(request, client);

	if (client->fallen) {
		TRY(await_group(clients, client, request));
		return arckfs_await(clients, client, NULL, request);
	}
	if (client->evicted && rival)
		return 0;
	if (client->grant->serial) {
		if (!forget && !client->holdings->sets && !client->grant->to)
			return 0;
		if (client->holdings->sets && !arckfs_verifier_present(clients->pool->platform))
			return ARCKFS_WAIT_VERIFIER;
		if (arckfs_has_priority(client, true, request))
			return ARCKFS_WAIT_HOLDER;
		arckfs_recall_grant(client);
	}
	/* As for a set: either a thread sees the recall, or the next line sees the thread. */
	arckfs_full_fence();
	TRY(arckfs_await(clients, client, NULL, request));
	TRY(await_group(clients, client, request));
	TRY(give_up(clients, client, forget, rival));
	client->evicted = false;
	if (client->record->group)
		arckfs_reach_grants(client);
	client->grant->serial = arckfs_next_serial(client);
	STORE_ONCE(client->control->leases[ARCKFS_GRANT_SLOT],
		   arckfs_lease_word(client->grant->serial, 0, ARCKFS_WRITE));
	return 0;
}
