/* Takes each request to the code that decides it. */
#include "controller/core/parts.h"

/*
 * A claim has no record in the pool, so a new controller cannot tell which files the sets that it
 * restored have claimed. For up to a term, it grants no lease before those with a directory settle.
 */
static ARCKFS_RESULT await_lost_claims(struct arckfs_core *core, struct request *request)
{
	const struct arckfs_tables *tables = core->pool.tables;
	const uint64_t end_ns = core->restored_ns + core->pool.policy.term_ns;

	if (core->restored_ns && arckfs_now_ns() < end_ns) {
		for (uint32_t record = 0; record < tables->lease_count; record++) {
			struct lease *lease = core->leases.writers[record];

			if (!lease || lease->serial ||
			    !arckfs_is_directory(tables->inodes[lease->inode].mode))
				continue;
			arckfs_wake_by(&core->pool.queues, end_ns);
			TRY(arckfs_recall(&core->clients, lease, request));
		}
	}
	core->restored_ns = 0;
	return 0;
}

/*
 * Decides one request, from the start: one that had to wait comes here again. Its client is alive,
 * but may not have said yet who it is.
 */
static ARCKFS_RESULT dispatch(struct arckfs_core *core, struct request *request)
{
	struct clients *clients = &core->clients;
	struct client *client = request->client;

	if (request->message->op == ARCKFS_OP_IDENTIFY) {
		/* What was done as the old user is checked as the old user. */
		TRY(arckfs_surrender(clients, request, true));
		arckfs_end_delegations(&core->locks, client, 0);
		return arckfs_identify(request);
	}
	if (!client->record->serial)
		return -EPROTO;
	if (request->message->op == ARCKFS_OP_SURRENDER)
		return arckfs_serve_surrender(clients, request);
	/* A client whose grant has been recalled gets nothing until it has given everything back.
	 */
	TRY(arckfs_await_renewal(clients, request));

	switch (request->message->op) {
	case ARCKFS_OP_LEASE:
		TRY(await_lost_claims(core, request));
		return arckfs_serve_lease(clients, request);
	case ARCKFS_OP_AHEAD:
		TRY(await_lost_claims(core, request));
		return arckfs_serve_ahead(clients, request);
	case ARCKFS_OP_JOIN:
		return arckfs_serve_join(clients, request);
	case ARCKFS_OP_COMMIT:
		return arckfs_serve_commit(clients, request);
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
		return arckfs_serve_status(clients, request);
	case ARCKFS_OP_MAP:
		return arckfs_serve_map(clients, request);
	case ARCKFS_OP_SYNC:
		return arckfs_serve_sync(clients, request);
	case ARCKFS_OP_CUT:
		return arckfs_serve_cut(clients, request);
	case ARCKFS_OP_SURVEY:
		return arckfs_serve_survey(clients, request);
	case ARCKFS_OP_LOCATE:
		return arckfs_serve_locate(clients, request);
	default:
		return -EINVAL;
	}
}

/* Whether a job is to do all that the request asks, and then only answer it. */
static bool is_being_carried_out(const struct arckfs_standing *standing)
{
	return standing->job && (standing->job->upcall.kind == ARCKFS_UP_PRIVILEGED ||
				 standing->job->upcall.kind == ARCKFS_UP_FIND);
}

static void offer_request(struct arckfs_waiter *waiter)
{
	struct arckfs_pending *pending = CONTAINER(waiter, arckfs_pending, standing.waiter);
	struct arckfs_standing *standing = &pending->standing;
	struct arckfs_core *core = standing->core;
	struct pool *pool = &core->pool;
	struct client *client = pool->clients[pending->origin.client];
	struct request request = {client,	    pending,	       standing,
				  &pending->origin, &pending->request, &pending->reply};
	struct offer offer;
	int result;

	if (standing->job)
		return;
	arckfs_begin_offer(&pool->queues, waiter, &offer);
	__builtin_memset(&pending->reply, 0, arckfs_reply_bytes(pending->request.op));
	standing->inode = standing->holder = 0;
	standing->wants_space = false;
	pool->asker = client;
	result = arckfs_take_up(pool->platform, pending);
	if (!result)
		result = dispatch(core, &request);
	pool->asker = NULL;
	if (arckfs_waits(result)) {
		standing->wait = result;
		if (!is_being_carried_out(standing))
			arckfs_put_down(pool->platform, pending);
	} else {
		if (!result || result == -EAGAIN)
			arckfs_hold_priority(&request);
		arckfs_conclude(pool, pending, result);
	}
	arckfs_end_offer(&pool->queues, &offer);
	if (client->dying)
		arckfs_note_death(&core->clients, client);
}

void arckfs_core_submit(struct arckfs_core *core, struct arckfs_pending *pending)
{
	struct arckfs_origin *origin = &pending->origin;
	struct arckfs_standing *standing = &pending->standing;
	struct pool *pool = &core->pool;
	struct client *client =
		origin->client < pool->clients_used ? pool->clients[origin->client] : NULL;

	if (!client || !client->control || origin->worker >= ARCKFS_MAX_WORKERS) {
		pending->reply = (struct arckfs_reply){.result = -EPROTO};
		arckfs_answer(pool->platform, pending);
		return;
	}
	if (origin->rank == JOB_RANK || origin->rank == CHORE_RANK)
		origin->rank = origin->arrived_ns | 1;
	arckfs_resume_wait(client, pending);
	*standing = (struct arckfs_standing){.core = core};
	arckfs_init_waiter(&pool->queues, &standing->waiter, origin->rank, pending->spots,
			   offer_request);
	arckfs_append(&client->requests, &standing->of_client);
	/* The last controller may have done it, and died before it could answer. */
	if (arckfs_was_carried_out(pool, origin))
		arckfs_conclude(pool, pending, 0);
	else if (pool->queues.woken.first)
		arckfs_wake(&pool->queues, &standing->waiter);
	else
		offer_request(&standing->waiter);
}

void arckfs_core_withdraw(struct arckfs_core *core, struct arckfs_pending *pending)
{
	struct arckfs_standing *standing = &pending->standing;

	if (is_being_carried_out(standing)) {
		if (standing->job->taken_ns)
			return;
		arckfs_drop_job(standing->job);
	}
	arckfs_conclude(&core->pool, pending, -EINTR);
}

void arckfs_core_fail_all(struct arckfs_core *core, int error)
{
	for_each_client(client, &core->pool)
		arckfs_fail_requests(client, error);
}
