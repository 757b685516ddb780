/* Takes each request to the code that decides it. */
#include "controller/core/internal.h"

/* Whoever asks is finding out what is wrong, and so does not wait for a verifier to come. */
static int serve_locate(struct arckfs_core *core, const struct asker *asker,
			struct arckfs_location *location)
{
	const int result = arckfs_verifier_locate(core->platform,
						  &asker->client->identity.credentials, location);

	return result == ARCKFS_WAIT ? -ENOENT : result;
}

static int dispatch(struct arckfs_core *core, const struct asker *asker,
		    const struct arckfs_request *request, struct arckfs_reply *reply)
{
	if (arckfs_core_has_done(core, asker->origin))
		return 0;
	if (request->op == ARCKFS_OP_IDENTIFY)
		return arckfs_serve_identify(core, asker, request->group_key, &reply->identity);
	if (!core->tables->clients[asker->client->number].serial)
		return -EPROTO;
	if (!asker->client->grant_serial && arckfs_surrender(core, asker->client, false, asker))
		return ARCKFS_WAIT;

	switch (request->op) {
	case ARCKFS_OP_LEASE:
		if (core->space_wanted && request->lease.mode == ARCKFS_WRITE)
			return ARCKFS_WAIT;
		return arckfs_serve_lease(core, asker, &request->lease, &reply->lease);
	case ARCKFS_OP_JOIN:
		return arckfs_serve_join(core, asker, request->tokens);
	case ARCKFS_OP_COMMIT:
		return arckfs_serve_commit(core, asker, request->tokens[0]);
	case ARCKFS_OP_SURRENDER:
		if (arckfs_surrender(core, asker->client, request->forget, asker))
			return ARCKFS_WAIT;
		arckfs_reap_orphans(core);
		return 0;
	case ARCKFS_OP_GRANT:
		if (core->space_wanted)
			return ARCKFS_WAIT;
		return arckfs_serve_grant(core, asker, &request->grant, &reply->grant);
	case ARCKFS_OP_PRIVILEGED:
		return arckfs_serve_privileged(core, asker, &request->privileged);
	case ARCKFS_OP_SHARE:
		return arckfs_serve_share(core, asker, &request->share, &reply->share);
	case ARCKFS_OP_IMPORT:
		return arckfs_serve_import(core, asker, &request->share, &reply->share);
	case ARCKFS_OP_LOCK:
		return arckfs_serve_lock(core, asker, &request->lock, &reply->lock);
	case ARCKFS_OP_LOOKUP:
		reply->finding = request->finding;
		return arckfs_serve_lookup(core, asker, &reply->finding);
	case ARCKFS_OP_NAME:
		reply->finding = request->finding;
		return arckfs_serve_name(core, asker, &reply->finding);
	case ARCKFS_OP_STATUS:
		return arckfs_serve_status(core, asker, &reply->status);
	case ARCKFS_OP_MAP:
		return arckfs_serve_map(core, asker, &request->map);
	case ARCKFS_OP_SYNC:
		return arckfs_serve_sync(core, asker, &request->sync);
	case ARCKFS_OP_CUT:
		return arckfs_serve_cut(core, asker, &request->cut);
	case ARCKFS_OP_SURVEY:
		return arckfs_serve_survey(core, asker, &request->survey, &reply->survey);
	case ARCKFS_OP_LOCATE:
		reply->location = request->location;
		return serve_locate(core, asker, &reply->location);
	default:
		return -EINVAL;
	}
}

void arckfs_core_begin_pass(struct arckfs_core *core)
{
	core->wanted_count = 0;
	core->space_wanted = false;
	core->holding_up = 0;
	core->pass++;
}

int arckfs_core_serve(struct arckfs_core *core, const struct arckfs_origin *origin,
		      const struct arckfs_request *request, struct arckfs_reply *reply)
{
	struct asker asker = {.origin = origin};
	int result;

	__builtin_memset(reply, 0, sizeof(*reply));
	if (origin->client < ARCKFS_MAX_CLIENTS && origin->worker < ARCKFS_MAX_WORKERS)
		asker.client = core->clients[origin->client];
	core->contended = core->holder = 0;
	if (!asker.client || !asker.client->control) {
		reply->result = -EPROTO;
		return 0;
	}
	result = dispatch(core, &asker, request, reply);
	if (core->holder)
		core->holding_up = core->holder;
	if (result == ARCKFS_WAIT) {
		arckfs_note_delay(core, &asker);
		return ARCKFS_WAIT;
	}
	/* How far a refused request had got is not the client's to know. */
	if (result)
		__builtin_memset(reply, 0, sizeof(*reply));
	reply->result = result;
	arckfs_shield(core, &asker);
	reply->serial = core->tables->clients[origin->client].serial;
	reply->rollbacks = core->tables->clients[origin->client].rollbacks;
	return 0;
}

uint32_t arckfs_core_contended(const struct arckfs_core *core)
{
	return core->contended;
}

bool arckfs_core_tend(struct arckfs_core *core)
{
	bool shared;

	arckfs_bury_the_dead(core, NULL);
	for (uint32_t i = 0; i < core->clients_used; i++) {
		struct client *client = core->clients[i];

		if (client && !client->grant_serial)
			arckfs_surrender(core, client, false, NULL);
		else if (client)
			arckfs_finish_recalls(core, client, NULL);
	}
	shared = arckfs_sweep_shares(core);
	arckfs_reap_orphans(core);
	return shared || core->clients_used;
}
