/*
 * Upcalls. The pool's thread posts one and sleeps. The verifier takes it, has its verdicts
 * committed, and answers. If it dies first, the upcall has happened if a verdict was committed.
 */
#include <linux/hrtimer.h>
#include <linux/sched/signal.h>

#include "controller/kernel/kernel.h"
#include "controller/kernel/trace.h"

enum {
	SLOW_ANSWER_SECONDS = 10
};

/* ---- The verifier's side ---- */

static void hear(struct arckfs_link *link)
{
	WRITE_ONCE(link->heard_ns, ktime_get_ns());
}

static void set_state(struct arckfs_link *link, int state)
{
	WRITE_ONCE(link->state, state);
	wake_up_all(&link->changed);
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
	mutex_lock(&pool->link.lock);
	hear(&pool->link);
	set_verifier(pool, get_pid(task_tgid(current)));
	mutex_unlock(&pool->link.lock);
	pr_info_ratelimited("%s: the verifier is up, as pid %d\n", pool->name,
			    task_tgid_nr(current));
	arckfs_stir(pool);
}

/* The verifier has gone. An upcall in flight has happened if one of its verdicts was committed. */
void arckfs_link_detach(struct arckfs_platform *pool)
{
	struct arckfs_link *link = &pool->link;

	mutex_lock(&link->lock);
	if (!READ_ONCE(pool->closed))
		pr_notice_ratelimited(
			"%s: the verifier, pid %d, is down; hand-offs wait for another\n",
			pool->name, pid_nr(link->verifier));
	set_verifier(pool, NULL);
	if (link->state == LINK_TAKEN && !READ_ONCE(pool->lost))
		arckfs_tables_count(&pool->tables); /* it may have corrected a bitmap */
	if (link->state == LINK_POSTED || link->state == LINK_TAKEN) {
		link->upcall.result = link->committed ? 0 : ARCKFS_WAIT_VERIFIER;
		set_state(link, LINK_ANSWERED);
	}
	mutex_unlock(&link->lock);
	wake_up_all(&link->changed);
}

/* Waits at most that long for the verifier to go. Returns whether it has. */
bool arckfs_link_await_end(struct arckfs_platform *pool, long jiffies_left)
{
	return wait_event_timeout(pool->link.changed, !READ_ONCE(pool->link.verifier),
				  jiffies_left) != 0;
}

/* Kills the verifier, if there is one. Its death ends the upcall that it has not answered. */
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

/* Waits for an upcall to be posted, and copies it to the verifier, which has then taken it. */
long arckfs_link_next(struct arckfs_platform *pool, struct arckfs_inbox __user *inbox)
{
	struct arckfs_link *link = &pool->link;
	const struct arckfs_upcall *upcall = &link->upcall;
	u64 timeout_ns;
	long error;

	if (get_user(timeout_ns, &inbox->timeout_ns))
		return -EFAULT;
	hear(link);
	error = wait_event_interruptible_hrtimeout(link->changed,
						   READ_ONCE(link->state) == LINK_POSTED ||
							   completion_done(&pool->finished),
						   min_t(u64, timeout_ns, KTIME_MAX));
	if (error)
		return error;
	mutex_lock(&link->lock);
	if (link->state != LINK_POSTED)
		error = completion_done(&pool->finished) ? READ_ONCE(pool->lost) ?: -ESHUTDOWN
							 : -ETIME;
	else if (copy_to_user(&inbox->upcall, upcall, sizeof(*upcall)) ||
		 copy_to_user(inbox->groups, link->groups, upcall->group_count * sizeof(u32)) ||
		 copy_to_user(inbox->numbers, link->numbers, upcall->number_count * sizeof(u32)))
		error = -EFAULT;
	else
		WRITE_ONCE(link->state, LINK_TAKEN);
	mutex_unlock(&link->lock);
	return error;
}

/*
 * Commits the verdict that the verifier has stored in the journal. The pool's thread is asleep in
 * the core, so this thread is the only one that touches it.
 */
long arckfs_link_commit(struct arckfs_platform *pool, struct arckfs_verdict __user *address)
{
	struct arckfs_tables *tables = &pool->tables;
	struct arckfs_verdict verdict;
	long error;

	if (copy_from_user(&verdict, address, sizeof(verdict)))
		return -EFAULT;
	hear(&pool->link);
	mutex_lock(&pool->link.lock);
	error = pool->link.state == LINK_TAKEN ? arckfs_set_space(tables, &verdict.space) : -EPROTO;
	if (!error)
		error = arckfs_journal_commit(tables, tables->journal, verdict.count);
	if (!error) {
		pool->link.committed = true;
		verdict.space = arckfs_get_space(tables);
	}
	mutex_unlock(&pool->link.lock);
	return error ?: copy_to_user(address, &verdict, sizeof(verdict)) ? -EFAULT : 0;
}

