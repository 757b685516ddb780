/*
 * Jobs: upcalls, which the verifier carries out with no lock held, several at a time.
 *
 * A job takes a turn at each thing that it needs to itself, and is ready once it is first at all of
 * them. Jobs keep the order in which they were made, so none waits for another in a circle.
 */
#include "controller/core/base/request.h"

struct arckfs_promise {
	struct arckfs_promise *next;
	struct arckfs_reservation reservation;
};

static bool reads_grant(const struct arckfs_job *job)
{
	return job->upcall.kind == ARCKFS_UP_SETTLE || job->upcall.kind == ARCKFS_UP_REPLAY ||
	       job->upcall.kind == ARCKFS_UP_ADOPT;
}

static void ready_if_first(struct arckfs_waiter *waiter)
{
	struct arckfs_job *job = CONTAINER(waiter, arckfs_job, waiter);
	struct pool *pool = job->pool;

	if (job->stage.list != &pool->queued_jobs)
		return;
	for (uint32_t i = 0; i < waiter->spot_count; i++)
		if (arckfs_first_in(&pool->queues, waiter->spots[i].queue)->waiter != waiter)
			return;
	arckfs_append(&pool->ready_jobs, &job->stage);
	arckfs_offer_job(pool->platform);
}

struct arckfs_job *arckfs_new_job(struct pool *pool, enum arckfs_upcall_kind kind, uint32_t numbers,
				  uint32_t turns, void (*finish)(struct arckfs_job *, int))
{
	struct arckfs_job *job = arckfs_must_alloc(
		sizeof(*job) + turns * sizeof(struct arckfs_spot) + numbers * sizeof(uint32_t));
	struct arckfs_spot *spots = (struct arckfs_spot *)(job + 1);

	job->upcall.kind = kind;
	job->upcall.id = ++pool->jobs_made;
	job->numbers = (uint32_t *)(spots + turns);
	job->finish = finish;
	job->pool = pool;
	arckfs_init_waiter(&pool->queues, &job->waiter, JOB_RANK, spots, ready_if_first);
	return job;
}

void arckfs_act_for(struct arckfs_job *job, const struct client *client)
{
	const size_t bytes = client->identity.credentials.group_count * sizeof(uint32_t);

	job->who = client->identity.credentials;
	job->who.groups =
		bytes ? __builtin_memcpy(arckfs_must_alloc(bytes), job->who.groups, bytes) : NULL;
}

void arckfs_take_turn(struct arckfs_job *job, uint64_t queue)
{
	arckfs_join(&job->pool->queues, &job->waiter, queue);
}

void arckfs_read_grant(struct arckfs_job *job, struct client *client)
{
	job->upcall.client = client->number;
	client->jobs++;
	arckfs_take_turn(job, arckfs_turn_at_grant(client));
}

void arckfs_note_frees_space(struct arckfs_job *job)
{
	arckfs_append(&job->pool->freeing_jobs, &job->freeing);
}

void arckfs_post(struct arckfs_job *job)
{
	arckfs_append(&job->pool->queued_jobs, &job->stage);
	ready_if_first(&job->waiter);
}

int arckfs_post_for(struct request *request, struct arckfs_job *job)
{
	job->asker = request->pending;
	request->standing->job = job;
	arckfs_post(job);
	return ARCKFS_WAIT_VERDICT;
}

struct arckfs_job *arckfs_job_at(const struct pool *pool, uint64_t queue)
{
	const struct arckfs_spot *first = arckfs_first_in(&pool->queues, queue);

	return first && first->waiter->rank == JOB_RANK
		       ? CONTAINER(first->waiter, arckfs_job, waiter)
		       : NULL;
}

struct arckfs_job *arckfs_take_job(struct pool *pool)
{
	struct arckfs_job *job = CONTAINER(pool->ready_jobs.first, arckfs_job, stage);

	if (!job)
		return NULL;
	arckfs_append(&pool->taken_jobs, &job->stage);
	job->taken_ns = arckfs_now_ns();
	if (job->prepare)
		job->prepare(job);
	if (reads_grant(job))
		arckfs_pause_grant(pool->platform, job->upcall.client, true);
	return job;
}

int arckfs_reserve_for(struct arckfs_job *job, struct arckfs_reservation *reservation)
{
	struct arckfs_promise *promise;

	TRY(arckfs_promise(job->pool->tables, reservation));
	promise = arckfs_must_alloc(sizeof(*promise));
	*promise = (struct arckfs_promise){job->promises, *reservation};
	job->promises = promise;
	return 0;
}

int arckfs_await_freeing(const struct request *request, uint32_t inode)
{
	struct pool *pool = request->client->pool;

	for_each_in(job, &pool->freeing_jobs, arckfs_job, freeing)
		if (job->upcall.id <= request->standing->freeing_mark &&
		    (!inode ||
		     (job->upcall.kind == ARCKFS_UP_MAP && job->upcall.map.inode == inode)))
			return arckfs_wait_in(&pool->queues, arckfs_queue(ARCKFS_ON_FREEING, 0),
					      ARCKFS_WAIT_VERDICT);
	return 0;
}

int arckfs_await_adoption(struct pool *pool, uint64_t generation)
{
	for_each_in(job, &pool->taken_jobs, arckfs_job, stage)
		if (job->committed && reads_grant(job) &&
		    pool->tables->clients[job->upcall.client].serial == generation >> 32)
			return arckfs_wait_for(pool->clients[job->upcall.client],
					       ARCKFS_WAIT_VERDICT);
	return 0;
}

void arckfs_end_promises(struct arckfs_job *job)
{
	while (job->promises) {
		struct arckfs_promise *promise = job->promises;

		arckfs_break_promise(job->pool->tables, &promise->reservation);
		job->promises = promise->next;
		arckfs_free(promise);
	}
}

void arckfs_put_job_back(struct arckfs_job *job)
{
	arckfs_end_promises(job);
	if (reads_grant(job))
		arckfs_pause_grant(job->pool->platform, job->upcall.client, false);
	job->taken_ns = 0;
	arckfs_append(&job->pool->ready_jobs, &job->stage);
}

void arckfs_drop_job(struct arckfs_job *job)
{
	struct pool *pool = job->pool;

	arckfs_end_promises(job);
	if (job->asker) {
		job->asker->standing.job = NULL;
		arckfs_wake(&pool->queues, &job->asker->standing.waiter);
	}
	for (uint32_t i = 0; i < job->waiter.spot_count; i++)
		if (job->waiter.spots[i].queue >> 32 == ARCKFS_FILE_TURN)
			arckfs_reconsider(pool, (uint32_t)job->waiter.spots[i].queue);
	arckfs_leave(&pool->queues, &job->waiter);
	if (job->freeing.list)
		arckfs_wake_all(&pool->queues, arckfs_queue(ARCKFS_ON_FREEING, 0));
	arckfs_unlink(&job->freeing);
	arckfs_unlink(&job->stage);
	arckfs_free((void *)job->who.groups);
	arckfs_free(job);
}

void arckfs_finish_job(struct arckfs_job *job, int result)
{
	if (job->finish)
		job->finish(job, result);
	if (reads_grant(job)) {
		struct client *client = job->pool->clients[job->upcall.client];

		arckfs_pause_grant(job->pool->platform, client->number, false);
		client->jobs--;
		arckfs_wake_waiters_for(client);
	}
	arckfs_drop_job(job);
}
