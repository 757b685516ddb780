/*
 * Puts a recall off, so that every client gets work done.
 *
 * A call may need several requests. It has a *priority hold*: until it ends, younger calls take
 * nothing from its client, so the oldest call always finishes. And a set's holder has a *slice*: it
 * keeps the set for many hand-offs' time, but only until it pauses for a small part of one.
 */
#include "controller/core/leases/leases.h"

/* Long enough for a thread that has been answered to be scheduled. */
#define PRIORITY_NS 20000000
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
		 arckfs_now_ns() < hold->until_ns + client->pool->policy.term_ns));
}

void arckfs_hold_priority(const struct request *request)
{
	struct priority_hold *hold = &request->client->holdings->priority;
	const struct arckfs_origin *origin = request->origin;

	if (origin->rank <= hold->rank || origin->call == hold->call ||
	    !still_running(request->client))
		*hold = (struct priority_hold){origin->worker, origin->call, origin->rank,
					       arckfs_now_ns() + PRIORITY_NS};
}

/*
 * A writer that can be evicted has priority for a quarter of the term, and is awaited for the rest.
 */
bool arckfs_has_priority(const struct client *client, bool writer, const struct request *request)
{
	const struct arckfs_policy *policy = &client->pool->policy;

	return request && !client->fallen &&
	       client->holdings->priority.rank < request->origin->rank && still_running(client) &&
	       (arckfs_waited_ns(request) <
			policy->term_ns / (writer && policy->enforcing ? 4 : 1) ||
		(!writer && reads_without_end(client)));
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

bool arckfs_keeps_slice(const struct leases *leases, struct set *set, const struct request *rival)
{
	const struct client *holder = set->leader->client;
	const uint64_t now_ns = arckfs_now_ns();
	const uint64_t held_ns = now_ns - set->since_ns;
	uint32_t progress;

	if (holder->fallen || held_ns >= MIN_SLICE_NS + 16 * leases->settling_ns ||
	    held_ns >= ARCKFS_MAX_SLICE_NS || held_ns >= leases->pool->policy.term_ns / 8)
		return false;
	progress = progress_under(holder, set);
	/* A call with priority is at work, unless it has itself just had to wait. */
	if (progress != set->progress || arckfs_in_the_way(leases, set) ||
	    (rival->pass->number - holder->delay.pass > 1 && still_running(holder))) {
		set->progress = progress;
		set->worked_ns = now_ns;
	}
	return now_ns - set->worked_ns < MIN_PAUSE_NS + leases->settling_ns / 8;
}
