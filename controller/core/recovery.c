/*
 * Starts the core from what the pool and the control areas say. Every write lease is recalled, so
 * recovery is only settling: now for the dead, and for the living when they are out of the way.
 */
#include "controller/core/internal.h"

static int restore_client(struct arckfs_core *core, uint32_t number)
{
	const struct arckfs_client_record *record = &core->tables->clients[number];
	const struct arckfs_identity recorded = {
		{.uid = record->uid, .gid = record->gid}, record->pid, 0};
	int error = arckfs_core_admit(core, number, NULL, &recorded);
	struct client *client = core->clients[number];
	uint32_t slots;

	if (error)
		return error;
	client->identity.credentials.uid = record->uid;
	client->identity.credentials.gid = record->gid;
	client->granted_from = core->tables->usable;
	client->granted_to = core->tables->end;
	if (arckfs_group_number(record->group) >= ARCKFS_GROUP_NUMBERS)
		return -EUCLEAN;
	client->group =
		arckfs_set_group(core->platform, number, arckfs_group_number(record->group));
	if (!client->control)
		return 0;
	client->grant_serial =
		LOAD_ONCE(client->control->leases[ARCKFS_GRANT_SLOT]) >> ARCKFS_SERIAL_SHIFT;
	/* Its seats are not recorded, so it must start no change until they have settled. */
	if (record->group)
		arckfs_recall_grant(client);
	slots = arckfs_min(LOAD_ONCE(client->control->leases_used), ARCKFS_MAX_LEASES);
	for (uint32_t slot = ARCKFS_GRANT_SLOT + 1; slot < slots; slot++)
		STORE_ONCE(client->control->leases[slot], 0);
	arckfs_move_paths(client);
	arckfs_full_fence();
	arckfs_restore_pins(core, client);
	return 0;
}

static int restore_writer(struct arckfs_core *core, uint32_t index, bool leaders)
{
	const struct arckfs_lease_record record = core->tables->leases[index];
	const bool joint = record.terms & ARCKFS_TERM_JOINT;
	struct client *client;
	struct lease *lease;
	struct lease *leader;

	if (!record.inode || (record.set == record.slot) != leaders)
		return 0;
	if (record.client >= ARCKFS_MAX_CLIENTS || !core->tables->clients[record.client].serial ||
	    !arckfs_inode(core->tables, record.inode) || arckfs_first_lease(core, record.inode))
		return -EUCLEAN;
	client = core->clients[record.client];
	lease = arckfs_restore_lease(core, client, record.slot, record.inode);
	if (!lease && client->slots_used <= record.slot)
		return -ENOMEM;
	leader = arckfs_lease_at(client, record.set);
	if (!lease || !leader || (joint && !(leaders && arckfs_group_of(core, client))) ||
	    (!leaders && (leader->leader != leader || leader->joint)))
		return -EUCLEAN;
	lease->joint = joint ? lease : NULL;
	lease->mode = ARCKFS_WRITE;
	lease->record = index;
	core->writers[index] = lease;
	core->records_taken++;
	arckfs_enter_set(lease, leader);
	arckfs_start_recall(core, leader);
	return 0;
}

int arckfs_core_recover(struct arckfs_core *core)
{
	int error = 0;

	for (uint32_t i = 0; !error && i < ARCKFS_MAX_CLIENTS; i++)
		if (core->tables->clients[i].serial)
			error = restore_client(core, i);
	for (uint32_t i = 0; !error && i < core->tables->lease_count; i++)
		error = restore_writer(core, i, true);
	for (uint32_t i = 0; !error && i < core->tables->lease_count; i++)
		error = restore_writer(core, i, false);
	if (error)
		return error;
	/* Before a share's number is reused: a sweep may have been cut short. */
	arckfs_drop_unowned_locks(core);
	arckfs_core_tend(core);
	return 0;
}
