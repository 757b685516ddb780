/*
 * Starts the core from the pool. Every write lease comes back as recalled, so recovery is only
 * settling: at once for the dead, and for the living when they are out of the way.
 */
#include "controller/core/parts.h"

/*
 * Rebuilds a client that the pool has a record of, as dead unless it has been admitted. A living
 * one keeps its grant and its pins, and loses its leases.
 */
static ARCKFS_RESULT restore_client(struct arckfs_core *core, uint32_t number)
{
	struct pool *pool = &core->pool;
	const struct arckfs_client_record *record = &pool->tables->clients[number];
	const uint32_t group = arckfs_group_number(record->group);
	struct client *client;
	uint32_t slots;

	TRY(arckfs_admit(pool, number, NULL, &(struct arckfs_identity){.pid = record->pid}));
	client = pool->clients[number];
	client->identity.credentials.uid = record->uid;
	client->identity.credentials.gid = record->gid;
	if (group >= ARCKFS_GROUP_NUMBERS)
		return -EUCLEAN;
	client->group = arckfs_set_group(pool->platform, number, group);
	if (!client->control)
		return 0;
	client->grant->serial =
		LOAD_ONCE(client->control->leases[ARCKFS_GRANT_SLOT]) >> ARCKFS_SERIAL_SHIFT;
	/* Its seats are not recorded, so it must start no change until they have settled. */
	if (record->group || !client->grant->serial)
		arckfs_recall_grant(client);
	slots = arckfs_min(LOAD_ONCE(client->control->leases_used), ARCKFS_MAX_LEASES);
	for (uint32_t slot = ARCKFS_GRANT_SLOT + 1; slot < slots; slot++)
		STORE_ONCE(client->control->leases[slot], 0);
	arckfs_void_path_cache(client);
	arckfs_full_fence();
	arckfs_restore_pins(&core->pins, client);
	return 0;
}

static void restore_grants(const struct pool *pool)
{
	const struct arckfs_tables *tables = pool->tables;

	for (uint32_t page = tables->usable;
	     (page = arckfs_next_bit(tables, ARCKFS_MAP_GRANTED, page, true)) < tables->end;
	     page++) {
		const struct arckfs_owner *owner = &tables->owners[page];
		struct grant *grant;

		if (owner->owner >= pool->clients_used || !pool->clients[owner->owner])
			continue;
		grant = pool->clients[owner->owner]->grant;
		grant->from = arckfs_min(grant->from, page);
		grant->to = page + 1;
		grant->logs += owner->role == ARCKFS_LOG;
	}
}

static void restore_leftovers(struct pool *pool, const struct pins *pins)
{
	const struct arckfs_tables *tables = pool->tables;

	for (uint32_t page = tables->usable;
	     (page = arckfs_next_bit(tables, ARCKFS_MAP_ORPHAN, page, true)) < tables->end;
	     page++) {
		const struct arckfs_owner *owner = &tables->owners[page];

		if (owner->role == ARCKFS_RETIRED && owner->owner)
			arckfs_note_retired(pool, owner->owner, (struct arckfs_extent){page, 1});
		else if (arckfs_inode(tables, page))
			arckfs_note_leftover(pool, page);
	}
	for (uint32_t i = 0; i < arckfs_cuts_used(pins); i++)
		arckfs_note_leftover(pool, pool->sharing->cuts[i].inode);
}

int arckfs_core_recover(struct arckfs_core *core)
{
	const struct arckfs_tables *tables = core->pool.tables;

	for (uint32_t i = 0; i < tables->client_count; i++)
		if (tables->clients[i].serial)
			TRY(restore_client(core, i));
	restore_grants(&core->pool);
	for (uint32_t i = 0; i < tables->lease_count; i++)
		if (tables->leases[i].inode)
			TRY(arckfs_restore_writer(&core->leases, i));
	for (uint32_t i = 0; i < tables->lease_count; i++)
		if (core->leases.writers[i])
			TRY(arckfs_restore_set(&core->leases, core->leases.writers[i]));
	restore_leftovers(&core->pool, &core->pins);
	arckfs_restore_shares(&core->locks);
	arckfs_notice_deaths(core->pool.platform);
	for_each_client(client, &core->pool)
		if (!client->control)
			arckfs_fall(&core->clients, client);
	core->restored_ns = core->leases.records_taken ? arckfs_now_ns() : 0;
	return 0;
}
