/* A client's life: arrival, a change of user, giving everything up, eviction and death. */
#include "controller/core/internal.h"

static uint32_t *copy_groups(const struct arckfs_identity *identity)
{
	size_t bytes = identity->credentials.group_count * sizeof(uint32_t);
	uint32_t *groups = arckfs_alloc(bytes + 1);

	if (groups && bytes)
		__builtin_memcpy(groups, identity->credentials.groups, bytes);
	return groups;
}

static void set_identity(struct client *client, const struct arckfs_identity *identity,
			 const uint32_t *groups)
{
	arckfs_free((void *)client->identity.credentials.groups);
	client->identity = *identity;
	client->identity.credentials.groups = groups;
}

int arckfs_core_admit(struct arckfs_core *core, uint32_t number, struct arckfs_control *control,
		      const struct arckfs_identity *identity)
{
	struct client *client;
	uint32_t *groups;

	if (number >= ARCKFS_MAX_CLIENTS)
		return -EINVAL;
	if (core->clients[number])
		return 0;
	client = arckfs_alloc(sizeof(*client));
	groups = client ? copy_groups(identity) : NULL;
	if (!groups) {
		arckfs_free(client);
		return -ENOMEM;
	}
	set_identity(client, identity, groups);
	client->fallen = !control;
	client->number = number;
	client->control = control;
	client->granted_from = core->tables->end;
	core->clients[number] = client;
	if (core->clients_used <= number)
		core->clients_used = number + 1;
	return 0;
}

void arckfs_release_client(struct arckfs_core *core, struct client *client)
{
	core->clients[client->number] = NULL;
	while (core->clients_used && !core->clients[core->clients_used - 1])
		core->clients_used--;
	for (uint32_t chunk = 0; chunk < client->slots_used / LEASES_PER_CHUNK; chunk++)
		arckfs_free(client->chunks[chunk]);
	arckfs_free((void *)client->identity.credentials.groups);
	arckfs_free(client);
}

/* No thread of the client is making a change, and none can start one. */
static int give_up(struct arckfs_core *core, struct client *client, bool readers_too, bool handoff)
{
	struct arckfs_opened open;
	uint32_t failures = 0;
	uint32_t record = 0;
	struct lease *joint;

	for (uint32_t slot = 0; (readers_too || client->sets) && slot < client->slots_used;
	     slot++) {
		struct lease *lease = arckfs_lease_at(client, slot);

		if (lease && lease->leader && !lease->joint) {
			arckfs_start_recall(core, lease->leader);
			if (arckfs_settle(core, lease->leader, handoff))
				return ARCKFS_WAIT;
		} else if (lease && !lease->leader && readers_too) {
			arckfs_drop_lease(core, lease);
		}
	}
	/* The client's pages may be in these files. */
	while ((joint = arckfs_next_joint(core, client, &record))) {
		arckfs_start_recall(core, joint);
		if (arckfs_in_the_way(core, joint) || arckfs_settle(core, joint, handoff))
			return ARCKFS_WAIT;
	}
	for (uint32_t i = 0; failures < MAX_FAILED_ADOPTIONS && arckfs_read_open(client, i, &open);
	     i++) {
		if (!arckfs_owns(core->tables, client->number, ARCKFS_GRANTED, open.inode))
			continue;
		if (arckfs_verifier_adopt(core->platform, client->number,
					  &client->identity.credentials, &open))
			return ARCKFS_WAIT;
		failures += !arckfs_inode(core->tables, open.inode);
	}
	arckfs_free_grant(core, client);
	return 0;
}

void arckfs_recall_grant(struct client *client)
{
	client->grant_serial = 0;
	client->grant_recalled_ns = arckfs_now_ns();
	STORE_ONCE(client->control->leases[ARCKFS_GRANT_SLOT], 0);
}

static void recall_joints(const struct arckfs_core *core, const struct client *client)
{
	uint32_t record = 0;
	struct lease *joint;

	while ((joint = arckfs_next_joint(core, client, &record)))
		arckfs_start_recall(core, joint);
}

/* Has any other member that is dead or stuck in the way put out of it. */
static int await_joints(struct arckfs_core *core, struct client *client, const struct asker *asker)
{
	uint32_t record = 0;
	const struct lease *joint;

	recall_joints(core, client);
	while ((joint = arckfs_next_joint(core, client, &record)))
		if (arckfs_await(core, client, joint, asker))
			return ARCKFS_WAIT;
	return 0;
}

/*
 * Leaves the client with no write lease and no granted page. Every change checks the grant's slot,
 * so zeroing that one stops them all.
 */
int arckfs_surrender(struct arckfs_core *core, struct client *client, bool forget,
		     const struct asker *asker)
{
	const bool rival = asker && asker->client != client;

	if (client->fallen)
		return await_joints(core, client, asker) || arckfs_await(core, client, NULL, asker);
	if (client->evicted && rival)
		return 0;
	if (client->grant_serial) {
		if (!forget && !client->sets && !client->granted_to)
			return 0;
		if ((client->sets && !arckfs_verifier_present(core->platform)) ||
		    arckfs_shielded(core, client, true, asker))
			return ARCKFS_WAIT;
		arckfs_recall_grant(client);
	}
	arckfs_full_fence();
	if (arckfs_await(core, client, NULL, asker) || await_joints(core, client, asker) ||
	    give_up(core, client, forget, rival))
		return ARCKFS_WAIT;
	client->evicted = false;
	if (arckfs_group_of(core, client))
		arckfs_reach_grants(core, client);
	client->grant_serial = arckfs_next_serial(client);
	STORE_ONCE(client->control->leases[ARCKFS_GRANT_SLOT],
		   arckfs_lease_word(client->grant_serial, 0, ARCKFS_WRITE));
	return 0;
}

