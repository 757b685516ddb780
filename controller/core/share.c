/*
 * Open files that outgrow one client: inherited ones, and owners of locks.
 *
 * A share lives while a client lists it or a descriptor keeps it. Whoever passes one on makes a
 * request between starting to hold it in the new way and ceasing to in the old, so a sweep, which
 * runs between requests, cannot miss it in both.
 */
#include "controller/core/internal.h"

struct arckfs_share *arckfs_share_by_key(const struct arckfs_core *core, uint32_t number,
					 uint64_t key)
{
	if (!number || !key || number >= arckfs_min(core->sharing->shares_used, ARCKFS_MAX_SHARES))
		return NULL;
	return core->sharing->shares[number].key == key ? &core->sharing->shares[number] : NULL;
}

/* Frees the shares that nobody holds, with their locks. Returns whether any are left. */
bool arckfs_sweep_shares(struct arckfs_core *core)
{
	struct arckfs_sharing *sharing = core->sharing;
	uint32_t used = arckfs_min(sharing->shares_used, ARCKFS_MAX_SHARES);
	struct arckfs_opened open;
	uint32_t last = 0;
	bool *listed;

	if (used <= 1)
		return false;
	listed = arckfs_alloc(used);
	if (!listed)
		return true;
	for (uint32_t i = 0; i < core->clients_used; i++) {
		arckfs_may_block(core->platform);
		for (uint32_t j = 0;
		     core->clients[i] && arckfs_read_open(core->clients[i], j, &open); j++)
			if (open.share && open.share < used &&
			    arckfs_share_given(core->platform, i, open.share))
				listed[open.share] = true;
	}
	for (uint32_t i = 1; i < used; i++) {
		if (!sharing->shares[i].key)
			continue;
		if (listed[i] || arckfs_share_kept(core->platform, i)) {
			last = i;
		} else {
			STORE_ONCE(sharing->shares[i].key, 0);
			arckfs_share_freed(core->platform, i);
		}
	}
	arckfs_free(listed);
	arckfs_drop_unowned_locks(core);
	STORE_ONCE(sharing->shares_used, last + 1);
	return last;
}

static uint32_t first_unused(const struct arckfs_sharing *sharing)
{
	uint32_t number = 1;

	while (number < arckfs_min(sharing->shares_used, ARCKFS_MAX_SHARES) &&
	       sharing->shares[number].key)
		number++;
	return number;
}

static bool has_most_shares(const struct arckfs_core *core, uint32_t uid)
{
	const uint32_t used = arckfs_min(core->sharing->shares_used, ARCKFS_MAX_SHARES);
	uint32_t count = 0;

	for (uint32_t i = 1; uid && used > core->policy.most_shares && i < used; i++)
		count += core->sharing->shares[i].key && core->sharing->shares[i].uid == uid;
	return count >= core->policy.most_shares;
}

/* Zero if there is none. Sweeps each time that the table doubles, so that it stays small. */
static uint32_t unused_share(struct arckfs_core *core, const struct asker *asker)
{
	struct arckfs_sharing *sharing = core->sharing;
	const uint32_t uid = arckfs_uid_of(asker->client);
	uint32_t number = first_unused(sharing);

	if ((number >= sharing->shares_used && number >= 256 && !(number & (number - 1))) ||
	    has_most_shares(core, uid)) {
		arckfs_bury_the_dead(core, asker);
		arckfs_sweep_shares(core);
		if (has_most_shares(core, uid))
			return 0;
		number = first_unused(sharing);
	}
	if (number < arckfs_min(sharing->shares_used, ARCKFS_MAX_SHARES))
		return number;
	if (number == ARCKFS_MAX_SHARES ||
	    !arckfs_back(&sharing->shares[number], sizeof(struct arckfs_share)))
		return 0;
	STORE_ONCE(sharing->shares_used, number + 1);
	return number;
}

int arckfs_serve_share(struct arckfs_core *core, const struct asker *asker,
		       const struct arckfs_share_request *request, struct arckfs_share_reply *reply)
{
	const struct client *client = asker->client;
	const struct arckfs_share *given = &request->contents;
	struct arckfs_share contents = {
		.offset = given->offset,
		.flags = given->flags,
		.uid = arckfs_uid_of(client),
		.directory = {given->directory.inode, 0, given->directory.generation, 0},
		.name_hash = given->name_hash,
		.links = given->links,
	};
	struct arckfs_share *share;
	struct arckfs_opened open;
	int error;

	if (!arckfs_read_open(client, request->open, &open))
		return -EINVAL;
	error = arckfs_opened_file(core, client, &open, &contents.file);
	if (error)
		return error;
	reply->number = unused_share(core, asker);
	if (!reply->number)
		return -ENFILE;
	share = &core->sharing->shares[reply->number];
	*share = contents;
	STORE_ONCE(share->key, arckfs_random() | 1);
	if (!arckfs_share_give(core->platform, client->number, reply->number))
		return -ENOMEM; /* and the next sweep frees it */
	reply->contents = *share;
	STORE_ONCE(client->control->opens[request->open].share, reply->number);
	return 0;
}

int arckfs_serve_import(struct arckfs_core *core, const struct asker *asker,
			const struct arckfs_share_request *request,
			struct arckfs_share_reply *reply)
{
	const struct client *client = asker->client;
	const struct arckfs_share *share =
		arckfs_share_by_key(core, request->number, request->contents.key);
	const struct arckfs_handle *file = &reply->contents.file;
	const struct arckfs_inode_record *record;
	struct arckfs_opened *entry;
	struct arckfs_opened open;

	if (!arckfs_read_open(client, request->open, &open))
		return -EINVAL;
	if (!share || !arckfs_share_kept(core->platform, request->number))
		return -ESTALE;
	reply->contents = *share;
	record = arckfs_inode(core->tables, file->inode);
	if (file->inode && !(record && record->generation == file->generation))
		return -ESTALE;
	if (!arckfs_share_give(core->platform, client->number, request->number))
		return -ENOMEM;
	/* The old program may not have been buried yet, and the new one may lock the same files. */
	for (uint32_t i = 0; !file->inode && i < core->clients_used; i++) {
		arckfs_may_block(core->platform);
		if (core->clients[i] &&
		    arckfs_exec_lock_owner(core, core->clients[i]) == request->number)
			arckfs_unlock_after_exec(core, core->clients[i]);
	}
	reply->number = request->number;
	reply->type = record ? record->mode & ARCKFS_TYPE_BITS : 0;
	arckfs_write_open(core, client, request->open, arckfs_serial_of(core, client), *file);
	entry = &client->control->opens[request->open];
	STORE_ONCE(entry->needed, file->access);
	STORE_ONCE(entry->generation, file->generation);
	STORE_ONCE(entry->inode, file->inode);
	STORE_ONCE(entry->share, request->number);
	return 0;
}
