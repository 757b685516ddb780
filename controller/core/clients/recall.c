/* Takes leases away from their holders, for whoever needs them. */
#include "controller/core/clients/clients.h"

/* A change that takes longer than this is settled around, if it can be. */
#define STUCK_NS 300000

/* Takes a recalled set one step nearer to its end. It always says to wait. */
static ARCKFS_RESULT settle_recalled(struct clients *clients, struct set *set,
				     struct request *request)
{
	struct client *leader = set->leader->client;
	struct client *in_the_way;

	if (set->state == SET_VERIFYING || set->starting)
		return arckfs_wait_for(leader, ARCKFS_WAIT_VERDICT);
	in_the_way = arckfs_in_the_way(clients->leases, set);
	if (!in_the_way)
		arckfs_settle(clients->leases, set);
	else if (!arckfs_is_rival(request, leader) || arckfs_now_ns() - set->since_ns < STUCK_NS ||
		 !arckfs_settle_around(clients->leases, set))
		return arckfs_await_change(clients, in_the_way, set, request);
	return arckfs_wait_for(leader, ARCKFS_WAIT_VERDICT);
}

int arckfs_recall(struct clients *clients, struct lease *lease, struct request *request)
{
	struct set *set = arckfs_changing_set(lease);
	const bool rival = arckfs_is_rival(request, lease->client);

	/* A reader is not waited for: it checks its lease after it has read. */
	if (!set) {
		TRY(arckfs_await_priority(lease->client, lease, request));
		arckfs_drop_lease(clients->leases, lease);
		arckfs_full_fence();
		return 0;
	}
	if (set->state == SET_HELD) {
		/* A writer keeps working for as long as nobody could verify its work. */
		TRY(arckfs_need_verifier(clients->pool));
		if (lease->starting)
			return arckfs_wait_for(lease->client, ARCKFS_WAIT_VERDICT);
		TRY(arckfs_await_priority(lease->client, lease, request));
		if (rival)
			TRY(arckfs_await_slice(clients->leases, set, request));
		arckfs_start_recall(set);
	}
	set->handoff |= rival;
	return settle_recalled(clients, set, request);
}

/* A file has either readers, or the leases of one set. */
static struct lease *lease_to_end(const struct leases *leases, uint32_t inode,
				  const struct lease *spared, bool readers_too)
{
	struct lease *lease = arckfs_first_lease(leases, inode);

	if (lease && lease == spared)
		lease = arckfs_next_lease(lease);
	if (lease && lease->set && lease->mode == ARCKFS_READ)
		return lease->set->leader;
	return lease && (lease->set || readers_too) ? lease : NULL;
}

int arckfs_clear_file(struct clients *clients, uint32_t inode, const struct lease *spared,
		      bool readers_too, struct request *request)
{
	struct lease *lease;

	if (arckfs_await_turn(&clients->pool->queues, arckfs_turn_at(inode))) {
		arckfs_note_contended(request, inode);
		return ARCKFS_WAIT_TURN;
	}
	while ((lease = lease_to_end(clients->leases, inode, spared, readers_too))) {
		const bool rival = arckfs_is_rival(request, lease->client);
		const struct set *set = arckfs_changing_set(lease);
		int result;

		if (rival)
			arckfs_note_contended(request, inode);
		result = arckfs_recall(clients, lease, request);
		/* In a trust group, the asker's own thread may be in the way of another's lease. */
		if (result && (result == ARCKFS_WAIT_VERDICT || request->standing->holder ||
			       (rival && (!set || set->state == SET_HELD))))
			arckfs_want(clients->pool, inode);
		TRY(result);
	}
	return 0;
}

int arckfs_finish_recalls(struct clients *clients, struct client *client, struct request *request)
{
	const struct arckfs_list *recalled = &client->holdings->sets[SET_RECALLED];
	const bool was_fallen = client->fallen;
	int result = 0;

	/* A set that is stuck does not hold up the others. */
	for_each_in(set, recalled, set, of_client) {
		if (client->jobs || client->fallen != was_fallen)
			break;
		result = settle_recalled(clients, set, request);
	}
	if (!recalled->first && !client->holdings->sets[SET_VERIFYING].first)
		return 0;
	return arckfs_wait_for(client, result ? result : ARCKFS_WAIT_VERDICT);
}

struct set *arckfs_start_clearing(struct clients *clients, uint32_t inode)
{
	struct lease *lease;

	while ((lease = arckfs_first_lease(clients->leases, inode)) && !lease->set)
		arckfs_drop_lease(clients->leases, lease);
	if (!lease)
		return NULL;
	arckfs_start_recall(lease->set);
	if (arckfs_is_quiet(clients->leases, lease->set))
		arckfs_settle(clients->leases, lease->set);
	if (lease->set->state == SET_VERIFYING)
		arckfs_note_frees_space(lease->set->job);
	return lease->set;
}
