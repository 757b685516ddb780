/* Wakes whoever an event concerns, and runs them. */
#include "controller/core/parts.h"

#define UNLISTED_AT_A_LOOK 16

static struct client *living_client(const struct arckfs_core *core, uint32_t number)
{
	struct client *client =
		number < core->pool.clients_used ? core->pool.clients[number] : NULL;

	return client && client->control ? client : NULL;
}

void arckfs_core_nudge(struct arckfs_core *core, uint32_t number, uint32_t nudges)
{
	struct client *client = living_client(core, number);

	if (client && nudges & ARCKFS_STEPPED_ASIDE)
		arckfs_wake_waiters_for(client);
	if (client && nudges & ARCKFS_CLOSED_SHARE)
		arckfs_check_listings(&core->locks, client);
}

void arckfs_core_died(struct arckfs_core *core, uint32_t number)
{
	struct client *client = living_client(core, number);

	if (client)
		arckfs_note_death(&core->clients, client);
}

void arckfs_core_keeper_closed(struct arckfs_core *core)
{
	if (!core->locks.awaited.first)
		return;
	core->locks.watched_ns = arckfs_now_ns();
	arckfs_wake(&core->pool.queues, &core->locks.watch.waiter);
}

void arckfs_core_verifier_arrived(struct arckfs_core *core)
{
	core->pool.verifier_since_ns = arckfs_now_ns();
	arckfs_wake_all(&core->pool.queues, arckfs_queue(ARCKFS_ON_VERIFIER, 0));
	arckfs_start_sweeper(&core->clients);
}

void arckfs_core_verifier_left(struct arckfs_core *core)
{
	struct arckfs_list *taken = &core->pool.taken_jobs;

	while (taken->first) {
		struct arckfs_job *job = CONTAINER(taken->first, arckfs_job, stage);

		if (job->committed)
			arckfs_finish_job(job, 0);
		else
			arckfs_put_job_back(job);
	}
	/* Those who would go on without one. */
	arckfs_wake_all(&core->pool.queues, arckfs_queue(ARCKFS_ON_FREEING, 0));
}

void arckfs_core_run(struct arckfs_core *core)
{
	if (core->pool.tables->discarded)
		arckfs_wake(&core->pool.queues, &core->space.zeroing.waiter);
	arckfs_resume_waiters(&core->pool.queues);
}

uint64_t arckfs_core_next_due(const struct arckfs_core *core)
{
	return core->pool.tables->discarded ? 0 : arckfs_next_due(&core->pool.queues);
}

void arckfs_core_tend(struct arckfs_core *core, bool thoroughly)
{
	if (thoroughly) {
		for_each_client(client, &core->pool)
			if (arckfs_check_alive(&core->clients, client))
				arckfs_core_nudge(core, client->number,
						  ARCKFS_STEPPED_ASIDE | ARCKFS_CLOSED_SHARE);
		arckfs_core_keeper_closed(core);
	}
	arckfs_look_at_pins(&core->pins, thoroughly);
	arckfs_check_unlisted(&core->locks, thoroughly ? ARCKFS_MAX_SHARES : UNLISTED_AT_A_LOOK);
	arckfs_look_at_leftovers(&core->clients, thoroughly);
	arckfs_start_sweeper(&core->clients);
}

bool arckfs_core_is_needed(const struct arckfs_core *core)
{
	return core->pool.clients_used || core->locks.share_count;
}
