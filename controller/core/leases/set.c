/*
 * A set's life: it is held, it is recalled, it falls quiet, and it is verified.
 *
 * A client's thread announces a slot, makes a full fence, and then checks its lease. A recall
 * zeroes the slots of a whole set, makes a full fence, and then looks for announcements. So either
 * the thread sees the recall or the recall sees the thread. Readers check after reading, and are
 * never waited for.
 *
 * A thread that is found is asked for a nudge. It looks for that wish with no fence, and so may
 * miss one that comes just as it finishes. Whoever waits therefore looks again a little later.
 */
#include "controller/core/leases/leases.h"

/* The smaller set is always the one that is joined to another, so no chain is longer. */
#define MAX_JOINS 16

void arckfs_move_set(struct set *set, enum set_state state)
{
	set->state = state;
	arckfs_append(&set->leader->client->holdings->sets[state], &set->of_client);
}

void arckfs_enter_set(struct leases *leases, struct lease *lease, struct set *set)
{
	if (set) {
		lease->next_in_set = set->leader->next_in_set;
		set->leader->next_in_set = lease;
	} else {
		set = arckfs_must_alloc(sizeof(*set));
		*set = (struct set){.leader = lease, .since_ns = arckfs_now_ns()};
		arckfs_move_set(set, SET_HELD);
		if (lease->holder == ARCKFS_TRUST_GROUP)
			arckfs_append(&leases->group_sets, &set->of_groups);
	}
	lease->set = set;
	set->members++;
}

int arckfs_restore_set(struct leases *leases, struct lease *lease)
{
	const struct arckfs_lease_record *records = leases->pool->tables->leases;
	struct lease *leader = lease;

	for (uint32_t joins = 0; records[leader->record].set != leader->slot; joins++) {
		leader = arckfs_lease_at(lease->client, records[leader->record].set);
		if (!leader || leader->record == NO_RECORD || joins > MAX_JOINS ||
		    leader->holder == ARCKFS_TRUST_GROUP)
			return -EUCLEAN;
	}
	if (lease->holder == ARCKFS_TRUST_GROUP &&
	    !(leader == lease && lease->client->record->group))
		return -EUCLEAN;
	if (!leader->set)
		arckfs_enter_set(leases, leader, NULL);
	if (!lease->set)
		arckfs_enter_set(leases, lease, leader->set);
	arckfs_start_recall(lease->set);
	return 0;
}

static void free_set(struct set *set)
{
	arckfs_unlink(&set->of_client);
	arckfs_unlink(&set->of_groups);
	arckfs_free(set);
}

void arckfs_end_set(struct leases *leases, struct set *set)
{
	set->state = SET_DONE;
	for (struct lease *lease = set->leader; lease; lease = lease->next_in_set)
		arckfs_drop_lease(leases, lease);
	free_set(set);
}

/* The smaller set takes the larger's number. In the pool, only its leader's record says so. */
int arckfs_join_sets(struct leases *leases, struct set *one, struct set *other)
{
	struct set *large = one->members < other->members ? other : one;
	struct set *small = large == one ? other : one;
	struct pool *pool = leases->pool;
	struct arckfs_lease_record *stored = &pool->tables->leases[small->leader->record];
	struct arckfs_lease_record record = *stored;

	if (large == small)
		return 0;
	if (large->starting || small->starting)
		return arckfs_wait_for(large->leader->client, ARCKFS_WAIT_VERDICT);
	/* The journal stores words, and `set` is in the one that `client` starts. */
	record.set = large->leader->slot;
	arckfs_add_store(&pool->batch, &stored->client, &record.client, sizeof(uint64_t));
	arckfs_commit_batch(&pool->batch);
	for (struct lease *lease = small->leader, *next; lease; lease = next) {
		next = lease->next_in_set;
		arckfs_enter_set(leases, lease, large);
		arckfs_publish(lease);
	}
	free_set(small);
	return 0;
}