int arckfs_serve_identify(struct arckfs_core *core, const struct asker *asker, uint64_t group_key,
			  struct arckfs_identify_reply *reply)
{
	struct arckfs_tables *tables = core->tables;
	struct client *client = asker->client;
	struct arckfs_client_record record;
	const struct arckfs_identity *identity = &asker->origin->identity;
	struct arckfs_journal_record *end = core->records;
	const uint64_t old_group = arckfs_group_of(core, client);
	uint64_t serial = tables->state->last_serial;
	struct arckfs_group *memory;
	uint32_t *groups;

	/* What was done as the old user is checked as the old user. */
	if (arckfs_surrender(core, client, true, asker))
		return ARCKFS_WAIT;
	arckfs_end_lock_delegations(core, client, 0);
	groups = copy_groups(identity);
	if (!groups)
		return -ENOMEM;
	record = tables->clients[client->number];
	record.group = arckfs_choose_group(core, &identity->credentials, group_key);
	*reply = (struct arckfs_identify_reply){client->number, arckfs_group_number(record.group)};
	arckfs_free_group_locks(client);
	memory = arckfs_set_group(core->platform, client->number, reply->group);
	if (record.group && !memory) {
		arckfs_free(groups);
		return -ENOMEM;
	}
	client->group = memory;
	/* A new number voids the old user's handles. The list of open files is not journalled, so
	 * this is only for a controller that cannot be killed. */
	if (!record.serial || core->policy.enforcing) {
		do
			record.serial = ++serial;
		while (!record.serial);
		arckfs_renew_opens(core, client, record.serial);
	}
	set_identity(client, identity, groups);
	record.pid = identity->pid;
	record.uid = identity->credentials.uid;
	record.gid = identity->credentials.gid;
	end = arckfs_store_records(tables, end, &tables->clients[client->number], &record,
				   sizeof(record));
	end = arckfs_store_records(tables, end, &tables->state->last_serial, &serial,
				   sizeof(serial));
	arckfs_commit_records(core, end);
	if (old_group && old_group != record.group)
		arckfs_note_left_group(core, client, old_group);
	if (record.group)
		arckfs_reach_grants(core, client);
	return 0;
}

/* Finishes the changes that the client had committed to, and settles. Each step can be repeated. */
static int wind_up(struct arckfs_core *core, struct client *client)
{
	const struct arckfs_tables *tables = core->tables;

	arckfs_cut_off(core->platform, client->number);
	/* A member that then gets one of its locks finds the lease gone, and changes nothing. */
	recall_joints(core, client);
	arckfs_free_group_locks(client);
	for (uint32_t page = arckfs_next_granted(core, client, 0); page < tables->end;
	     page = arckfs_next_granted(core, client, page + 1))
		if (tables->owners[page].role == ARCKFS_LOG &&
		    arckfs_verifier_replay(core->platform, client->number, page))
			return ARCKFS_WAIT;
	client->replayed = true;
	return give_up(core, client, true, true);
}

/* As if it had died, but for its open files. It is told before it loses a page. */
void arckfs_evict(struct arckfs_core *core, struct client *client)
{
	client->evicted = true;
	STORE_ONCE(client->control->evicted, LOAD_ONCE(client->control->last_serial));
	arckfs_recall_grant(client);
	for (uint32_t slot = 0; slot < client->slots_used; slot++) {
		struct lease *lease = arckfs_lease_at(client, slot);

		if (lease && lease->leader)
			arckfs_start_recall(core, lease->leader);
		else if (lease)
			arckfs_drop_lease(core, lease);
	}
	client->fallen = true;
	if (!wind_up(core, client))
		client->fallen = client->replayed = false;
}

/* The client's record, which makes recovery do this again, goes last. */
void arckfs_bury(struct arckfs_core *core, struct client *client)
{
	static const struct arckfs_client_record unused;
	struct arckfs_tables *tables = core->tables;
	uint32_t number = client->number;

	arckfs_end_lock_delegations(core, client, 0);
	arckfs_unlock_after_exec(core, client);
	arckfs_take_stamps(core, client);
	client->control = NULL;
	client->fallen = true;
	if (wind_up(core, client))
		return;
	arckfs_commit_records(core,
			      arckfs_store_records(tables, core->records, &tables->clients[number],
						   &unused, sizeof(unused)));
	arckfs_drop_pins(core, client);
	arckfs_find_stores(core);
	arckfs_set_group(core->platform, number, 0);
	arckfs_release_client(core, client);
	arckfs_client_reaped(core->platform, number);
}

/* The asker is spared even if it has just died, because its request is still being served. */
void arckfs_bury_the_dead(struct arckfs_core *core, const struct asker *asker)
{
	for (uint32_t i = 0; i < core->clients_used; i++) {
		struct client *client = core->clients[i];

		if (client && !(asker && asker->client == client) &&
		    !(client->control && arckfs_client_alive(core->platform, i)))
			arckfs_bury(core, client);
	}
	/* A member of a trust group may have had to wait for a later one to be replayed. */
	for (uint32_t i = 0; i < core->clients_used; i++)
		if (core->clients[i] && !core->clients[i]->control && core->clients[i]->replayed)
			arckfs_bury(core, core->clients[i]);
}
