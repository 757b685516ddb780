/* A client's life: arrival, a change of user, giving everything up, and death. */
#include "controller/core/internal.h"

static int set_identity(struct client *client, const struct arckfs_identity *identity)
{
	size_t bytes = identity->credentials.group_count * sizeof(uint32_t);
	uint32_t *groups = arckfs_alloc(bytes + 1);

	if (!groups)
		return -ENOMEM;
	if (bytes)
		__builtin_memcpy(groups, identity->credentials.groups, bytes);
	arckfs_free((void *)client->identity.credentials.groups);
	client->identity = *identity;
	client->identity.credentials.groups = groups;
	return 0;
}

int arckfs_core_admit(struct arckfs_core *core, uint32_t number, struct arckfs_control *control,
		      const struct arckfs_identity *identity)
{
	struct client *client;

	if (number >= ARCKFS_MAX_CLIENTS)
		return -EINVAL;
	if (core->clients[number])
		return 0;
	client = arckfs_alloc(sizeof(*client));
	if (!client || set_identity(client, identity)) {
		arckfs_free(client);
		return -ENOMEM;
	}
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

/* Copies an entry of the client's list of open files. False past the end. */
bool arckfs_read_open(const struct client *client, uint32_t index, struct arckfs_opened *open)
{
	const struct arckfs_opened *entry;

	if (!client->control ||
	    index >= arckfs_min(LOAD_ONCE(client->control->opens_used), ARCKFS_MAX_OPENS))
		return false;
	entry = &client->control->opens[index];
	open->inode = LOAD_ONCE(entry->inode);
	open->generation = LOAD_ONCE(entry->generation);
	open->share = LOAD_ONCE(entry->share);
	return true;
}

/* No thread of the client is making a change, and none can start one. */
static void end_leases(struct arckfs_core *core, struct client *client, bool readers_too,
		       bool handoff)
{
	for (uint32_t slot = 0; (readers_too || client->sets) && slot < client->slots_used;
	     slot++) {
		struct lease *lease = arckfs_lease_at(client, slot);

		if (lease && lease->leader) {
			arckfs_start_recall(lease->leader);
			arckfs_settle(core, lease->leader, handoff);
		} else if (lease && readers_too) {
			arckfs_drop_lease(core, lease);
		}
	}
}

/*
 * Leaves the client with no write lease and no granted page. Every change checks the grant's slot,
 * so zeroing that one stops them all.
 */
int arckfs_surrender(struct arckfs_core *core, struct client *client, bool forget,
		     const struct asker *asker)
{
	uint64_t *slot = &client->control->leases[ARCKFS_GRANT_SLOT];
	struct arckfs_opened open;

	if (client->grant_serial) {
		if (!forget && !client->sets && !client->granted_to)
			return 0;
		if (arckfs_shielded(client, asker))
			return ARCKFS_WAIT;
		client->grant_serial = 0;
		STORE_ONCE(*slot, 0);
	}
	arckfs_full_fence();
	if (arckfs_await(core, client, NULL, asker))
		return ARCKFS_WAIT;

	end_leases(core, client, forget, asker && asker->client != client);
	for (uint32_t i = 0; arckfs_read_open(client, i, &open); i++)
		if (arckfs_owns(core->tables, client->number, ARCKFS_GRANTED, open.inode))
			arckfs_verifier_adopt(core->platform, client->number,
					      &client->identity.credentials, &open);
	arckfs_free_grant(core, client);
	client->grant_serial = arckfs_next_serial(client);
	STORE_ONCE(*slot, arckfs_lease_word(client->grant_serial, 0, ARCKFS_WRITE));
	return 0;
}

int arckfs_serve_identify(struct arckfs_core *core, const struct asker *asker)
{
	struct arckfs_tables *tables = core->tables;
	struct client *client = asker->client;
	struct arckfs_client_record record;
	const struct arckfs_identity *identity = &asker->origin->identity;
	struct arckfs_journal_record *end = core->records;
	uint64_t serial = tables->state->last_serial;

	/* What was done as the old user is checked as the old user. */
	if (arckfs_surrender(core, client, true, asker))
		return ARCKFS_WAIT;
	if (set_identity(client, identity))
		return -ENOMEM;
	record = tables->clients[client->number];
	while (!record.serial)
		record.serial = ++serial;
	record.pid = identity->pid;
	record.uid = identity->credentials.uid;
	record.gid = identity->credentials.gid;
	end = arckfs_store_records(tables, end, &tables->clients[client->number], &record,
				   sizeof(record));
	end = arckfs_store_records(tables, end, &tables->state->last_serial, &serial,
				   sizeof(serial));
	arckfs_commit_records(core, end);
	return 0;
}

/* Each step can be repeated, and the client's record, which makes recovery do so, goes last. */
void arckfs_bury(struct arckfs_core *core, struct client *client)
{
	static const struct arckfs_client_record unused;
	struct arckfs_tables *tables = core->tables;
	uint32_t number = client->number;

	client->control = NULL;
	for (uint32_t page = arckfs_next_granted(core, client, 0); page < tables->end;
	     page = arckfs_next_granted(core, client, page + 1))
		if (tables->owners[page].role == ARCKFS_LOG)
			arckfs_verifier_replay(core->platform, number, page);
	end_leases(core, client, true, true);
	arckfs_free_grant(core, client);
	arckfs_commit_records(core,
			      arckfs_store_records(tables, core->records, &tables->clients[number],
						   &unused, sizeof(unused)));
	arckfs_release_client(core, client);
	arckfs_client_buried(core->platform, number);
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
}
