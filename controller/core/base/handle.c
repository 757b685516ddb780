/*
 * Handles. A proof is a keyed hash, so the controller keeps nothing for it, and it holds across a
 * restart. It is bound to one client's serial number, so it gives no more than keeping the file
 * open would have.
 */
#include "controller/core/base/pool.h"

uint64_t arckfs_next_serial(struct client *client)
{
	uint64_t serial = (LOAD_ONCE(client->control->last_serial) + 1) << ARCKFS_SERIAL_SHIFT >>
			  ARCKFS_SERIAL_SHIFT;

	serial += !serial;
	STORE_ONCE(client->control->last_serial, serial);
	return serial;
}

void arckfs_sign(const struct pool *pool, uint32_t serial, struct arckfs_handle *handle)
{
	handle->proof = serial;
	handle->proof = arckfs_keyed_hash(pool->tables->state->secret, handle, sizeof(*handle));
}

bool arckfs_is_signed(const struct client *client, const struct arckfs_handle *handle)
{
	struct arckfs_handle genuine = *handle;

	arckfs_sign(client->pool, client->record->serial, &genuine);
	return handle->proof == genuine.proof;
}

struct arckfs_handle arckfs_make_handle(const struct client *to, uint32_t inode, uint32_t access)
{
	struct arckfs_handle handle = {inode, access, to->pool->tables->inodes[inode].generation,
				       0};

	arckfs_sign(to->pool, to->record->serial, &handle);
	return handle;
}

/*
 * A file's generation holds the serial number of the client that created it. Anyone can make serial
 * numbers wrap, and from then on the number alone proves nothing.
 */
static bool is_creator(const struct client *client, const struct arckfs_handle *handle)
{
	const struct arckfs_tables *tables = client->pool->tables;
	const struct arckfs_inode_record *record = arckfs_inode(tables, handle->inode);

	if (handle->generation >> 32 != client->record->serial)
		return false;
	if (!(tables->state->last_serial >> 32))
		return true;
	return record ? arckfs_acts_as(&client->identity.credentials, record->uid)
		      : arckfs_owns(tables, client->number, ARCKFS_GRANTED, handle->inode);
}

int arckfs_proven_access(const struct client *client, const struct arckfs_handle *handle)
{
	const uint32_t root = client->pool->tables->root;

	if (is_creator(client, handle))
		return ARCKFS_MAY_READ | ARCKFS_MAY_WRITE;
	if (handle->access < ARCKFS_ONLY_NAME && arckfs_is_signed(client, handle))
		return (int)handle->access;
	return handle->inode == root && !handle->generation ? 0 : -EKEYREJECTED;
}
