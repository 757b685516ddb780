/* A request while it is being offered, and the jobs that the verifier does for the core. */
#pragma once

#include "controller/core/base/pool.h"

/* Takes a step. If that fails or must wait, the calling function returns its result. */
#define TRY(step)                                                                                  \
	do {                                                                                       \
		const int result_ = (step);                                                        \
		if (result_)                                                                       \
			return result_;                                                            \
	} while (0)

/* Drops the result of a step that has arranged to be taken again, if it must be. */
static inline void arckfs_retry_later(int result __attribute__((unused)))
{
}

/* One offer of a request. Where a function allows null in its place, that is a chore. */
struct request {
	struct client *client; /* the asker; it is not reaped while its request is being offered */
	struct arckfs_pending *pending;
	struct arckfs_standing *standing;
	struct arckfs_origin *origin;
	const struct arckfs_request *message; /* the controller's copy, but not yet checked */
	struct arckfs_reply *reply;	      /* zeroed at first */
};

static inline uint64_t arckfs_waited_ns(const struct request *request)
{
	return arckfs_now_ns() - request->origin->arrived_ns;
}

/* Whether the request has waited less than that long. If so, it is woken by then. */
static inline bool arckfs_may_wait(const struct request *request, uint64_t most_ns)
{
	if (arckfs_waited_ns(request) >= most_ns)
		return false;
	arckfs_wake_by(&request->client->pool->queues, request->origin->arrived_ns + most_ns);
	return true;
}

/* Whether there is a request, and it comes from another client than `holder`. */
static inline bool arckfs_is_rival(const struct request *request, const struct client *holder)
{
	return request && request->client != holder;
}

/* Notes that the request waits for the file, or is taking it from a rival. */
static inline void arckfs_note_contended(struct request *request, uint32_t inode)
{
	request->standing->inode = request->origin->contended = inode;
}

/* Has junior requests for the file wait behind the current one. Inode 0 is ignored. */
static inline void arckfs_want(struct pool *pool, uint32_t inode)
{
	if (inode)
		arckfs_retry_later(
			arckfs_wait_in(&pool->queues, arckfs_turn_at(inode), ARCKFS_WAIT_TURN));
}

/* Done unless a more senior request is making room. */
static inline ARCKFS_RESULT arckfs_await_space_turn(struct request *request)
{
	const int result = arckfs_await_turn(&request->client->pool->queues,
					     arckfs_queue(ARCKFS_SPACE_TURN, 0));

	request->standing->wants_space |= arckfs_waits(result);
	return result;
}

/* ---- answer.c ---- */

/* If the request's call has just withdrawn its like, it has waited since that arrived. */
void arckfs_resume_wait(struct client *client, struct arckfs_pending *pending);
/* Answers a request with that result. It is then its controller's again. */
void arckfs_conclude(struct pool *pool, struct arckfs_pending *pending, int result);
/* Answers all the client's requests with that error. */
void arckfs_fail_requests(struct client *client, int error);
/*
 * The request that a job was posted for, if that is still to be served; or null. The caller must
 * conclude it.
 */
struct arckfs_pending *arckfs_take_up_asker(struct arckfs_job *job);
/* Finishes a job by giving its result to its asker. */
void arckfs_pass_result_on(struct arckfs_job *job, int result);

/* ---- jobs.c ---- */

/*
 * Returns a job for the caller to fill in and post. It has room for that many numbers, and that
 * many turns. `finish` may be null.
 */
struct arckfs_job *arckfs_new_job(struct pool *pool, enum arckfs_upcall_kind kind, uint32_t numbers,
				  uint32_t turns, void (*finish)(struct arckfs_job *, int));
/* Has it done as the client's user. */
void arckfs_act_for(struct arckfs_job *job, const struct client *client);
/* It runs only after the jobs that have that turn already, and before every request. */
void arckfs_take_turn(struct arckfs_job *job, uint64_t queue);
/* It reads the client's granted pages. That takes a turn. */
void arckfs_read_grant(struct arckfs_job *job, struct client *client);
/* Whoever waits for space waits for it. */
void arckfs_note_frees_space(struct arckfs_job *job);
void arckfs_post(struct arckfs_job *job);
/*
 * Posts it, and returns that the request waits for it. That is not offered again until the job has
 * ended, and keeps its spots meanwhile.
 */
ARCKFS_RESULT arckfs_post_for(struct request *request, struct arckfs_job *job);
/* The job that has the turn now, or null. */
struct arckfs_job *arckfs_job_at(const struct pool *pool, uint64_t queue);

/*
 * Waits for the jobs that free space, up to the request's `freeing_mark`. With a file, it waits
 * only for orders about that.
 */
ARCKFS_RESULT arckfs_await_freeing(const struct request *request, uint32_t inode);
/* Waits while a job may have adopted the file of this generation only in part. */
ARCKFS_RESULT arckfs_await_adoption(struct pool *pool, uint64_t generation);

static inline bool arckfs_has_jobs(const struct pool *pool)
{
	return pool->queued_jobs.first || pool->ready_jobs.first || pool->taken_jobs.first;
}

/* These do the work of the functions in core.h. */
struct arckfs_job *arckfs_take_job(struct pool *pool);
int arckfs_reserve_for(struct arckfs_job *job, struct arckfs_reservation *reservation);
void arckfs_end_promises(struct arckfs_job *job);
void arckfs_finish_job(struct arckfs_job *job, int result);
/* Makes a job that has been taken wait for another verifier. */
void arckfs_put_job_back(struct arckfs_job *job);
/* Frees a job without finishing it. */
void arckfs_drop_job(struct arckfs_job *job);
