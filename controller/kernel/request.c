/*
 * Takes requests to the core.
 *
 * A caller runs the core itself if it can do so at once. Whatever has to wait, for another client
 * or for the verifier, goes to the pool's thread; so a caller can always be killed.
 */
#include <linux/hrtimer.h>
#include <linux/pid_namespace.h>
#include <linux/sched/signal.h>

#include "controller/kernel/kernel.h"
#include "controller/kernel/trace.h"

enum {
	TEND_NS = 100 * NSEC_PER_MSEC,
	STIRRED_TEND_NS = 5 * NSEC_PER_MSEC,
	MIN_POLL_NS = 10 * NSEC_PER_USEC,
	MAX_POLL_NS = 2 * NSEC_PER_MSEC,
	/* A client says when its call began. It is believed only this far back. */
	MAX_SENIORITY_NS = NSEC_PER_SEC,
};

struct pending {
	struct kref refs; /* the caller's, and the queue's */
	struct list_head in_queue;
	struct completion answered;
	struct arckfs_client *client;
	const struct cred *cred;
	struct arckfs_origin origin;
	struct arckfs_request request;
	struct arckfs_reply reply;
};

static void free_pending(struct kref *refs)
{
	struct pending *pending = container_of(refs, struct pending, refs);

	arckfs_put_client(pending->client);
	put_cred(pending->cred);
	kfree(pending);
}

static bool same_user(const struct cred *one, const struct cred *other)
{
	const struct group_info *groups = one->group_info;

	return uid_eq(one->euid, other->euid) && gid_eq(one->egid, other->egid) &&
	       (groups == other->group_info ||
		(groups->ngroups == other->group_info->ngroups &&
		 !memcmp(groups->gid, other->group_info->gid, groups->ngroups * sizeof(kgid_t))));
}

/*
 * The core judges by the user that a client last identified as, so that must still be the caller.
 */
static int check_caller(struct arckfs_platform *pool, const struct pending *pending)
{
	struct arckfs_client *client = pending->client;
	const u32 op = pending->request.op;
	int error;

	if (READ_ONCE(client->dead))
		return -ENXIO;
	if (READ_ONCE(pool->lost))
		return -EIO;
	if (op == ARCKFS_OP_IDENTIFY) {
		if (pending->cred->user_ns != &init_user_ns)
			return -EPERM;
		error = arckfs_core_admit(pool->core, client->number, client->control,
					  &pending->origin.identity);
		client->admitted |= !error;
		return error;
	}
	if (!client->identified)
		return -EPROTO;
	if (op != ARCKFS_OP_LEASE && op != ARCKFS_OP_PRIVILEGED && op != ARCKFS_OP_LOOKUP &&
	    op != ARCKFS_OP_MAP && op != ARCKFS_OP_SURVEY && op != ARCKFS_OP_LOCATE &&
	    op != ARCKFS_OP_RUN)
		return 0;
	return same_user(pending->cred, client->identified) ? 0 : -EKEYEXPIRED;
}

/* Offers a request to the core, under the pool's lock. Returns whether it has been answered. */
static bool offer(struct arckfs_platform *pool, struct pending *pending)
{
	struct arckfs_client *client = pending->client;
	const int error = check_caller(pool, pending);

	if (error) {
		memset(&pending->reply, 0, sizeof(pending->reply));
		pending->reply.result = error;
	} else if (arckfs_core_serve(pool->core, &pending->origin, &pending->request,
				     &pending->reply)) {
		return false;
	}
	if (pending->request.op == ARCKFS_OP_IDENTIFY && !pending->reply.result) {
		put_cred(client->identified);
		client->identified = get_cred(pending->cred);
	}
	if (pending->origin.contended)
		trace_arckfs_recall_wait(arckfs_node_number(pool), client->pid,
					 pending->origin.contended,
					 ktime_get_ns() - pending->origin.arrived_ns);
	trace_arckfs_request(arckfs_node_number(pool), client->pid, pending->request.op,
			     pending->reply.result);
	return true;
}

/*
 * Only the pool's thread may: a client's can be throttled, and would be with the pool's lock held.
 */
bool arckfs_may_block(struct arckfs_platform *pool)
{
	if (current != pool->thread)
		return false;
	cond_resched();
	return true;
}

