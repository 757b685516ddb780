/*
 * Handles. A proof is a keyed hash, so the controller keeps nothing for it, and it holds across a
 * restart. It is bound to one client's serial number, so it gives no more than keeping the file
 * open would have.
 */
#include "controller/core/internal.h"

void arckfs_sign(const struct arckfs_core *core, uint32_t serial, struct arckfs_handle *handle)
{
	handle->proof = serial;
	handle->proof = arckfs_keyed_hash(core->tables->state->secret, handle, sizeof(*handle));
}

bool arckfs_is_signed(const struct arckfs_core *core, const struct client *client,
		      const struct arckfs_handle *handle)
{
	struct arckfs_handle genuine = *handle;

	arckfs_sign(core, arckfs_serial_of(core, client), &genuine);
	return handle->proof == genuine.proof;
}

/* For an adopted file. */
struct arckfs_handle arckfs_make_handle(const struct arckfs_core *core, const struct client *client,
					uint32_t inode, uint32_t access)
{
	struct arckfs_handle handle = {inode, access, core->tables->inodes[inode].generation, 0};

	arckfs_sign(core, arckfs_serial_of(core, client), &handle);
	return handle;
}

/* Anyone can make serial numbers wrap, and from then on the number alone proves nothing. */
static bool is_creator(const struct arckfs_core *core, const struct client *client,
		       const struct arckfs_handle *handle)
{
	const struct arckfs_inode_record *record = arckfs_inode(core->tables, handle->inode);

	if (handle->generation >> 32 != arckfs_serial_of(core, client))
		return false;
	if (!(core->tables->state->last_serial >> 32))
		return true;
	return record ? arckfs_acts_as(&client->identity.credentials, record->uid)
		      : arckfs_owns(core->tables, client->number, ARCKFS_GRANTED, handle->inode);
}

/* The access that the handle proves, whether or not the file still exists; or -EKEYREJECTED. */
int arckfs_proven_access(const struct arckfs_core *core, const struct client *client,
			 const struct arckfs_handle *handle)
{
	if (is_creator(core, client, handle))
		return ARCKFS_MAY_READ | ARCKFS_MAY_WRITE;
	if (handle->access < ARCKFS_ONLY_NAME && arckfs_is_signed(core, client, handle))
		return (int)handle->access;
	return handle->inode == core->tables->root && !handle->generation ? 0 : -EKEYREJECTED;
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
