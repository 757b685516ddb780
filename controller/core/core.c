/* Puts the core's parts together, starts them from the pool, and ends them. */
#include "controller/core/parts.h"

#define MAX_BUCKETS (1 << 18)

struct arckfs_core *arckfs_core_create(struct arckfs_platform *platform,
				       struct arckfs_tables *tables, struct arckfs_sharing *sharing,
				       const struct arckfs_policy *policy)
{
	const uint32_t buckets = arckfs_min(tables->end / 8, MAX_BUCKETS);
	const uint32_t records = tables->lease_count;
	struct arckfs_core *core = arckfs_alloc(sizeof(*core));
	struct pool *pool;

	if (!core)
		return NULL;
	pool = core->pins.pool = core->space.pool = core->leases.pool = core->locks.pool =
		&core->pool;
	pool->platform = platform;
	pool->tables = pool->batch.tables = tables;
	pool->sharing = core->locks.sharing = sharing;
	pool->policy = *policy;
	core->space.pins = core->leases.pins = &core->pins;
	core->pins.bucket_count = core->leases.bucket_count = buckets;
	core->status = (struct status){&core->leases, &core->locks};
	core->clients = (struct clients){pool,		&core->pins,  &core->space,
					 &core->leases, &core->locks, false};
	pool->batch.records = arckfs_alloc((records + BATCH_RECORDS) * sizeof(*tables->journal));
	core->pins.on_files = arckfs_alloc(buckets * sizeof(uint32_t));
	core->leases.buckets = arckfs_alloc(buckets * sizeof(void *));
	core->leases.writers = arckfs_alloc(records * sizeof(void *));
	core->leases.scratch = arckfs_alloc(records * sizeof(uint32_t));
	if (!pool->batch.records || !core->pins.on_files || !core->leases.buckets ||
	    !core->leases.writers || !core->leases.scratch) {
		arckfs_core_destroy(core);
		return NULL;
	}
	tables->relinked = arckfs_end_stale_leases;
	tables->listener = &core->leases;
	return core;
}

void arckfs_core_destroy(struct arckfs_core *core)
{
	for_each_client(client, &core->pool)
		arckfs_release_client(client);
	for (struct stored_file *file = core->pins.stored_files, *next; file; file = next) {
		next = file->next;
		arckfs_free(file);
	}
	core->pool.tables->relinked = NULL;
	arckfs_free(core->leases.scratch);
	arckfs_free((void *)core->leases.writers);
	arckfs_free((void *)core->leases.buckets);
	arckfs_free(core->pins.on_files);
	arckfs_free(core->pool.batch.records);
	arckfs_free(core);
}

void arckfs_core_set_term(struct arckfs_core *core, uint64_t term_ns)
{
	core->pool.policy.term_ns = term_ns;
}

int arckfs_core_admit(struct arckfs_core *core, uint32_t client, struct arckfs_control *control,
		      const struct arckfs_identity *identity)
{
	if (client >= ARCKFS_MAX_CLIENTS)
		return -EINVAL;
	return arckfs_admit(&core->pool, client, control, identity);
}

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
	client->grant->from = pool->tables->usable;
	client->grant->to = pool->tables->end;
	if (group >= ARCKFS_GROUP_NUMBERS)
		return -EUCLEAN;
	client->group = arckfs_set_group(pool->platform, number, group);
	if (!client->control)
		return 0;
	client->grant->serial =
		LOAD_ONCE(client->control->leases[ARCKFS_GRANT_SLOT]) >> ARCKFS_SERIAL_SHIFT;
	/* Its seats are not recorded, so it must start no change until they have settled. */
	if (record->group)
		arckfs_recall_grant(client);
	slots = arckfs_min(LOAD_ONCE(client->control->leases_used), ARCKFS_MAX_LEASES);
	for (uint32_t slot = ARCKFS_GRANT_SLOT + 1; slot < slots; slot++)
		STORE_ONCE(client->control->leases[slot], 0);
	arckfs_void_path_cache(client);
	arckfs_full_fence();
	arckfs_restore_pins(&core->pins, client);
	return 0;
}

/*
 * Every write lease comes back as recalled, so recovery is only settling: now for the dead, and for
 * the living when they are out of the way.
 */
int arckfs_core_recover(struct arckfs_core *core)
{
	const struct arckfs_tables *tables = core->pool.tables;

	arckfs_index_holds(&core->pool);
	for (uint32_t i = 0; i < ARCKFS_MAX_CLIENTS; i++)
		if (tables->clients[i].serial)
			TRY(restore_client(core, i));
	/* The leaders of sets first, and then the other members. */
	for (uint32_t i = 0; i < tables->lease_count; i++)
		if (tables->leases[i].inode && tables->leases[i].set == tables->leases[i].slot)
			TRY(arckfs_restore_writer(&core->leases, i));
	for (uint32_t i = 0; i < tables->lease_count; i++)
		if (tables->leases[i].inode && !core->leases.writers[i])
			TRY(arckfs_restore_writer(&core->leases, i));
	/* Before a share's number is reused: a sweep may have been cut short. */
	arckfs_drop_unowned_locks(&core->locks);
	arckfs_core_tend(core);
	core->restored_ns = arckfs_now_ns();
	return 0;
}
