/* Puts the core's parts together, and ends them. */
#include "controller/core/parts.h"

#define MAX_BUCKETS (1 << 18)

static void note_applied(void *listener, const struct arckfs_journal_record *record)
{
	struct arckfs_core *core = listener;

	if (record->action == ARCKFS_DO_LINKS) {
		arckfs_end_stale_leases(&core->leases, record->page);
		if (!record->value)
			arckfs_note_leftover(&core->pool, record->page);
	} else if ((uint32_t)record->value) {
		arckfs_note_retired(&core->pool, record->value,
				    (struct arckfs_extent){record->page, record->count});
	}
}

static void resume_chore(struct arckfs_waiter *waiter)
{
	struct client *client = CONTAINER(waiter, client, chore.waiter);
	struct pool *pool = client->pool;
	struct offer offer;

	arckfs_begin_offer(&pool->queues, waiter, &offer);
	arckfs_retry_later(arckfs_do_chore(&pool->core->clients, client));
	arckfs_end_offer(&pool->queues, &offer);
}

static void init_chore(struct pool *pool, struct chore *chore,
		       void (*resume)(struct arckfs_waiter *))
{
	arckfs_init_waiter(&pool->queues, &chore->waiter, CHORE_RANK, chore->spots, resume);
}

/* False if there is no memory for some. */
static bool allocate_tables(struct arckfs_core *core)
{
	struct arckfs_tables *tables = core->pool.tables;
	const uint32_t buckets = arckfs_min(tables->end / 8, MAX_BUCKETS);

	core->pins.bucket_count = core->leases.bucket_count = core->pool.leftover_buckets = buckets;
	core->pool.leftovers = arckfs_alloc(buckets * sizeof(struct arckfs_list));
	core->pins.on_files = arckfs_alloc(buckets * sizeof(uint32_t));
	core->leases.by_file = arckfs_alloc(buckets * sizeof(struct arckfs_list));
	core->leases.by_holder = arckfs_alloc(buckets * sizeof(void *));
	core->leases.writers = arckfs_alloc(tables->lease_count * sizeof(void *));
	core->leases.records_used = arckfs_alloc((tables->lease_count / 64 + 1) * sizeof(uint64_t));
	core->step = arckfs_alloc(ARCKFS_STEP_RECORDS * sizeof(*core->step));
	tables->promised = arckfs_alloc(tables->end / 8);
	return core->pool.leftovers && core->pins.on_files && core->leases.by_file &&
	       core->leases.by_holder && core->leases.writers && core->leases.records_used &&
	       core->step && tables->promised;
}

struct arckfs_core *arckfs_core_create(struct arckfs_platform *platform,
				       struct arckfs_tables *tables, struct arckfs_sharing *sharing,
				       const struct arckfs_policy *policy)
{
	struct arckfs_core *core = arckfs_alloc(sizeof(*core));
	struct pool *pool;

	if (!core)
		return NULL;
	pool = core->pins.pool = core->space.pool = core->leases.pool = core->locks.pool =
		core->clients.pool = &core->pool;
	pool->core = core;
	pool->platform = platform;
	pool->tables = pool->batch.tables = tables;
	pool->sharing = core->locks.sharing = sharing;
	pool->policy = *policy;
	pool->resume_chore = resume_chore;
	core->space.pins = core->leases.pins = core->clients.pins = &core->pins;
	core->clients.space = &core->space;
	core->clients.leases = &core->leases;
	core->clients.locks = &core->locks;
	init_chore(pool, &core->space.zeroing, arckfs_zero_discarded);
	init_chore(pool, &core->locks.watch, arckfs_watch_keepers);
	init_chore(pool, &core->clients.sweeper, arckfs_sweep_leftovers);
	if (!allocate_tables(core)) {
		arckfs_core_destroy(core);
		return NULL;
	}
	tables->applied = note_applied;
	tables->listener = core;
	return core;
}

static void drop_jobs(struct arckfs_list *jobs)
{
	while (jobs->first)
		arckfs_drop_job(CONTAINER(jobs->first, arckfs_job, stage));
}

void arckfs_core_destroy(struct arckfs_core *core)
{
	struct pool *pool = &core->pool;

	drop_jobs(&pool->taken_jobs);
	drop_jobs(&pool->ready_jobs);
	drop_jobs(&pool->queued_jobs);
	for_each_client(client, pool) {
		for (int state = 0; state < SET_DONE; state++)
			for_each_in(set, &client->holdings->sets[state], set, of_client)
				arckfs_free(set);
		arckfs_release_client(client);
	}
	for (uint32_t i = 0; pool->leftover_count; i++)
		for_each_in(leftover, &pool->leftovers[i], leftover, by_file)
			arckfs_forget_leftover(pool, leftover);
	for (struct stored_file *file = core->pins.stored_files, *next; file; file = next) {
		next = file->next;
		arckfs_free(file);
	}
	arckfs_sparse_free(&pool->shares);
	arckfs_sparse_free(&core->locks.held);
	arckfs_free(pool->tables->promised);
	pool->tables->promised = NULL;
	pool->tables->applied = NULL;
	arckfs_free(core->step);
	arckfs_free(core->leases.records_used);
	arckfs_free((void *)core->leases.writers);
	arckfs_free((void *)core->leases.by_holder);
	arckfs_free(core->leases.by_file);
	arckfs_free(core->pins.on_files);
	arckfs_free(pool->leftovers);
	arckfs_free(core);
}

void arckfs_core_set_term(struct arckfs_core *core, uint64_t term_ns)
{
	core->pool.policy.term_ns = term_ns;
}

int arckfs_core_admit(struct arckfs_core *core, uint32_t client, struct arckfs_control *control,
		      const struct arckfs_identity *identity)
{
	if (client >= core->pool.tables->client_count)
		return -EINVAL;
	return arckfs_admit(&core->pool, client, control, identity);
}

void arckfs_core_move_control(struct arckfs_core *core, uint32_t client,
			      struct arckfs_control *control)
{
	struct client *moved = core->pool.clients[client];

	if (moved && moved->control)
		moved->control = control;
}
