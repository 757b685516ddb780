/* Takes each request to the code that decides it, and does the housekeeping between passes. */
#include "controller/core/parts.h"

bool arckfs_core_has_done(const struct arckfs_core *core, const struct arckfs_origin *origin)
{
	return arckfs_was_carried_out(&core->pool, origin);
}

/*
 * A claim has no record in the pool, so a new controller cannot tell which files the sets that it
 * restored have claimed. For up to a term, it grants no lease before those with a directory settle.
 */
static ARCKFS_RESULT await_lost_claims(struct arckfs_core *core, struct request *request)
{
	const struct arckfs_tables *tables = core->pool.tables;

	if (core->restored_ns && arckfs_now_ns() - core->restored_ns < core->pool.policy.term_ns) {
		for (uint32_t record = 0; record < tables->lease_count; record++) {
			struct lease *lease = core->leases.writers[record];

			if (lease && !lease->serial &&
			    arckfs_is_directory(tables->inodes[lease->inode].mode))
				TRY(arckfs_recall(&core->clients, lease, request));
		}
	}
	core->restored_ns = 0;
	return 0;
}

/*
 * Decides one request, from the start: one that had to wait comes here again, and has kept nothing
 * from the last time. Its client is alive, but may not have said yet who it is.
 */
static ARCKFS_RESULT dispatch(struct arckfs_core *core, struct request *request)
{
	struct clients *clients = &core->clients;
	struct client *client = request->client;

	/* The last controller did it, and died before it could answer. */
	if (arckfs_core_has_done(core, request->origin))
		return 0;
	if (request->message->op == ARCKFS_OP_IDENTIFY) {
		/* What was done as the old user is checked as the old user. */
		TRY(arckfs_surrender(clients, client, true, request));
		arckfs_end_delegations(&core->locks, client, 0);
		return arckfs_identify(request);
	}
	if (!client->record->serial)
		return -EPROTO;
	/*
	 * A client whose grant has been recalled gets nothing until it has given everything back.
	 */
	if (!client->grant->serial)
		TRY(arckfs_surrender(clients, client, false, request));

	switch (request->message->op) {
	case ARCKFS_OP_LEASE:
		TRY(await_lost_claims(core, request));
		return arckfs_serve_lease(clients, request);
	case ARCKFS_OP_JOIN:
		return arckfs_serve_join(clients, request);
	case ARCKFS_OP_COMMIT:
		return arckfs_serve_commit(clients, request);
	case ARCKFS_OP_SURRENDER:
		TRY(arckfs_surrender(clients, client, request->message->forget, request));
		arckfs_free_unneeded(clients);
		return 0;
	case ARCKFS_OP_GRANT:
		return arckfs_serve_grant(clients, request);
	case ARCKFS_OP_PRIVILEGED:
		return arckfs_serve_privileged(clients, request);
	case ARCKFS_OP_SHARE:
		return arckfs_serve_share(clients, request, &request->message->share);
	case ARCKFS_OP_RUN:
		return arckfs_serve_run(clients, request);
	case ARCKFS_OP_IMPORT:
		return arckfs_serve_import(&core->locks, request);
	case ARCKFS_OP_LOCK:
		return arckfs_serve_lock(clients, request);
	case ARCKFS_OP_LOOKUP:
		return arckfs_serve_lookup(clients, request);
	case ARCKFS_OP_NAME:
		return arckfs_serve_name(clients, request);
	case ARCKFS_OP_STATUS:
		request->reply->status.waiting_for_pid = arckfs_pid_in_the_way(request);
		arckfs_reap_the_dead(clients, request);
		arckfs_free_unneeded(clients);
		arckfs_count_use(client, &request->reply->status);
		return 0;
	case ARCKFS_OP_MAP:
		return arckfs_serve_map(clients, request);
	case ARCKFS_OP_SYNC:
		return arckfs_serve_sync(clients, request);
	case ARCKFS_OP_CUT:
		return arckfs_serve_cut(clients, request);
	case ARCKFS_OP_SURVEY:
		return arckfs_serve_survey(&core->status, request);
	case ARCKFS_OP_LOCATE:
		return arckfs_serve_locate(clients, request);
	default:
		return -EINVAL;
	}
}

void arckfs_core_begin_pass(struct arckfs_core *core)
{
	core->pass = (struct pass){.number = core->pass.number + 1};
}

int arckfs_core_serve(struct arckfs_core *core, struct arckfs_origin *origin,
		      const struct arckfs_request *message, struct arckfs_reply *reply)
{
	struct request request = {NULL, origin, message, reply, &core->pass, 0, 0};
	int result;

	__builtin_memset(reply, 0, sizeof(*reply));
	if (origin->client < ARCKFS_MAX_CLIENTS && origin->worker < ARCKFS_MAX_WORKERS)
		request.client = core->pool.clients[origin->client];
	if (!request.client || !request.client->control) {
		reply->result = -EPROTO;
		return 0;
	}
	result = dispatch(core, &request);
	if (request.holder)
		core->pass.holder = request.holder;
	if (request.contended)
		origin->contended = request.contended;
	if (arckfs_waits(result)) {
		arckfs_note_delay(&request);
		return result;
	}
	/* A half-filled reply might tell of a file that the client was then refused. */
	if (result)
		__builtin_memset(reply, 0, sizeof(*reply));
	reply->result = result;
	arckfs_hold_priority(&request);
	reply->serial = request.client->record->serial;
	reply->rollbacks = request.client->record->rollbacks;
	return 0;
}

bool arckfs_core_tend(struct arckfs_core *core)
{
	struct clients *clients = &core->clients;
	bool shared;

	arckfs_reap_the_dead(clients, NULL);
	for_each_client(client, &core->pool)
		arckfs_retry_later(client->grant->serial
					   ? arckfs_finish_recalls(clients, client, NULL)
					   : arckfs_surrender(clients, client, false, NULL));
	shared = arckfs_sweep_shares(&core->locks);
	arckfs_free_unneeded(clients);
	return shared || core->pool.clients_used;
}