void arckfs_start_recall(struct set *set)
{
	if (set->state != SET_HELD)
		return;
	arckfs_move_set(set, SET_RECALLED);
	set->since_ns = arckfs_now_ns();
	arckfs_start_chore(set->leader->client);
	for (const struct lease *lease = set->leader; lease; lease = lease->next_in_set)
		if (lease->client->control)
			STORE_ONCE(lease->client->control->leases[lease->slot], 0);
	arckfs_full_fence();
}

void arckfs_end_stale_leases(struct leases *leases, uint32_t inode)
{
	for (struct lease *lease = arckfs_first_lease(leases, inode), *next; lease; lease = next) {
		next = arckfs_next_lease(lease);
		if (arckfs_changing_set(lease))
			arckfs_start_recall(lease->set);
		else
			arckfs_drop_lease(leases, lease);
	}
}

static bool is_changing(const struct client *client, uint32_t worker, const struct set *set)
{
	const uint32_t slot = LOAD_ONCE(client->control->workers[worker].announced) - 1;

	return slot < ARCKFS_MAX_LEASES &&
	       (!set || arckfs_changing_set(arckfs_lease_at(client, slot)) == set);
}

/* A client that has fallen counts as being in every change, until its logs have been replayed. */
bool arckfs_announced(const struct client *client, const struct set *set)
{
	if (client->fallen)
		return !client->replayed;
	for (uint32_t i = 0, workers = arckfs_workers_of(client); i < workers; i++)
		if (is_changing(client, i, set))
			return true;
	return false;
}

/* The slots of an earlier controller's seats are not known, so any announcement counts there. */
static const struct set *as_announced(const struct set *set)
{
	return set && set->leader->holder == ARCKFS_TRUST_GROUP && !set->leader->serial ? NULL
											: set;
}

void arckfs_ask_for_nudges(const struct client *client, const struct set *set)
{
	for (uint32_t i = 0, workers = arckfs_workers_of(client); i < workers; i++)
		if (is_changing(client, i, as_announced(set)))
			STORE_ONCE(client->control->workers[i].awaited, 1);
}

uint32_t arckfs_announced_file(const struct client *client)
{
	for (uint32_t i = 0, workers = arckfs_workers_of(client); i < workers; i++) {
		const uint32_t slot = LOAD_ONCE(client->control->workers[i].announced) - 1;

		if (slot < ARCKFS_MAX_LEASES && arckfs_lease_at(client, slot))
			return arckfs_lease_at(client, slot)->inode;
	}
	return 0;
}

/*
 * Whether the client may be writing under a trust group's lease. Any member may have had a seat at
 * one that an earlier controller granted.
 */
static bool may_write_under(const struct leases *leases, const struct client *client,
			    const struct lease *lease)
{
	if (!arckfs_trusts(leases->pool->tables, client->number, lease->client->number))
		return false;
	return !lease->serial || arckfs_changing_set(arckfs_lease_of(leases, client, lease->inode));
}

struct client *arckfs_in_the_way(const struct leases *leases, const struct set *set)
{
	const struct lease *leader = set->leader;

	if (leader->holder == ARCKFS_ONE_CLIENT)
		return arckfs_announced(leader->client, set) ? leader->client : NULL;
	if (!leader->serial) {
		for_each_client(member, leases->pool)
			if (may_write_under(leases, member, leader) &&
			    arckfs_announced(member, NULL))
				return member;
		return NULL;
	}
	for (const struct lease *seat = leader; seat; seat = seat->next_in_set)
		if (seat->mode != ARCKFS_READ && arckfs_announced(seat->client, set))
			return seat->client;
	return NULL;
}

struct set *arckfs_next_group_set(const struct leases *leases, const struct client *member,
				  const struct set *after)
{
	if (!member->record->group)
		return NULL;
	for_each_from(set, after ? after->of_groups.next : leases->group_sets.first, set, of_groups)
		if (may_write_under(leases, member, set->leader))
			return set;
	return NULL;
}
