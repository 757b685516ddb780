/* The pool's thread. It runs the core whenever that has something to do, and no caller does. */
#include <linux/hrtimer.h>

#include "controller/kernel/kernel.h"

enum {
	TEND_NS = 100 * NSEC_PER_MSEC,
	SILENCE_SECONDS = 10,
};

/* A client's thread must not: it can be throttled, and would be with the pool's lock held. */
bool arckfs_may_block(struct arckfs_platform *pool)
{
	if (pool->may_block)
		cond_resched();
	return pool->may_block;
}

void arckfs_stir(struct arckfs_platform *pool)
{
	smp_store_release(&pool->stirred, true);
	wake_up(&pool->work);
}

void arckfs_leave_core(struct arckfs_platform *pool)
{
	const bool is_sooner =
		arckfs_has_core(pool) && (pool->planned_ns == ARCKFS_NEVER ||
					  arckfs_core_next_due(pool->core) < pool->planned_ns);

	pool->may_block = false;
	mutex_unlock(&pool->lock);
	if (is_sooner || READ_ONCE(pool->closed))
		arckfs_stir(pool);
}

void arckfs_report_death(struct arckfs_client *client)
{
	set_bit(client->number, client->pool->died);
	smp_store_release(&client->pool->has_deaths, true);
	arckfs_stir(client->pool);
}

void arckfs_report_closed_keeper(struct arckfs_platform *pool)
{
	smp_store_release(&pool->keeper_closed, true);
	arckfs_stir(pool);
}

/* The core may have found a death by itself, and the number be another's by now. */
void arckfs_notice_deaths(struct arckfs_platform *pool)
{
	unsigned int number;

	if (!xchg(&pool->has_deaths, false))
		return;
	for_each_set_bit(number, pool->died, ARCKFS_MAX_CLIENTS) {
		const struct arckfs_client *client;

		test_and_clear_bit(number, pool->died); /* for its barrier */
		client = arckfs_client_at(pool, number);
		if (!client || !smp_load_acquire(&client->dead))
			continue;
		if (client->admitted)
			arckfs_core_died(pool->core, number);
		else
			arckfs_client_reaped(pool, number);
		arckfs_may_block(pool);
	}
}

struct rounds {
	u64 due_ns; /* or ARCKFS_NEVER, if the last found the pool unused */
	u64 warned_of_ns;
	bool has_settled; /* the pool is closed, and no job has come since a thorough look */
};

static void do_rounds(struct arckfs_platform *pool, struct rounds *rounds, u64 now_ns)
{
	const u64 heard_ns = READ_ONCE(pool->link.heard_ns);

	rounds->due_ns = arckfs_core_is_needed(pool->core) ? now_ns + TEND_NS : ARCKFS_NEVER;
	arckfs_core_tend(pool->core, false);
	if (!pool->link.verifier || !arckfs_core_has_jobs(pool->core) ||
	    heard_ns == rounds->warned_of_ns ||
	    (s64)(now_ns - heard_ns) < SILENCE_SECONDS * NSEC_PER_SEC)
		return;
	rounds->warned_of_ns = heard_ns;
	pr_warn_ratelimited("%s: the verifier has not answered in %d s; hand-offs wait\n",
			    pool->name, SILENCE_SECONDS);
}

static bool is_busy(const struct arckfs_platform *pool)
{
	return !arckfs_core_next_due(pool->core) ||
	       (pool->link.verifier && arckfs_core_has_jobs(pool->core));
}

/* A closed pool first settles what the dead have left, if it has a verifier. */
static bool has_wound_down(struct arckfs_platform *pool, struct rounds *rounds)
{
	if (!is_busy(pool) && !rounds->has_settled) {
		arckfs_core_tend(pool->core, true);
		rounds->has_settled = true;
	}
	if (pool->link.verifier && arckfs_core_has_jobs(pool->core))
		rounds->has_settled = false;
	return !is_busy(pool);
}

/* Returns false when the pool has ended. */
static bool take_turn(struct arckfs_platform *pool, struct rounds *rounds)
{
	const bool closed = smp_load_acquire(&pool->closed);
	const u64 now_ns = ktime_get_ns();

	if (READ_ONCE(pool->lost))
		return false;
	arckfs_notice_deaths(pool);
	if (xchg(&pool->keeper_closed, false))
		arckfs_core_keeper_closed(pool->core);
	if (rounds->due_ns == ARCKFS_NEVER)
		rounds->due_ns = now_ns + TEND_NS;
	else if (now_ns >= rounds->due_ns)
		do_rounds(pool, rounds, now_ns);
	arckfs_core_run(pool->core);
	if (closed && has_wound_down(pool, rounds))
		return false;
	pool->planned_ns = min(arckfs_core_next_due(pool->core), rounds->due_ns);
	return true;
}

int arckfs_run_pool(void *argument)
{
	struct arckfs_platform *pool = argument;
	struct rounds rounds = {};

	current->timer_slack_ns = NSEC_PER_USEC;
	for (;;) {
		s64 sleep_ns;

		mutex_lock(&pool->lock);
		pool->may_block = true;
		smp_store_mb(pool->stirred, false);
		if (!take_turn(pool, &rounds))
			break;
		sleep_ns = pool->planned_ns == ARCKFS_NEVER ? KTIME_MAX
							    : pool->planned_ns - ktime_get_ns();
		pool->may_block = false;
		mutex_unlock(&pool->lock);
		if (sleep_ns > 0)
			wait_event_interruptible_hrtimeout(pool->work, READ_ONCE(pool->stirred),
							   sleep_ns);
		cond_resched();
	}
	arckfs_core_fail_all(pool->core, READ_ONCE(pool->lost) ? -EIO : -ENXIO);
	complete_all(&pool->finished);
	pool->may_block = false;
	mutex_unlock(&pool->lock);
	wake_up_all(&pool->link.offered);
	return 0;
}
