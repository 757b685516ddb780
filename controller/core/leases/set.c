/*
 * A set's life: it is held, it is recalled, and it settles.
 *
 * A client's thread announces a slot, makes a full fence, and then checks its lease. A recall
 * zeroes the slots of a whole set, makes a full fence, and then looks for announcements. So either
 * the thread sees the recall or the recall sees the thread. Readers check after reading, and are
 * never waited for.
 */
#include "controller/core/leases/leases.h"

void arckfs_enter_set(struct lease *lease, struct set *set)
{
	if (set) {
		lease->next_in_set = set->leader->next_in_set;
		set->leader->next_in_set = lease;
	} else {
		set = arckfs_set_at(lease->client, lease->slot);
		*set = (struct set){
			.state = SET_HELD, .leader = lease, .since_ns = arckfs_now_ns()};
		lease->client->holdings->sets++;
	}
	lease->set = set;
	set->members++;
}

/* Marks the set as unused. Its leases stay linked, for the caller to move or to drop. */
static void end_set(struct set *set)
{
	set->leader->client->holdings->sets--;
	set->leader->client->holdings->recalled_sets -= set->state == SET_RECALLED;
	set->state = SET_UNUSED;
}

/* The smaller set takes the larger's number. */
void arckfs_join_sets(struct leases *leases, struct set *one, struct set *other)
{
	struct set *large = one->members < other->members ? other : one;
	struct set *small = large == one ? other : one;
	struct pool *pool = leases->pool;

	if (large == small)
		return;
	for (const struct lease *lease = small->leader; lease; lease = lease->next_in_set) {
		if (lease->record != NO_RECORD) {
			struct arckfs_lease_record *stored = &pool->tables->leases[lease->record];
			struct arckfs_lease_record record = *stored;

			/* The journal stores words, and `set` is in the one that `client` starts.
			 */
			record.set = large->leader->slot;
			arckfs_add_store(&pool->batch, &stored->client, &record.client,
					 sizeof(uint64_t));
		}
	}
	arckfs_commit_batch(&pool->batch);
	end_set(small);
	for (struct lease *lease = small->leader, *next; lease; lease = next) {
		next = lease->next_in_set;
		arckfs_enter_set(lease, large);
		arckfs_publish(lease);
	}
}

void arckfs_start_recall(struct set *set)
{
	if (set->state != SET_HELD)
		return;
	set->state = SET_RECALLED;
	set->since_ns = arckfs_now_ns();
	set->leader->client->holdings->recalled_sets++;
	for (const struct lease *lease = set->leader; lease; lease = lease->next_in_set)
		if (lease->client->control)
			STORE_ONCE(lease->client->control->leases[lease->slot], 0);
	arckfs_full_fence();
}

void arckfs_end_stale_leases(void *leases, uint32_t inode)
{
	for (struct lease *lease = arckfs_first_lease(leases, inode), *next; lease; lease = next) {
		next = arckfs_next_lease(lease);
		if (arckfs_changing_set(lease))
			arckfs_start_recall(lease->set);
		else
			arckfs_drop_lease(leases, lease);
	}
}

/* A client that has fallen counts as being in every change, until its logs have been replayed. */
bool arckfs_announced(const struct client *client, const struct set *set)
{
	if (client->fallen)
		return true;
	for (uint32_t i = 0, workers = arckfs_workers_of(client); i < workers; i++) {
		const uint32_t slot = LOAD_ONCE(client->control->workers[i].announced) - 1;

		if (slot < ARCKFS_MAX_LEASES &&
		    (!set || arckfs_changing_set(arckfs_lease_at(client, slot)) == set))
			return true;
	}
	return false;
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
	/* The slots of an earlier controller's seats are not known, so any announcement counts. */
	for_each_client(member, leases->pool)
		if (!member->replayed && may_write_under(leases, member, leader) &&
		    arckfs_announced(member, leader->serial ? set : NULL))
			return member;
	return NULL;
}

struct set *arckfs_next_group_set(const struct leases *leases, const struct client *member,
				  uint32_t *record)
{
	while (member->record->group && *record < leases->pool->tables->lease_count) {
		const struct lease *lease = leases->writers[(*record)++];

		if (lease && lease->holder == ARCKFS_TRUST_GROUP &&
		    may_write_under(leases, member, lease))
			return lease->set;
	}
	return NULL;
}

/*
 * Notes what a settling took, which sets the length of slices. The module pauses a client's grant,
 * and its trust group's, while one of its sets is verified. A thread that was held up by that is
 * not at fault, so after a long verification its term starts again. That happens at most once in
 * two terms, or a client could put its eviction off for ever.
 */
static void note_duration(struct leases *leases, const struct client *client, uint64_t start_ns)
{
	const struct pool *pool = leases->pool;
	const uint64_t now_ns = arckfs_now_ns();

	leases->settling_ns = now_ns - start_ns;
	if (leases->settling_ns <= pool->policy.term_ns / 4)
		return;
	for_each_client(member, pool)
		if (arckfs_trusts(pool->tables, client->number, member->number) &&
		    now_ns - member->holdings->excused_ns > 2 * pool->policy.term_ns)
			member->holdings->excused_ns = now_ns;
}

int arckfs_settle(struct leases *leases, struct set *set, bool handoff)
{
	struct arckfs_platform *platform = leases->pool->platform;
	const struct client *client = set->leader->client;
	const uint64_t start_ns = arckfs_now_ns();
	struct arckfs_upcall upcall = {
		.kind = ARCKFS_UP_SETTLE, .client = client->number, .handoff = handoff};
	int error;

	/*
	 * An honest thread has stopped storing already. The module also unmaps the files, so that
	 * no other can change what the verifier is about to check.
	 */
	for (struct lease *lease = set->leader; lease; lease = lease->next_in_set) {
		arckfs_set_reach(platform, lease->client->number, lease->inode, ARCKFS_REACH_NONE);
		arckfs_take_stamp(lease);
		if (lease->record != NO_RECORD)
			leases->scratch[upcall.number_count++] = lease->record;
	}
	error = arckfs_ask_verifier(platform, &upcall, &client->identity.credentials,
				    leases->scratch);
	note_duration(leases, client, start_ns);
	if (error)
		return ARCKFS_WAIT_VERIFIER;
	arckfs_apply_stamps(leases->pool, set);
	end_set(set);
	for (struct lease *lease = set->leader; lease; lease = lease->next_in_set)
		arckfs_drop_lease(leases, lease);
	return 0;
}
