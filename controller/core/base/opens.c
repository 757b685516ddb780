/* Reads and writes a client's list of open files. Each word of it is read once. */
#include "controller/core/base/pool.h"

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

int arckfs_opened_file(const struct client *client, const struct arckfs_opened *open,
		       struct arckfs_handle *file)
{
	const struct arckfs_handle given = {open->inode, open->access, open->generation,
					    open->proof};
	const int access = open->inode ? arckfs_proven_access(client, &given) : 0;

	if (access < 0)
		return access;
	*file = (struct arckfs_handle){open->inode, access & open->needed, open->generation, 0};
	return 0;
}

void arckfs_write_open(const struct client *client, uint32_t index, uint32_t serial,
		       struct arckfs_handle file)
{
	arckfs_sign(client->pool, serial, &file);
	STORE_ONCE(client->control->opens[index].access, file.access);
	STORE_ONCE(client->control->opens[index].proof, file.proof);
}
