/*
 * Takes requests to the core.
 *
 * A caller offers its own. One that has to wait stays with the core, and whoever runs that next
 * answers it. The caller sleeps meanwhile: it can be killed, and a signal can have it withdraw.
 */
#include <linux/pid_namespace.h>
#include <linux/sched/signal.h>

#include "controller/kernel/kernel.h"
#include "controller/kernel/trace.h"

enum {
	/* A client says when its call began. It is believed only this far back. */
	MAX_SENIORITY_NS = NSEC_PER_SEC,
	MAX_PATIENCE_NS = NSEC_PER_SEC,
};

struct pending {
	struct kref refs; /* the caller's, and the core's */
	struct completion answered;
	struct arckfs_client *client;
	const struct cred *cred;
	u64 asked_ns;
	struct arckfs_pending in_core;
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
int arckfs_take_up(struct arckfs_platform *pool, struct arckfs_pending *in_core)
{
	const struct pending *pending = container_of(in_core, struct pending, in_core);
	const struct arckfs_client *client = pending->client;
	const u32 op = in_core->request.op;

	if (op == ARCKFS_OP_IDENTIFY)
		return 0;
	if (!client->identified)
		return -EPROTO;
	if (op != ARCKFS_OP_LEASE && op != ARCKFS_OP_PRIVILEGED && op != ARCKFS_OP_LOOKUP &&
	    op != ARCKFS_OP_MAP && op != ARCKFS_OP_SURVEY && op != ARCKFS_OP_LOCATE &&
	    op != ARCKFS_OP_RUN && op != ARCKFS_OP_AHEAD)
		return 0;
	return same_user(pending->cred, client->identified) ? 0 : -EKEYEXPIRED;
}

/* A caller withdraws under the pool's lock, and so needs no mark of what is in hand. */
void arckfs_put_down(struct arckfs_platform *pool, struct arckfs_pending *in_core)
{
}

void arckfs_answer(struct arckfs_platform *pool, struct arckfs_pending *in_core)
{
	struct pending *pending = container_of(in_core, struct pending, in_core);
	const struct arckfs_origin *origin = &in_core->origin;
	struct arckfs_client *client = pending->client;

	if (in_core->request.op == ARCKFS_OP_IDENTIFY && !in_core->reply.result) {
		put_cred(client->identified);
		client->identified = get_cred(pending->cred);
	}
	if (origin->contended)
		trace_arckfs_recall_wait(arckfs_node_number(pool), client->pid, origin->contended,
					 ktime_get_ns() - origin->arrived_ns);
	trace_arckfs_request(arckfs_node_number(pool), client->pid, in_core->request.op,
			     in_core->reply.result);
	__clear_bit(origin->worker, client->queued);
	complete_all(&pending->answered);
	kref_put(&pending->refs, free_pending);
}

/* Under the pool's lock. Returns the result of a request that the core is not to have. */
static int let_in(struct arckfs_platform *pool, const struct pending *pending)
{
	struct arckfs_client *client = pending->client;
	int error;

	if (READ_ONCE(client->dead))
		return -ENXIO;
	if (pending->in_core.request.op != ARCKFS_OP_IDENTIFY)
		return 0;
	if (pending->cred->user_ns != &init_user_ns)
		return -EPERM;
	error = arckfs_core_admit(pool->core, client->number, client->control,
				  &pending->in_core.origin.identity);
	client->admitted |= !error;
	return error;
}

/* A worker has one request with the core at most, since a request can outlive its caller. */
static int submit(struct arckfs_platform *pool, struct pending *pending)
{
	struct arckfs_pending *in_core = &pending->in_core;
	int error = mutex_lock_killable(&pool->lock);

	if (error)
		return error;
	if (READ_ONCE(pool->closed))
		error = -ENXIO;
	else if (test_bit(in_core->origin.worker, pending->client->queued))
		error = -EBUSY;
	else
		in_core->reply.result = let_in(pool, pending);
	if (!error && in_core->reply.result) {
		complete_all(&pending->answered);
	} else if (!error) {
		__set_bit(in_core->origin.worker, pending->client->queued);
		kref_get(&pending->refs);
		arckfs_core_submit(pool->core, in_core);
	}
	arckfs_leave_core(pool);
	return error;
}

/* The pool's thread answers every request before the core ends. */
static void withdraw(struct arckfs_platform *pool, struct pending *pending)
{
	mutex_lock(&pool->lock);
	if (!completion_done(&pending->answered) && arckfs_has_core(pool))
		arckfs_core_withdraw(pool->core, &pending->in_core);
	arckfs_leave_core(pool);
}

/* Sleeps until the request is answered, or a signal has come and its patience is used up. */
static bool is_interrupted(struct pending *pending, const struct arckfs_asking *asking)
{
	const u64 end_ns = pending->asked_ns + min_t(u64, asking->patience_ns, MAX_PATIENCE_NS);
	u32 alerted;
	s64 left_ns;

	if (get_user(alerted, (u32 __user *)u64_to_user_ptr(asking->alerted)))
		alerted = 1;
	if (!alerted &&
	    !wait_for_completion_state(&pending->answered, TASK_INTERRUPTIBLE | TASK_FREEZABLE))
		return false;
	left_ns = end_ns - ktime_get_ns();
	return left_ns <= 0 || wait_for_completion_killable_timeout(
				       &pending->answered, nsecs_to_jiffies(left_ns) + 1) <= 0;
}

static int await_answer(struct arckfs_platform *pool, struct pending *pending,
			const struct arckfs_asking *asking)
{
	int error;

	if (completion_done(&pending->answered))
		return 0;
	if (asking->alerted && is_interrupted(pending, asking))
		withdraw(pool, pending);
	error = wait_for_completion_state(&pending->answered, TASK_KILLABLE | TASK_FREEZABLE);
	if (error)
		withdraw(pool, pending);
	if (error || pending->in_core.reply.result != -EINTR)
		return error;
	return signal_pending(current) ? -ERESTARTSYS : -EINTR;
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
	pending->asked_ns = now_ns;
	pending->in_core.origin = (struct arckfs_origin){
		.client = client->number,
		.worker = worker,
		.sequence = atomic64_inc_return(&client->pool->requests),
		.call = arckfs_area_call_of(client, worker),
		.arrived_ns = now_ns,
		.identity = {{__kuid_val(cred->euid), __kgid_val(cred->egid),
			      cred->group_info->ngroups, (const u32 *)cred->group_info->gid},
			     task_tgid_nr(current)},
	};
	pending->in_core.origin.rank =
		now_ns - min_t(u64, now_ns - pending->in_core.origin.call, MAX_SENIORITY_NS);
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
	if (copy_from_user(&pending->in_core.request, u64_to_user_ptr(asking->request),
			   sizeof(pending->in_core.request)))
		error = -EFAULT;
	else
		error = arckfs_area_back_for(client, pending->in_core.request.op);
	if (!error)
		error = submit(client->pool, pending)
				?: await_answer(client->pool, pending, asking);
	if (!error)
		renumber_reply(&pending->in_core.request, &pending->in_core.reply);
	if (!error && copy_to_user(u64_to_user_ptr(asking->reply), &pending->in_core.reply,
				   arckfs_reply_bytes(pending->in_core.request.op)))
		error = -EFAULT;
	kref_put(&pending->refs, free_pending);
	return error;
}

long arckfs_nudge(struct arckfs_client *client, u32 nudges)
{
	struct arckfs_platform *pool = client->pool;
	const int error = mutex_lock_killable(&pool->lock);

	if (error)
		return error;
	if (!READ_ONCE(pool->closed) && !READ_ONCE(client->dead))
		arckfs_core_nudge(pool->core, client->number, nudges);
	arckfs_leave_core(pool);
	return 0;
}
