/*
 * The change times of files that are renamed, or that lose one of several names.
 *
 * A client cannot store to such a file, so it lists the time of its call in its control area. The
 * verifier knows only the time of settling, and the core then puts the listed one in its place.
 */
#include "controller/core/internal.h"

/* Moves the lease's stamp, if it has one, out of the control area. */
void arckfs_take_stamp(const struct arckfs_core *core, struct lease *lease)
{
	struct arckfs_control *control = lease->client->control;
	const uint32_t index = lease->slot % ARCKFS_MAX_STAMPS;
	int64_t time_ns;

	if (!control || index >= LOAD_ONCE(control->stamps_used) ||
	    LOAD_ONCE(control->stamps[index].ticket) !=
		    arckfs_lease_word(lease->serial, lease->slot, 0))
		return;
	time_ns = LOAD_ONCE(control->stamps[index].time_ns);
	STORE_ONCE(control->stamps[index].time_ns, 0);
	STORE_ONCE(control->stamps[index].ticket, 0);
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
 * The set has just settled. Anyone can claim a file, so only its owner may move the time further
 * than the verifier has, as after a rename that was undone.
 */
void arckfs_apply_stamps(struct arckfs_core *core, const struct lease *leader)
{
	struct arckfs_journal_record *end = core->records;
	const struct lease *lease = leader;

	do {
		const struct arckfs_inode_record *record = &core->tables->inodes[lease->inode];

		if (lease->stamp_ns && lease->stamp_ns != record->ctime_ns &&
		    (lease->stamp_ns < record->ctime_ns || !core->policy.enforcing ||
		     arckfs_uid_of(lease->client) == record->uid || !arckfs_uid_of(lease->client)))
			end = arckfs_store_records(core->tables, end, &record->ctime_ns,
						   &lease->stamp_ns, sizeof(lease->stamp_ns));
		lease = lease->ring;
		if (lease == leader || end == core->records + BATCH) {
			arckfs_commit_records(core, end);
			end = core->records;
		}
	} while (lease != leader);
}