static bool serve_here(struct arckfs_platform *pool, struct pending *pending)
{
	const u32 op = pending->request.op;
	bool answered = false;

	/* These also free orphans or shares, or read whole tables, which can take long. */
	if (op == ARCKFS_OP_COMMIT || op == ARCKFS_OP_SURRENDER || op == ARCKFS_OP_STATUS ||
	    op == ARCKFS_OP_SHARE || op == ARCKFS_OP_SURVEY || op == ARCKFS_OP_LOCATE ||
	    op == ARCKFS_OP_RUN || !mutex_trylock(&pool->lock))
		return false;
	if (!READ_ONCE(pool->closed) && list_empty(&pool->queue) && list_empty(&pool->arrivals)) {
		arckfs_core_begin_pass(pool->core);
		answered = offer(pool, pending);
	}
	mutex_unlock(&pool->lock);
	return answered;
}

/* A worker has one request in the queue at most, since a request can outlive its caller. */
static int serve_in_thread(struct arckfs_platform *pool, struct pending *pending)
{
	bool closed;

	if (test_and_set_bit(pending->origin.worker, pending->client->queued))
		return -EBUSY;
	spin_lock(&pool->slots_lock);
	closed = pool->closed;
	if (!closed) {
		kref_get(&pending->refs);
		list_add_tail(&pending->in_queue, &pool->arrivals);
	}
	spin_unlock(&pool->slots_lock);
	if (closed) {
		clear_bit(pending->origin.worker, pending->client->queued);
		return -ENXIO;
	}
	wake_up(&pool->work);
	return wait_for_completion_state(&pending->answered, TASK_KILLABLE | TASK_FREEZABLE);
}

static struct pending *new_pending(struct arckfs_client *client, u32 worker)
{
	const struct cred *cred = current_cred();
	const u64 now_ns = ktime_get_ns();
	struct pending *pending = kzalloc(sizeof(*pending), GFP_KERNEL_ACCOUNT);

	if (!pending)
		return NULL;
	kref_init(&pending->refs);
	kref_get(&client->refs);
	init_completion(&pending->answered);
	pending->client = client;
	pending->cred = get_cred(cred);
	pending->origin = (struct arckfs_origin){
		.client = client->number,
		.worker = worker,
		.sequence = atomic64_inc_return(&client->pool->requests),
		.call = READ_ONCE(client->control->workers[worker].call),
		.arrived_ns = now_ns,
		.identity = {{__kuid_val(cred->euid), __kgid_val(cred->egid),
			      cred->group_info->ngroups, (const u32 *)cred->group_info->gid},
			     task_tgid_nr(current)},
	};
	pending->origin.rank = now_ns - min_t(u64, now_ns - pending->origin.call, MAX_SENIORITY_NS);
	return pending;
}

/* As the caller's namespace numbers a living process of the first; zero if it is not in there. */
static void renumber(u32 *pid)
{
	rcu_read_lock();
	*pid = pid_vnr(find_pid_ns(*pid, &init_pid_ns));
	rcu_read_unlock();
}

/* An offender may be long dead, and its number another's. */
static void renumber_reply(const struct arckfs_request *request, struct arckfs_reply *reply)
{
	if (task_active_pid_ns(current) == &init_pid_ns)
		return;
	if (request->op == ARCKFS_OP_LOCK && reply->lock.pid > 0)
		renumber((u32 *)&reply->lock.pid);
	if (request->op == ARCKFS_OP_STATUS) {
		renumber(&reply->status.waiting_for_pid);
		reply->status.last_rollback.pid = 0;
	}
	for (u32 i = 0; request->op == ARCKFS_OP_SURVEY && i < reply->survey.count; i++) {
		struct arckfs_fact *fact = &reply->survey.facts[i];

		if (request->survey.topic == ARCKFS_ABOUT_ROLLBACKS)
			fact->who.pid = 0;
		renumber(&fact->who.pid);
		if (request->survey.topic == ARCKFS_ABOUT_WAITS)
			renumber(&fact->wait.holder.pid);
	}
}

long arckfs_ask(struct arckfs_client *client, const struct arckfs_asking *asking)
{
	struct pending *pending;
	long error = 0;

	if (asking->worker >= ARCKFS_MAX_WORKERS)
		return -EINVAL;
	pending = new_pending(client, asking->worker);
	if (!pending)
		return -ENOMEM;
	if (copy_from_user(&pending->request, u64_to_user_ptr(asking->request),
			   sizeof(pending->request)))
		error = -EFAULT;
	else if (!serve_here(client->pool, pending))
		error = serve_in_thread(client->pool, pending);
	if (!error)
		renumber_reply(&pending->request, &pending->reply);
	if (!error &&
	    copy_to_user(u64_to_user_ptr(asking->reply), &pending->reply, sizeof(pending->reply)))
		error = -EFAULT;
	kref_put(&pending->refs, free_pending);
	return error;
}

