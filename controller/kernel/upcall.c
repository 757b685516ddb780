/*
 * Upcalls. Each of the verifier's threads takes a job, has its verdicts committed, and answers. The
 * pool's lock is held only inside those calls, so a verifier that hangs holds up only its jobs.
 */
#include <linux/hrtimer.h>
#include <linux/sched/signal.h>

#include "controller/kernel/kernel.h"
#include "controller/kernel/trace.h"

/* A job as the verifier is to have it, so that it can be copied out with no lock held. */
struct parcel {
	struct arckfs_upcall upcall;
	u32 lists[]; /* its groups, and then its numbers */
};

bool arckfs_verifier_present(struct arckfs_platform *pool)
{
	return pool->link.verifier && !READ_ONCE(pool->lost);
}

void arckfs_offer_job(struct arckfs_platform *pool)
{
	atomic_inc(&pool->link.offers);
	wake_up(&pool->link.offered);
}

static void set_verifier(struct arckfs_platform *pool, struct pid *verifier)
{
	spin_lock(&pool->slots_lock);
	swap(pool->link.verifier, verifier);
	spin_unlock(&pool->slots_lock);
	put_pid(verifier);
}

/* Makes the calling process the verifier of a pool that has none. */
void arckfs_link_attach(struct arckfs_platform *pool)
{
	WRITE_ONCE(pool->link.heard_ns, ktime_get_ns());
	set_verifier(pool, get_pid(task_tgid(current)));
	arckfs_core_verifier_arrived(pool->core);
	pr_info_ratelimited("%s: the verifier is up, as pid %d\n", pool->name,
			    task_tgid_nr(current));
}

void arckfs_link_detach(struct arckfs_platform *pool)
{
	mutex_lock(&pool->lock);
	if (!READ_ONCE(pool->closed))
		pr_notice_ratelimited(
			"%s: the verifier, pid %d, is down; hand-offs wait for another\n",
			pool->name, pid_nr(pool->link.verifier));
	set_verifier(pool, NULL);
	if (arckfs_has_core(pool))
		arckfs_core_verifier_left(pool->core);
	arckfs_leave_core(pool);
	wake_up_all(&pool->link.ended);
}

/* Waits at most that long for the verifier to go. Returns whether it has. */
bool arckfs_link_await_end(struct arckfs_platform *pool, long jiffies_left)
{
	return wait_event_timeout(pool->link.ended, !READ_ONCE(pool->link.verifier),
				  jiffies_left) != 0;
}

/* Kills the verifier, if there is one. */
void arckfs_link_kill(struct arckfs_platform *pool)
{
	struct pid *verifier;

	spin_lock(&pool->slots_lock);
	verifier = get_pid(pool->link.verifier);
	spin_unlock(&pool->slots_lock);
	if (!verifier)
		return;
	pr_err("%s: killing the verifier, pid %d, which does not answer\n", pool->name,
	       pid_nr(verifier));
	kill_pid(verifier, SIGKILL, 1);
	put_pid(verifier);
}

/* Takes the pool's lock for one of the verifier's calls; or says why there can be no more. */
static int enter(struct arckfs_platform *pool)
{
	WRITE_ONCE(pool->link.heard_ns, ktime_get_ns());
	mutex_lock(&pool->lock);
	if (!READ_ONCE(pool->lost) && !completion_done(&pool->finished)) {
		pool->may_block = true;
		return 0;
	}
	mutex_unlock(&pool->lock);
	return READ_ONCE(pool->lost) ?: -ESHUTDOWN;
}

/* The same, and returns the job of that id. The lock is held unless this fails. */
static struct arckfs_job *enter_job(struct arckfs_platform *pool, u64 id)
{
	const int error = enter(pool);
	struct arckfs_job *job = error ? ERR_PTR(error) : arckfs_core_find_job(pool->core, id);

	if (!job)
		arckfs_leave_core(pool);
	return job ?: ERR_PTR(-EPROTO);
}

static struct parcel *wrap(const struct arckfs_job *job)
{
	const u32 groups = job->who.group_count, numbers = job->upcall.number_count;
	struct parcel *parcel = arckfs_must_alloc(struct_size(parcel, lists, groups + numbers));

	parcel->upcall = job->upcall;
	parcel->upcall.uid = job->who.uid;
	parcel->upcall.gid = job->who.gid;
	parcel->upcall.group_count = groups;
	if (groups)
		memcpy(parcel->lists, job->who.groups, groups * sizeof(u32));
	memcpy(parcel->lists + groups, job->numbers, numbers * sizeof(u32));
	return parcel;
}

/* Returns a job that has now been taken; null if none can start; or an error. */
static struct parcel *take(struct arckfs_platform *pool)
{
	const int error = enter(pool);
	const struct arckfs_job *job;
	struct parcel *parcel;

	if (error)
		return ERR_PTR(error);
	job = arckfs_core_take_job(pool->core);
	parcel = job ? wrap(job) : NULL;
	pool->may_block = false;
	mutex_unlock(&pool->lock);
	return parcel;
}

/* Each job wakes one thread, which therefore looks for it even if its time is up. */
static struct parcel *await_job(struct arckfs_platform *pool, ktime_t end)
{
	struct arckfs_link *link = &pool->link;
	DEFINE_WAIT(wait);

