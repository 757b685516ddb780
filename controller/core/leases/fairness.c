/*
 * Puts a recall off, so that every client gets work done.
 *
 * A call may need several requests. It has a *priority hold*: until it ends, younger calls take
 * nothing that it has been given, so the oldest call always finishes. And a set's holder has a
 * *slice*: it keeps the set for many hand-offs' time, but only until it pauses for a small part of
 * one.
 */
#include "controller/core/leases/leases.h"

/* Long enough for a thread that has been answered to be scheduled. */
#define PRIORITY_NS 20000000
/*
 * A long read is given this many times its call's age besides. So one that is cut short gets more
 * the next time, and a reader that has been stopped is soon passed by.
 */
#define LONG_READ_FACTOR 4
#define MIN_SLICE_NS 2000000
#define MIN_PAUSE_NS 5000

/* What the worker that has the living client's priority hold has announced. */
static uint32_t announced_with_priority(const struct client *client)
{
	return LOAD_ONCE(client->control->workers[client->holdings->priority.worker].announced);
}

static bool reads_without_end(const struct client *client)
{
	return announced_with_priority(client) == ARCKFS_ENDLESS_READ &&
	       !(client->pool->policy.enforcing && arckfs_uid_of(client));
}

/* Whether the call that has the priority hold has neither ended nor used up its time. */
static bool still_running(const struct client *client)
{
	const struct priority_hold *hold = &client->holdings->priority;

	return LOAD_ONCE(client->control->workers[hold->worker].call) == hold->call &&
	       (arckfs_now_ns() < hold->until_ns || reads_without_end(client) ||
		(announced_with_priority(client) >= ARCKFS_ENDLESS_READ &&
		 arckfs_now_ns() < hold->until_ns + hold->reading_ns));
}

void arckfs_hold_priority(const struct request *request)
{
	struct priority_hold *hold = &request->client->holdings->priority;
	const struct arckfs_origin *origin = request->origin;
	const uint64_t term_ns = request->client->pool->policy.term_ns;
	const uint64_t now_ns = arckfs_now_ns();
	const uint64_t age_ns = now_ns - origin->call;
	const uint64_t reading_ns =
		age_ns < term_ns / LONG_READ_FACTOR ? age_ns * LONG_READ_FACTOR : term_ns;

	if (origin->rank <= hold->rank || origin->call == hold->call ||
	    !still_running(request->client))
		*hold = (struct priority_hold){origin->worker, origin->call, origin->rank,
					       now_ns + PRIORITY_NS, reading_ns};
}

static void mark_asked(const struct request *request, uint64_t *asked_by)
{
	if (*asked_by != request->client->holdings->priority.call ||
	    !still_running(request->client))
		*asked_by = request->origin->call;
}

void arckfs_note_use(const struct request *request, struct lease *lease)
{
	mark_asked(request, &lease->asked_by);
	if (arckfs_changing_set(lease) && lease->set->leader->client == request->client)
		mark_asked(request, &lease->set->asked_by);
}

/* A long read may have had most of its leases before it began. */
static bool covers(const struct client *client, const struct lease *lease)
{
	const uint64_t call = client->holdings->priority.call;

	return !lease || lease->asked_by == call || reads_without_end(client) ||
	       (arckfs_changing_set(lease) && lease->set->asked_by == call);
}

/*
 * A writer that can be evicted has priority for a quarter of the term, and is awaited for the rest.
 */
int arckfs_await_priority(struct client *client, const struct lease *lease,
			  const struct request *request)
{
	const struct arckfs_policy *policy = &client->pool->policy;
	const struct priority_hold *hold = &client->holdings->priority;
	const bool writer = !lease || arckfs_changing_set(lease);

	if (!request || client->fallen || hold->rank >= request->origin->rank ||
	    !still_running(client) || !covers(client, lease))
		return 0;
	if ((writer || !reads_without_end(client)) &&
	    !arckfs_may_wait(request, policy->term_ns / (writer && policy->enforcing ? 4 : 1)))
		return 0;
	STORE_ONCE(client->control->workers[hold->worker].awaited, 1);
	if (arckfs_now_ns() < hold->until_ns)
		arckfs_wake_by(&client->pool->queues, hold->until_ns);
	arckfs_back_off(&client->pool->queues, hold->until_ns - PRIORITY_NS);
	return arckfs_wait_for(client, ARCKFS_WAIT_HOLDER);
}

/* A number that moves whenever the holder starts a change under this set. */
static uint32_t progress_under(const struct client *holder, const struct set *set)
{
	uint32_t sum = 0;

	for (uint32_t i = 0, workers = arckfs_workers_of(holder); i < workers; i++) {
		const uint32_t progress = LOAD_ONCE(holder->control->workers[i].progress);

		if (arckfs_changing_set(arckfs_lease_at(holder, progress & 0xffff)) == set)
			sum += progress;
	}
	return sum;
}

static bool waits_for_others(const struct client *client)
{
	for_each_in(standing, &client->requests, arckfs_standing, of_client)
		if (standing->wait == ARCKFS_WAIT_HOLDER || standing->wait == ARCKFS_WAIT_TURN)
			return true;
	return false;
}

/* A holder's pause is no event, so a slice is watched. It is short, and the looks grow rarer. */
int arckfs_await_slice(const struct leases *leases, struct set *set, const struct request *rival)
{
	const struct client *holder = set->leader->client;
	const uint64_t settling_ns = holder->holdings->settling_ns;
	const uint64_t pause_ns = MIN_PAUSE_NS + settling_ns / 8;
	const uint64_t now_ns = arckfs_now_ns();
	const uint64_t held_ns = now_ns - set->since_ns;
	uint32_t progress;

	if (holder->fallen || held_ns >= MIN_SLICE_NS + 16 * settling_ns ||
	    held_ns >= ARCKFS_MAX_SLICE_NS || held_ns >= leases->pool->policy.term_ns / 8)
		return 0;
	progress = progress_under(holder, set);
	/* A call with priority is at work, unless it is itself waiting. */
	if (progress != set->progress || arckfs_in_the_way(leases, set) ||
	    (still_running(holder) && !waits_for_others(holder))) {
		set->progress = progress;
		set->worked_ns = now_ns;
	}
	if (now_ns - set->worked_ns >= pause_ns)
		return 0;
	arckfs_wake_by(&leases->pool->queues,
		       set->worked_ns + pause_ns +
			       arckfs_min(arckfs_waited_ns(rival), held_ns) / 8);
	return arckfs_wait_for(holder, ARCKFS_WAIT_HOLDER);
}
