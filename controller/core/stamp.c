/*
 * The change times of files that are renamed, or that lose one of several names.
 *
 * A client cannot store to such a file, so it lists the time of its call in its control area. The
 * verifier knows only the time of settling, and the core then puts the listed one in its place.
 */
#include "controller/core/internal.h"

/* Files are stamped by a coarse clock. This is two of its longest ticks. */
#define CLOCK_TICKS_NS 20000000

/* Moves the lease's stamp, if it has one, out of the control area. */
void arckfs_take_stamp(const struct arckfs_core *core, struct lease *lease)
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
	if (time_ns && time_ns >= core->tables->inodes[lease->inode].ctime_ns)
		lease->stamp_ns = time_ns;
}

/* For a client that has died, while its control area is still there. */
void arckfs_take_stamps(const struct arckfs_core *core, const struct client *client)
{
	for (uint32_t slot = 0; client->sets && slot < client->slots_used; slot++) {
		struct lease *lease = arckfs_lease_at(client, slot);

		if (lease && lease->leader)
			arckfs_take_stamp(core, lease);
	}
}

/*
 * Anyone can claim a file, and list any time. So unless the client owns the file, the time must lie
 * between the claim and the change time that the file has now.
 */
static bool is_believable(const struct arckfs_core *core, const struct lease *lease)
{
	const struct arckfs_inode_record *record = &core->tables->inodes[lease->inode];

	if (!core->policy.enforcing ||
	    arckfs_acts_as(&lease->client->identity.credentials, record->uid))
		return true;
	return lease->stamp_ns < record->ctime_ns &&
	       (uint64_t)record->ctime_ns - lease->stamp_ns <=
		       arckfs_now_ns() - lease->claimed_ns + CLOCK_TICKS_NS;
}

/* The set has just settled. */
void arckfs_apply_stamps(struct arckfs_core *core, const struct lease *leader)
{
	struct arckfs_journal_record *end = core->records;
	const struct lease *lease = leader;

	do {
		const struct arckfs_inode_record *record = &core->tables->inodes[lease->inode];

		if (lease->stamp_ns && lease->stamp_ns != record->ctime_ns &&
		    is_believable(core, lease))
			end = arckfs_store_records(core->tables, end, &record->ctime_ns,
						   &lease->stamp_ns, sizeof(lease->stamp_ns));
		lease = lease->ring;
		if (lease == leader || end == core->records + BATCH) {
			arckfs_commit_records(core, end);
			end = core->records;
		}
	} while (lease != leader);
}