	for (bool is_late = false;;) {
		const int offers = atomic_read(&link->offers);
		struct parcel *parcel = take(pool);

		if (parcel || is_late || signal_pending(current))
			return parcel ?: ERR_PTR(is_late ? -ETIME : -EINTR);
		prepare_to_wait_exclusive(&link->offered, &wait, TASK_INTERRUPTIBLE);
		if (atomic_read(&link->offers) == offers && !completion_done(&pool->finished))
			is_late = !schedule_hrtimeout(&end, HRTIMER_MODE_ABS);
		finish_wait(&link->offered, &wait);
	}
}

/* A job that cannot be copied out stays taken, until this verifier has gone. */
long arckfs_link_next(struct arckfs_platform *pool, struct arckfs_inbox __user *inbox)
{
	const struct arckfs_upcall *upcall;
	struct parcel *parcel;
	u64 timeout_ns;
	bool failed;

	if (get_user(timeout_ns, &inbox->timeout_ns))
		return -EFAULT;
	parcel = await_job(pool, ktime_get() + min_t(u64, timeout_ns, KTIME_MAX / 2));
	if (IS_ERR(parcel))
		return PTR_ERR(parcel);
	upcall = &parcel->upcall;
	failed = copy_to_user(&inbox->upcall, upcall, sizeof(*upcall)) ||
		 copy_to_user(inbox->groups, parcel->lists, upcall->group_count * sizeof(u32)) ||
		 copy_to_user(inbox->numbers, parcel->lists + upcall->group_count,
			      upcall->number_count * sizeof(u32));
	arckfs_free(parcel);
	return failed ? -EFAULT : 0;
}

long arckfs_link_reserve(struct arckfs_platform *pool, struct arckfs_reserving __user *address)
{
	struct arckfs_reserving reserving;
	struct arckfs_job *job;
	int error;

	if (copy_from_user(&reserving, address, sizeof(reserving)))
		return -EFAULT;
	job = enter_job(pool, reserving.id);
	if (IS_ERR(job))
		return PTR_ERR(job);
	error = arckfs_core_reserve(job, &reserving.reservation);
	arckfs_leave_core(pool);
	return error ?: copy_to_user(address, &reserving, sizeof(reserving)) ? -EFAULT : 0;
}

/* No signal ends this, so only the loss of the pool leaves a backlog unfinished. */
static long commit_backlog(struct arckfs_platform *pool, const struct arckfs_verdict *verdict)
{
	int result = 1;

	for (bool has_started = false; result > 0; has_started = true) {
		struct arckfs_job *job = enter_job(pool, verdict->id);

		if (IS_ERR(job))
			return PTR_ERR(job);
		result = has_started ? arckfs_core_step_backlog(job)
				     : arckfs_core_start_backlog(job, verdict->count) ?: 1;
		arckfs_leave_core(pool);
		cond_resched();
	}
	return result;
}

long arckfs_link_commit(struct arckfs_platform *pool, const struct arckfs_verdict __user *address)
{
	struct arckfs_journal_record *records;
	struct arckfs_verdict verdict;
	struct arckfs_job *job;
	int error;

	if (copy_from_user(&verdict, address, sizeof(verdict)))
		return -EFAULT;
	if (!verdict.records)
		return commit_backlog(pool, &verdict);
	if (verdict.count > ARCKFS_STEP_RECORDS)
		return -EINVAL;
	records = vmemdup_user(u64_to_user_ptr(verdict.records), verdict.count * sizeof(*records));
	if (IS_ERR(records))
		return PTR_ERR(records);
	job = enter_job(pool, verdict.id);
	error = PTR_ERR_OR_ZERO(job);
	if (!error) {
		error = arckfs_core_commit(job, records, verdict.count);
		arckfs_leave_core(pool);
	}
	kvfree(records);
	return error;
}

/* Takes from the answer only what the verifier is to fill in. */
static void take_findings(struct arckfs_upcall *upcall, const struct arckfs_upcall *answer)
{
	if (upcall->kind == ARCKFS_UP_FIND)
		upcall->place = answer->place;
	else if (upcall->kind == ARCKFS_UP_LOCATE)
		upcall->location = answer->location;
	else if (upcall->kind == ARCKFS_UP_NAME_SALVAGE)
		upcall->cleared = answer->cleared;
}

/* Its thread also runs the core, which saves whoever waited a second wake-up. */
long arckfs_link_answer(struct arckfs_platform *pool, const struct arckfs_upcall __user *address)
{
	const struct arckfs_client_record *writer;
	const struct arckfs_upcall *upcall;
	struct arckfs_upcall answer;
	struct arckfs_job *job;

	if (copy_from_user(&answer, address, sizeof(answer)))
		return -EFAULT;
	if (answer.result > 0 || answer.result < -MAX_ERRNO)
		return -EINVAL;
	job = enter_job(pool, answer.id);
	if (IS_ERR(job))
		return PTR_ERR(job);
	take_findings(&job->upcall, &answer);
	upcall = &job->upcall;
	writer = &pool->tables.clients[upcall->client];
	if (upcall->kind == ARCKFS_UP_SETTLE && job->committed)
		trace_arckfs_settle(arckfs_node_number(pool), writer->pid, upcall->settle.inode,
				    upcall->settle.handoff,
				    writer->rollbacks != upcall->settle.rollbacks,
				    ktime_get_ns() - job->taken_ns);
	arckfs_core_finish_job(job, answer.result);
	arckfs_core_run(pool->core);
	arckfs_leave_core(pool);
	return 0;
}
