/* How a client falls: it dies, or it is evicted for being stuck in a rival's way. */
#include "controller/core/clients/clients.h"

void arckfs_fall(struct clients *clients, struct client *client)
{
	struct set *set = NULL;

	client->fallen = true;
	client->replayed = false;
	client->replayed_to = 0;
	arckfs_recall_grant(client);
	for (uint32_t slot = 0; slot < client->holdings->slots_used; slot++) {
		struct lease *lease = arckfs_lease_at(client, slot);

		if (arckfs_changing_set(lease)) {
			lease->set->handoff = true;
			arckfs_start_recall(lease->set);
		} else if (lease) {
			arckfs_drop_lease(clients->leases, lease);
		}
	}
	arckfs_cut_off(clients->pool->platform, client->number);
	if (client->control)
		arckfs_examine(clients->leases, client);
	/* A member that then gets one of its locks finds the lease gone, and changes nothing. */
	while ((set = arckfs_next_group_set(clients->leases, client, set)))
		arckfs_start_recall(set);
	arckfs_free_group_locks(client);
	arckfs_wake_waiters_for(client);
}

void arckfs_note_death(struct clients *clients, struct client *client)
{
	struct pool *pool = clients->pool;

	client->dying = client == pool->asker;
	if (!client->control || client->dying)
		return;
	arckfs_fail_requests(client, -ESRCH);
	/* These read the control area. */
	arckfs_end_delegations(clients->locks, client, 0);
	arckfs_unlock_after_exec(clients->locks, client);
	for (uint32_t slot = 0; arckfs_has_sets(client) && slot < client->holdings->slots_used;
	     slot++)
		if (arckfs_changing_set(arckfs_lease_at(client, slot)))
			arckfs_take_stamp(arckfs_lease_at(client, slot));
	client->control = NULL;
	client->died_ns = arckfs_now_ns();
	pool->living--;
	arckfs_append(&pool->dead, &client->among_dead);
	arckfs_check_listings(clients->locks, client);
	arckfs_refresh_pins(clients->pins, client);
	arckfs_fall(clients, client);
}

bool arckfs_check_alive(struct clients *clients, struct client *client)
{
	if (client != clients->pool->asker && !arckfs_is_alive(client))
		arckfs_note_death(clients, client);
	return client->control;
}

bool arckfs_confirm_share(struct clients *clients, struct share *share)
{
	struct client *holder;

	while ((holder = arckfs_holder_of_share(share)))
		if (arckfs_check_alive(clients, holder))
			return true;
	return arckfs_check_share(clients->locks, share);
}

/* One of them may be held up by a member of its trust group, so this waits for half a term at most.
 */
int arckfs_await_the_dead(struct clients *clients, struct request *request)
{
	struct pool *pool = clients->pool;
	const struct client *first;

	if (!request->standing->noticed_ns) {
		TRY(arckfs_need_time(pool));
		arckfs_notice_deaths(pool->platform);
		request->standing->noticed_ns = arckfs_now_ns();
	}
	first = CONTAINER(pool->dead.first, client, among_dead);
	if (!first || first->died_ns > request->standing->noticed_ns ||
	    !arckfs_verifier_present(pool->platform))
		return 0;
	if (!arckfs_job_at(pool, arckfs_turn_at_grant(first)) &&
	    !arckfs_may_wait(request, pool->policy.term_ns / 2))
		return 0;
	return arckfs_wait_for(first, ARCKFS_WAIT_VERDICT);
}

/* Treats a stuck client as if it had died, but for its open files. It is told before it loses a
 * page. */
static void evict(struct clients *clients, struct client *client, const struct set *set)
{
	arckfs_note_eviction(clients->pool->platform, client->number,
			     set ? set->leader->inode : arckfs_announced_file(client));
	client->evicted = true;
	STORE_ONCE(client->control->evicted, LOAD_ONCE(client->control->last_serial));
	arckfs_fall(clients, client);
}

/* When the client will have had long enough to get out of the way of a recall made then. */
static uint64_t overdue_at(const struct client *client, uint64_t since_ns,
			   const struct request *rival)
{
	const uint64_t term_ns = client->pool->policy.term_ns;
	const uint64_t waited_ns = rival->origin->arrived_ns + term_ns;

	if (since_ns < client->holdings->excused_ns)
		since_ns = client->holdings->excused_ns;
	since_ns += term_ns - term_ns / 4;
	return since_ns > waited_ns ? since_ns : waited_ns;
}

int arckfs_await_change(struct clients *clients, struct client *client, const struct set *set,
			struct request *request)
{
	struct pool *pool = clients->pool;
	const uint64_t since_ns = set ? set->since_ns : client->grant->recalled_ns;

	if (client->fallen ||
	    (arckfs_may_block(pool->platform) && !arckfs_check_alive(clients, client)))
		return arckfs_wait_for(client, ARCKFS_WAIT_VERDICT);
	if (arckfs_is_rival(request, client))
		request->standing->holder = 1 + client->number;
	if (arckfs_is_rival(request, client) && pool->policy.enforcing) {
		const uint64_t due_ns = overdue_at(client, since_ns, request);

		/* Its thread may be waiting for the verifier to finish with its granted pages. */
		if (arckfs_now_ns() < due_ns) {
			arckfs_wake_by(&pool->queues, due_ns);
		} else if (!arckfs_job_at(pool, arckfs_turn_at_grant(client)) ||
			   arckfs_now_ns() - due_ns > pool->policy.term_ns) {
			TRY(arckfs_need_time(pool));
			evict(clients, client, set);
			return arckfs_wait_for(client, ARCKFS_WAIT_VERDICT);
		}
	}
	arckfs_ask_for_nudges(client, set);
	arckfs_back_off(&pool->queues, since_ns);
	return arckfs_wait_for(client, ARCKFS_WAIT_HOLDER);
}
