/* Has the verifier move the directories of pending salvage into lost+found. */
#include "controller/core/clients/clients.h"

static void finish_naming(struct arckfs_job *job, int result)
{
	struct clients *clients = job->part;

	clients->naming_salvage = false;
	clients->salvage_needs = result ? 0 : job->upcall.cleared;
	clients->cannot_name_salvage = result && result != -ENOSPC && result != -EBUSY;
	if (!result)
		arckfs_start_sweeper(clients);
}

/* The job is queued behind those that settle its directories, so nobody can lease them between. */
void arckfs_name_salvage(struct clients *clients)
{
	struct pool *pool = clients->pool;
	const uint32_t inodes[] = {pool->tables->root, clients->salvage_needs};
	const struct set *sets[2] = {NULL};
	struct arckfs_job *job;

	if (!pool->tables->state->pending_salvage || clients->naming_salvage ||
	    clients->cannot_name_salvage || arckfs_free_pages(pool->tables) < ARCKFS_NAMING_PAGES)
		return;
	for (uint32_t i = 0; i < 2 && inodes[i]; i++) {
		sets[i] = arckfs_start_clearing(clients, inodes[i]);
		if (sets[i] && (sets[i]->state != SET_VERIFYING ||
				sets[i]->job->upcall.settle.unfinished.count))
			return;
	}
	job = arckfs_new_job(pool, ARCKFS_UP_NAME_SALVAGE, 0, 5, finish_naming);
	job->part = clients;
	job->upcall.cleared = clients->salvage_needs;
	arckfs_take_turn(job, arckfs_queue(ARCKFS_PRIVILEGED_TURN, 0));
	for (uint32_t i = 0; i < 2 && inodes[i]; i++) {
		arckfs_take_turn(job, arckfs_turn_at(inodes[i]));
		if (sets[i])
			arckfs_take_turn(job, arckfs_turn_at_grant(sets[i]->leader->client));
	}
	clients->naming_salvage = true;
	arckfs_note_frees_space(job);
	arckfs_post(job);
}
