/*
 * The change times of files that are renamed, or that lose one of several names.
 *
 * A client cannot store to such a file, so it lists the time of its call in its control area. The
 * verifier knows only the time of settling, and the core then puts the listed one in its place.
 */
#include "controller/core/leases/leases.h"

/* Files are stamped by a coarse clock. This is two of its longest ticks. */
#define CLOCK_TICKS_NS 20000000

void arckfs_take_stamp(struct lease *lease)
{
	struct arckfs_control *control = lease->client->control;
	const uint32_t index = lease->slot % ARCKFS_MAX_STAMPS;
	int64_t time_ns;

	if (!control || index >= LOAD_ONCE(control->stamps_used) ||
	    LOAD_ONCE(control->stamps[index].token) !=
		    arckfs_lease_word(lease->serial, lease->slot, 0))
		return;
	time_ns = LOAD_ONCE(control->stamps[index].time_ns);
	STORE_ONCE(control->stamps[index].time_ns, 0);
	STORE_ONCE(control->stamps[index].token, 0);
	if (time_ns && time_ns >= lease->client->pool->tables->inodes[lease->inode].ctime_ns)
		lease->stamp_ns = time_ns;
}

/*
 * Anyone can claim a file, and list any time. So unless the client owns the file, the time must lie
 * between the claim and the change time that the file has now.
 */
static bool is_believable(const struct lease *lease, const struct arckfs_inode_record *record)
{
	if (!lease->client->pool->policy.enforcing ||
	    arckfs_acts_as(&lease->client->identity.credentials, record->uid))
		return true;
	return lease->stamp_ns < record->ctime_ns &&
	       (uint64_t)record->ctime_ns - lease->stamp_ns <=
		       arckfs_now_ns() - lease->claimed_ns + CLOCK_TICKS_NS;
}

/* A seat has claimed nothing, so its stamp does not count. */
void arckfs_apply_stamps(struct pool *pool, const struct set *set)
{
	for (const struct lease *lease = set->leader; lease; lease = lease->next_in_set) {
		const struct arckfs_inode_record *record = &pool->tables->inodes[lease->inode];

		if (lease->stamp_ns && !arckfs_is_seat(lease) &&
		    lease->stamp_ns != record->ctime_ns && is_believable(lease, record))
			arckfs_add_store(&pool->batch, &record->ctime_ns, &lease->stamp_ns,
					 sizeof(lease->stamp_ns));
		if (!lease->next_in_set || pool->batch.count == BATCH_RECORDS)
			arckfs_commit_batch(&pool->batch);
	}
}
