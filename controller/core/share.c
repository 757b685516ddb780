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
	for (uint32_t i = 0; i < core->clients_used; i++)
		for (uint32_t j = 0;
		     core->clients[i] && arckfs_read_open(core->clients[i], j, &open); j++)
			if (open.share < used)
				listed[open.share] = true;
	for (uint32_t i = 1; i < used; i++) {
		if (sharing->shares[i].key && (listed[i] || arckfs_share_kept(core->platform, i)))
			last = i;
		else
			STORE_ONCE(sharing->shares[i].key, 0);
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

/* Zero if there is none. Sweeps each time that the table doubles, so that it stays small. */
static uint32_t unused_share(struct arckfs_core *core, const struct asker *asker)
{
	struct arckfs_sharing *sharing = core->sharing;
	uint32_t number = first_unused(sharing);

	if (number >= sharing->shares_used && number >= 256 && !(number & (number - 1))) {
		arckfs_bury_the_dead(core, asker);
		arckfs_sweep_shares(core);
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

/* A creator's claim to a file is not one that another client could make, so it becomes a proof. */
static int make_portable(const struct arckfs_core *core, const struct client *client,
			 struct arckfs_handle *handle)
{
	int access = handle->inode ? arckfs_proven_access(core, client, handle) : 0;

	if (access < 0)
		return access;
	handle->access = access;
	arckfs_sign(core, handle);
	return 0;
}

int arckfs_serve_share(struct arckfs_core *core, const struct asker *asker,
		       const struct arckfs_share_request *request, struct arckfs_share_reply *reply)
{
	struct arckfs_share share = request->contents;
	struct arckfs_opened open;

	if (!arckfs_read_open(asker->client, request->open, &open))
		return -EINVAL;
	if (make_portable(core, asker->client, &share.file) ||
	    make_portable(core, asker->client, &share.directory))
		return -EACCES;
	reply->number = unused_share(core, asker);
	if (!reply->number)
		return -ENFILE;
	reply->key = arckfs_random() | 1;
	share.key = 0;
	core->sharing->shares[reply->number] = share;
	STORE_ONCE(core->sharing->shares[reply->number].key, reply->key);
	STORE_ONCE(asker->client->control->opens[request->open].share, reply->number);
	return 0;
}

int arckfs_serve_import(struct arckfs_core *core, const struct asker *asker,
			const struct arckfs_share_request *request)
{
	struct arckfs_opened open;

	if (!arckfs_read_open(asker->client, request->open, &open))
		return -EINVAL;
	if (!arckfs_share_by_key(core, request->number, request->contents.key) ||
	    !arckfs_share_kept(core->platform, request->number))
		return -ESTALE;
	STORE_ONCE(asker->client->control->opens[request->open].share, request->number);
	return 0;
}
