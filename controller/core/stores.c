/*
 * Stores through mappings. Nobody is told of one, so the verifier looks for them whenever a mapping
 * is synced or ends, and moves the file's times if it finds any.
 */
#include "controller/core/internal.h"

/* Whether a client other than `except`, which may be null, has the file mapped writable. */
bool arckfs_is_mapped_writable(struct arckfs_core *core, uint32_t inode,
			       const struct client *except)
{
	struct pin_walk pin = {0};

	while (arckfs_next_file_pin(core, inode, &pin))
		if (pin.kind == ARCKFS_PIN_WRITABLE_MAPPING && pin.client != except)
			return true;
	return false;
}

/* Has the file looked at when next the verifier can be asked. */
void arckfs_expect_stores(struct arckfs_core *core, uint32_t inode)
{
	struct stored_file *file = core->stored_files;

	while (file && file->inode != inode)
		file = file->next;
	if (file)
		return;
	file = arckfs_alloc(sizeof(*file));
	if (!file)
		return;
	*file = (struct stored_file){core->stored_files, inode};
	core->stored_files = file;
}

/* Looks at the files that wait for it. With no verifier they go on waiting. */
void arckfs_find_stores(struct arckfs_core *core)
{
	while (core->stored_files && arckfs_verifier_present(core->platform)) {
		struct stored_file *file = core->stored_files;
		struct arckfs_map_order order = {.kind = ARCKFS_FIND_STORES, .inode = file->inode};

		core->stored_files = file->next;
		order.is_mapped_writable = arckfs_is_mapped_writable(core, file->inode, NULL);
		if (arckfs_inode(core->tables, file->inode) &&
		    arckfs_verifier_map(core->platform, &order) == ARCKFS_WAIT) {
			file->next = core->stored_files;
			core->stored_files = file;
			return;
		}
		arckfs_free(file);
	}
}

/* So that a process which has seen another end finds the times that its stores have moved. */
int arckfs_bury_dead_mappers(struct arckfs_core *core, const struct asker *asker, uint32_t inode)
{
	struct pin_walk pin = {0};

	while (arckfs_next_file_pin(core, inode, &pin)) {
		if (pin.kind != ARCKFS_PIN_WRITABLE_MAPPING || pin.client == asker->client ||
		    arckfs_client_alive(core->platform, pin.client->number))
			continue;
		if (!arckfs_may_block(core->platform))
			return ARCKFS_WAIT;
		arckfs_bury_the_dead(core, asker);
		break;
	}
	return 0;
}

static int sync_pool(struct arckfs_core *core, const struct asker *asker)
{
	const struct arckfs_map_order order = {.kind = ARCKFS_WRITE_BACK};

	if (!arckfs_verifier_present(core->platform))
		return ARCKFS_WAIT;
	arckfs_bury_the_dead(core, asker);
	for (uint32_t i = 0; i < core->clients_used; i++) {
		const struct client *client = core->clients[i];

		arckfs_may_block(core->platform);
		for (uint32_t j = 0; client && j < client->pins_used; j++)
			if (arckfs_pin_kind_of(client->pins[j]) == ARCKFS_PIN_WRITABLE_MAPPING)
				arckfs_expect_stores(core,
						     arckfs_pin_extent(client->pins[j]).first);
		arckfs_find_stores(core);
	}
	return arckfs_verifier_map(core->platform, &order);
}

/* Spares the asker a request at each stat(), once nobody else has the file mapped writable. */
static void update_lease(struct arckfs_core *core, const struct client *client, uint32_t inode)
{
	struct lease *lease = arckfs_lease_of(core, client, inode);

	if (!lease || !lease->exposed || (arckfs_set_of(lease) && arckfs_set_of(lease)->recalled) ||
	    arckfs_is_mapped_writable(core, inode, lease->joint ? NULL : client))
		return;
	lease->exposed = false;
	arckfs_publish(lease);
}

int arckfs_serve_sync(struct arckfs_core *core, const struct asker *asker,
		      const struct arckfs_sync_request *request)
{
	struct arckfs_handle file = request->file;
	int error;

	if (request->scope == ARCKFS_SYNC_POOL)
		return sync_pool(core, asker);
	if (request->scope > ARCKFS_SYNC_POOL)
		return -EINVAL;
	error = arckfs_resolve(core, asker, &file);
	if (!error)
		error = arckfs_bury_dead_mappers(core, asker, file.inode);
	if (error)
		return error;
	if (request->scope == ARCKFS_SYNC_FILE) {
		const struct lease *own;

		if (!arckfs_may_block(core->platform))
			return ARCKFS_WAIT;
		/* A member of a trust group may have died in a write, which must not come later. */
		own = arckfs_lease_of(core, asker->client, file.inode);
		if (own && own->joint)
			arckfs_bury_the_dead(core, asker);
		if (arckfs_is_mapped_writable(core, file.inode, NULL))
			arckfs_expect_stores(core, file.inode);
	}
	if (core->stored_files && !arckfs_may_block(core->platform))
		return ARCKFS_WAIT;
	arckfs_find_stores(core);
	update_lease(core, asker->client, file.inode);
	return 0;
}
