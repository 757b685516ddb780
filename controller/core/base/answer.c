/* Ends a request, however it has fared. */
#include "controller/core/base/request.h"

/* A call is made again as soon as its signal handlers have run. */
#define RESTART_NS 1000000000

static struct withdrawal *withdrawal_for(struct client *client, const struct arckfs_origin *origin)
{
	return &client->withdrawals[origin->call % KEPT_WITHDRAWALS];
}

/* The call that has waited longest keeps its entry: one rival is enough to have a holder evicted.
 */
static void note_withdrawal(struct client *client, const struct arckfs_pending *pending)
{
	const struct arckfs_origin *origin = &pending->origin;
	struct withdrawal *kept = withdrawal_for(client, origin);
	const uint64_t now_ns = arckfs_now_ns();

	if (now_ns - kept->ended_ns > RESTART_NS || kept->arrived_ns >= origin->arrived_ns)
		*kept = (struct withdrawal){origin->call, origin->arrived_ns, now_ns,
					    pending->request.op};
}

void arckfs_resume_wait(struct client *client, struct arckfs_pending *pending)
{
	struct arckfs_origin *origin = &pending->origin;
	const struct withdrawal *kept = withdrawal_for(client, origin);

	if (kept->ended_ns && kept->call == origin->call && kept->op == pending->request.op &&
	    origin->arrived_ns - kept->ended_ns <= RESTART_NS)
		origin->arrived_ns = kept->arrived_ns;
}

void arckfs_conclude(struct pool *pool, struct arckfs_pending *pending, int result)
{
	struct client *client = pool->clients[pending->origin.client];
	struct arckfs_standing *standing = &pending->standing;

	if (standing->job)
		standing->job->asker = NULL;
	standing->job = NULL;
	arckfs_leave(&pool->queues, &standing->waiter);
	arckfs_unlink(&standing->of_client);
	if (client->surrendering == pending) {
		client->surrendering = NULL;
		arckfs_wake_waiters_for(client);
	}
	if (result == -EINTR)
		note_withdrawal(client, pending);
	/* A half-filled reply might tell of a file that the client was then refused. */
	if (result)
		__builtin_memset(&pending->reply, 0, arckfs_reply_bytes(pending->request.op));
	pending->reply.result = result;
	pending->reply.serial = client->record->serial;
	pending->reply.rollbacks = client->record->rollbacks;
	arckfs_answer(pool->platform, pending);
}

void arckfs_fail_requests(struct client *client, int error)
{
	while (client->requests.first)
		arckfs_conclude(
			client->pool,
			CONTAINER(client->requests.first, arckfs_pending, standing.of_client),
			error);
}

struct arckfs_pending *arckfs_take_up_asker(struct arckfs_job *job)
{
	const int error = job->asker ? arckfs_take_up(job->pool->platform, job->asker) : 0;

	if (error)
		arckfs_conclude(job->pool, job->asker, error);
	return job->asker;
}

void arckfs_pass_result_on(struct arckfs_job *job, int result)
{
	if (job->asker)
		arckfs_conclude(job->pool, job->asker, result);
}