long arckfs_nudge(struct arckfs_client *client, u32 nudges)
{
	arckfs_stir(client->pool);
	return 0;
}

/* ---- The pool's thread ---- */

static void queue_arrivals(struct arckfs_platform *pool)
{
	struct pending *pending, *next, *before;
	LIST_HEAD(arrivals);

	spin_lock(&pool->slots_lock);
	list_splice_init(&pool->arrivals, &arrivals);
	spin_unlock(&pool->slots_lock);
	list_for_each_entry_safe(pending, next, &arrivals, in_queue) {
		list_for_each_entry_reverse(before, &pool->queue, in_queue)
			if (before->origin.rank <= pending->origin.rank)
				break;
		list_move(&pending->in_queue, &before->in_queue);
		cond_resched();
	}
}

/* Offers each queued request once, the most senior first. Returns whether it answered any. */
static bool make_pass(struct arckfs_platform *pool)
{
	struct pending *pending, *next;
	bool answered = false;

	queue_arrivals(pool);
	arckfs_core_begin_pass(pool->core);
	list_for_each_entry_safe(pending, next, &pool->queue, in_queue) {
		const bool caller_killed = kref_read(&pending->refs) == 1;

		cond_resched();
		if (!caller_killed && !offer(pool, pending))
			continue;
		answered = true;
		list_del(&pending->in_queue);
		clear_bit(pending->origin.worker, pending->client->queued);
		complete(&pending->answered);
		kref_put(&pending->refs, free_pending);
	}
	return answered;
}

/* Does the housekeeping. Returns whether the pool will need more without being stirred. */
static bool tend(struct arckfs_platform *pool)
{
	WRITE_ONCE(pool->stirred, false);
	smp_mb(); /* so that a stir is never lost */
	for (u32 number = 0; number < ARCKFS_MAX_CLIENTS; number++) {
		const struct arckfs_client *client = arckfs_client_at(pool, number);

		if (client && READ_ONCE(client->dead) && !client->admitted)
			arckfs_client_reaped(pool, number);
	}
	return arckfs_core_tend(pool->core) || !bitmap_empty(pool->taken, ARCKFS_MAX_CLIENTS);
}

void arckfs_stir(struct arckfs_platform *pool)
{
	smp_store_release(&pool->stirred, true);
	wake_up(&pool->work);
}

static bool has_work(struct arckfs_platform *pool, bool was_stirred)
{
	return !list_empty(&pool->arrivals) || READ_ONCE(pool->closed) ||
	       READ_ONCE(pool->stirred) != was_stirred;
}

int arckfs_run_pool(void *argument)
{
	struct arckfs_platform *pool = argument;
	u64 answered_ns = 0;
	u64 tended_ns = 0;
	bool needed = true;
	bool closed;

	current->timer_slack_ns = NSEC_PER_USEC;
	do {
		const bool stirred = READ_ONCE(pool->stirred);
		const u64 interval_ns = stirred ? STIRRED_TEND_NS : TEND_NS;
		ktime_t sleep_ns = needed || stirred ? interval_ns : KTIME_MAX;

		/* Nothing says when a holder gets out of the way, so that is polled for. */
		if (!list_empty(&pool->queue))
			sleep_ns = clamp_t(u64, (ktime_get_ns() - answered_ns) / 8, MIN_POLL_NS,
					   MAX_POLL_NS);
		wait_event_interruptible_hrtimeout(pool->work, has_work(pool, stirred), sleep_ns);

		closed = smp_load_acquire(&pool->closed);
		mutex_lock(&pool->lock);
		if (list_empty(&pool->queue))
			answered_ns = ktime_get_ns();
		if (make_pass(pool))
			answered_ns = ktime_get_ns();
		if (!READ_ONCE(pool->lost) &&
		    (closed || ktime_get_ns() - tended_ns >= interval_ns)) {
			needed = tend(pool);
			tended_ns = ktime_get_ns();
		}
		mutex_unlock(&pool->lock);
	} while (!closed);
	complete_all(&pool->finished);
	wake_up_all(&pool->link.changed);
	return 0;
}