/* Ends the upcall that the verifier has taken, and wakes the pool's thread. */
long arckfs_link_answer(struct arckfs_platform *pool, const struct arckfs_upcall __user *address)
{
	struct arckfs_link *link = &pool->link;
	struct arckfs_upcall answer;
	long error;

	if (copy_from_user(&answer, address, sizeof(answer)))
		return -EFAULT;
	if (answer.result > 0 || answer.result < -MAX_ERRNO)
		return -EINVAL;
	mutex_lock(&link->lock);
	error = link->state == LINK_TAKEN ? arckfs_set_space(&pool->tables, &answer.space)
					  : -EPROTO;
	if (!error) {
		link->upcall = answer;
		set_state(link, LINK_ANSWERED);
	}
	mutex_unlock(&link->lock);
	return error;
}

/* ---- The core's side ---- */

/* A client that is running the core itself must not wait for the verifier. */
bool arckfs_verifier_present(struct arckfs_platform *pool)
{
	return current == pool->thread && READ_ONCE(pool->link.verifier) && !READ_ONCE(pool->lost);
}

/*
 * Posts the upcall, and sleeps until it is answered or the verifier dies. The answer replaces it.
 */
static ARCKFS_RESULT call_up(struct arckfs_platform *pool, struct arckfs_upcall *upcall,
			     const struct arckfs_credentials *who, const u32 *numbers)
{
	struct arckfs_link *link = &pool->link;

	upcall->space = arckfs_get_space(&pool->tables);
	upcall->result = ARCKFS_WAIT_VERIFIER;
	if (who) {
		upcall->uid = who->uid;
		upcall->gid = who->gid;
		upcall->group_count = who->group_count;
	}
	mutex_lock(&link->lock);
	link->upcall = *upcall;
	link->groups = who ? who->groups : NULL;
	link->numbers = numbers;
	link->committed = false;
	set_state(link, link->verifier ? LINK_POSTED : LINK_ANSWERED);
	mutex_unlock(&link->lock);

	if (!wait_event_idle_timeout(link->changed, READ_ONCE(link->state) == LINK_ANSWERED,
				     SLOW_ANSWER_SECONDS * HZ))
		pr_warn_ratelimited(
			"%s: the verifier has not answered in %d s; all requests wait\n",
			pool->name, SLOW_ANSWER_SECONDS);
	wait_event_idle(link->changed, READ_ONCE(link->state) == LINK_ANSWERED);
	mutex_lock(&link->lock);
	*upcall = link->upcall;
	WRITE_ONCE(link->state, LINK_IDLE);
	mutex_unlock(&link->lock);
	return upcall->result;
}

/*
 * Keeps the client and its trust group off their granted pages, if the verifier is to read those.
 * A fault there waits until the upcall has ended.
 */
int arckfs_ask_verifier(struct arckfs_platform *pool, struct arckfs_upcall *upcall,
			const struct arckfs_credentials *who, const uint32_t *numbers)
{
	const bool settles = upcall->kind == ARCKFS_UP_SETTLE;
	const u32 client = upcall->client;
	const struct arckfs_client_record *writer = &pool->tables.clients[client];
	const u32 inode =
		settles && upcall->number_count ? pool->tables.leases[numbers[0]].inode : 0;
	const u64 rollbacks = writer->rollbacks;
	const u64 start_ns = ktime_get_ns();
	int result;

	if (!arckfs_verifier_present(pool))
		return ARCKFS_WAIT_VERIFIER;
	if (!settles && upcall->kind != ARCKFS_UP_REPLAY && upcall->kind != ARCKFS_UP_ADOPT)
		return call_up(pool, upcall, who, numbers);
	arckfs_pause_grant(pool, client, true);
	result = call_up(pool, upcall, who, numbers);
	arckfs_pause_grant(pool, client, false);
	if (settles && !result)
		trace_arckfs_settle(arckfs_node_number(pool), writer->pid, inode, upcall->handoff,
				    writer->rollbacks != rollbacks, ktime_get_ns() - start_ns);
	return result;
}
