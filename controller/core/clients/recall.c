/* Takes leases and pages away from their holders, for a request that needs them. */
#include "controller/core/clients/clients.h"

int arckfs_recall(struct clients *clients, struct lease *lease, struct request *request)
{
	struct set *set = arckfs_changing_set(lease);
	const bool rival = arckfs_is_rival(request, lease->client);

	/* A writer keeps working for as long as nobody could verify its work. */
	if (set && !arckfs_verifier_present(clients->pool->platform))
		return ARCKFS_WAIT_VERIFIER;
	if ((!set || set->state == SET_HELD) &&
	    arckfs_has_priority(lease->client, set != NULL, request))
		return ARCKFS_WAIT_HOLDER;
	/* A reader is not waited for: it checks its lease after it has read. */
	if (!set) {
		arckfs_drop_lease(clients->leases, lease);
		arckfs_full_fence();
		return 0;
	}
	if (set->state == SET_HELD && rival && arckfs_keeps_slice(clients->leases, set, request))
		return ARCKFS_WAIT_HOLDER;
	arckfs_start_recall(set);
	TRY(arckfs_await(clients, NULL, set, request));
	return arckfs_settle(clients->leases, set, rival);
}

int arckfs_clear_file(struct clients *clients, uint32_t inode, const struct lease *spared,
		      bool readers_too, struct request *request)
{
	struct lease *lease = arckfs_first_lease(clients->leases, inode);

	/* A senior request of this pass is waiting for the file, and goes first. */
	for (uint32_t i = 0; request && i < request->pass->wanted_count; i++) {
		if (request->pass->wanted[i] == inode) {
			request->contended = inode;
			return ARCKFS_WAIT_TURN;
		}
	}
	while (lease) {
		const bool rival = arckfs_is_rival(request, lease->client);
		int result;

		if (lease == spared || (!readers_too && lease->mode == ARCKFS_READ)) {
			lease = arckfs_next_lease(lease);
			continue;
		}
		if (rival)
			request->contended = inode;
		result = arckfs_recall(clients, lease, request);
		if (result && rival)
			arckfs_want(request->pass, inode);
		TRY(result);
		/* Settling may have ended any number of this file's leases. */
		lease = arckfs_first_lease(clients->leases, inode);
	}
	return 0;
}

int arckfs_finish_recalls(struct clients *clients, struct client *client, struct request *request)
{
	const struct holdings *held = client->holdings;

	for (uint32_t slot = 0; held->recalled_sets && slot < held->slots_used; slot++) {
		const struct set *set = arckfs_set_at(client, slot);

		if (set->state == SET_RECALLED)
			TRY(arckfs_recall(clients, set->leader, request));
	}
	return 0;
}

/* After a whole term it makes do with what it has got. */
int arckfs_make_room(struct clients *clients, struct request *request)
{
	bool waiting = false;

	if (!arckfs_verifier_present(clients->pool->platform))
		return ARCKFS_WAIT_VERIFIER;
	arckfs_reap_the_dead(clients, request);
	for_each_client(client, clients->pool)
		if (client != request->client && arckfs_surrender(clients, client, false, request))
			waiting = true;
	if (waiting && arckfs_waited_ns(request) < clients->pool->policy.term_ns) {
		request->pass->space_wanted = true;
		return ARCKFS_WAIT_HOLDER;
	}
	arckfs_free_unneeded(clients);
	return 0;
}
