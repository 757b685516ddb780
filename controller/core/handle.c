/*
 * Handles. A proof is a keyed hash, so the controller keeps nothing for it, and it holds across a
 * fork, an exec and a restart. It gives no more than keeping the file open would have.
 */
#include "controller/core/internal.h"

static uint64_t proof_of(const struct arckfs_core *core, const struct arckfs_handle *handle)
{
	return arckfs_keyed_hash(core->tables->state->secret, handle,
				 offsetof(struct arckfs_handle, proof));
}

void arckfs_sign(const struct arckfs_core *core, struct arckfs_handle *handle)
{
	handle->proof = proof_of(core, handle);
}

/* For an adopted file. */
struct arckfs_handle arckfs_make_handle(const struct arckfs_core *core, uint32_t inode,
					uint32_t access)
{
	struct arckfs_handle handle = {inode, access, core->tables->inodes[inode].generation, 0};

	arckfs_sign(core, &handle);
	return handle;
}

/* The access that the handle proves, whether or not the file still exists; or -EACCES. */
int arckfs_proven_access(const struct arckfs_core *core, const struct client *client,
			 const struct arckfs_handle *handle)
{
	if (handle->generation >> 32 == core->tables->clients[client->number].serial)
		return ARCKFS_MAY_READ | ARCKFS_MAY_WRITE;
	if (handle->proof == proof_of(core, handle))
		return (int)(handle->access & 7);
	return handle->inode == core->tables->root && !handle->generation ? 0 : -EACCES;
}

/* Checks that the handle names an adopted file, and leaves in it only the access that it proves. */
int arckfs_resolve(struct arckfs_core *core, const struct asker *asker,
		   struct arckfs_handle *handle)
{
	const struct arckfs_inode_record *record;
	int access = arckfs_proven_access(core, asker->client, handle);

	if (access < 0)
		return access;
	/* It may be a new file in a set that has been recalled, and is about to be adopted. */
	if (arckfs_owns(core->tables, asker->client->number, ARCKFS_GRANTED, handle->inode)) {
		if (arckfs_finish_recalls(core, asker->client, asker))
			return ARCKFS_WAIT;
	}
	record = arckfs_inode(core->tables, handle->inode);
	if (!record || record->generation != handle->generation)
		return -ESTALE;
	/* Nobody can keep a directory open for writing. */
	handle->access = arckfs_is_directory(record->mode) ? access & ARCKFS_MAY_READ : access;
	return 0;
}
