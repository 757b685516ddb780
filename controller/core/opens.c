/* A client's list of open files, which it can change at any moment. */
#include "controller/core/internal.h"

/* Copies an entry. False past the end. */
bool arckfs_read_open(const struct client *client, uint32_t index, struct arckfs_opened *open)
{
	const struct arckfs_opened *entry;

	if (!client->control ||
	    index >= arckfs_min(LOAD_ONCE(client->control->opens_used), ARCKFS_MAX_OPENS))
		return false;
	entry = &client->control->opens[index];
	open->inode = LOAD_ONCE(entry->inode);
	open->generation = LOAD_ONCE(entry->generation);
	open->share = LOAD_ONCE(entry->share);
	open->access = LOAD_ONCE(entry->access);
	open->needed = LOAD_ONCE(entry->needed);
	open->proof = LOAD_ONCE(entry->proof);
	return true;
}

/* The entry's file, with no proof, and with only the access that it both proves and needs. */
int arckfs_opened_file(const struct arckfs_core *core, const struct client *client,
		       const struct arckfs_opened *open, struct arckfs_handle *file)
{
	int access;

	*file = (struct arckfs_handle){open->inode, open->access, open->generation, open->proof};
	access = open->inode ? arckfs_proven_access(core, client, file) : 0;
	if (access < 0)
		return access;
	file->access = access & open->needed;
	file->proof = 0;
	return 0;
}

/* Gives an entry that arckfs_read_open() has read the proof of this file's access. */
void arckfs_write_open(const struct arckfs_core *core, const struct client *client, uint32_t index,
		       uint32_t serial, struct arckfs_handle file)
{
	struct arckfs_opened *entry = &client->control->opens[index];

	arckfs_sign(core, serial, &file);
	STORE_ONCE(entry->access, file.access);
	STORE_ONCE(entry->proof, file.proof);
}

/*
 * Carries open files over to the client's next serial number. It has no lease, so a thread that is
 * opening one now will list it again.
 */
void arckfs_renew_opens(const struct arckfs_core *core, const struct client *client,
			uint32_t serial)
{
	struct arckfs_opened open;
	struct arckfs_handle file;

	arckfs_full_fence();
	for (uint32_t i = 0; arckfs_read_open(client, i, &open); i++)
		if (open.inode && !arckfs_opened_file(core, client, &open, &file))
			arckfs_write_open(core, client, i, serial, file);
}
