/*
 * Open files that outgrow one client: inherited ones, and owners of locks.
 *
 * A share lives while a client lists it or a descriptor keeps it. Whoever passes one on makes a
 * request between starting to hold it in the new way and ceasing to in the old, so a sweep, which
 * runs between requests, cannot miss it in both.
 */
#include "controller/core/filelocks/filelocks.h"

bool arckfs_sweep_shares(struct filelocks *locks)
{
	struct arckfs_sharing *sharing = locks->sharing;
	uint32_t used = arckfs_shares_used(locks);
	struct arckfs_opened open;
	uint32_t last = 0;
	bool *listed;

	if (used <= 1)
		return false;
	listed = arckfs_alloc(used);
	if (!listed)
		return true;
	for_each_client(client, locks->pool) {
		arckfs_may_block(locks->pool->platform);
		for (uint32_t i = 0; arckfs_read_open(client, i, &open); i++)
			if (open.share && open.share < used &&
			    arckfs_share_given(locks->pool->platform, client->number, open.share))
				listed[open.share] = true;
	}
	for (uint32_t i = 1; i < used; i++) {
		if (!sharing->shares[i].key)
			continue;
		if (listed[i] || arckfs_share_kept(locks->pool->platform, i)) {
			last = i;
		} else {
			STORE_ONCE(sharing->shares[i].key, 0);
			arckfs_share_freed(locks->pool->platform, i);
		}
	}
	arckfs_free(listed);
	arckfs_drop_unowned_locks(locks);
	STORE_ONCE(sharing->shares_used, last + 1);
	arckfs_index_holds(locks->pool);
	return last;
}

static uint32_t first_unused(const struct filelocks *locks)
{
	uint32_t number = 1;

	while (number < arckfs_shares_used(locks) && locks->sharing->shares[number].key)
		number++;
	return number;
}

static bool has_most_shares(const struct filelocks *locks, uint32_t uid)
{
	const uint32_t used = arckfs_shares_used(locks);
	uint32_t count = 0;

	for (uint32_t i = 1; uid && used > locks->pool->policy.most_shares && i < used; i++)
		count += locks->sharing->shares[i].key && locks->sharing->shares[i].uid == uid;
	return count >= locks->pool->policy.most_shares;
}

bool arckfs_is_sweep_due(const struct filelocks *locks, uint32_t uid)
{
	const uint32_t number = first_unused(locks);

	return (number >= locks->sharing->shares_used && number >= 256 &&
		!(number & (number - 1))) ||
	       has_most_shares(locks, uid);
}

/* The number for a new share of this user's, or zero if it can have none. */
static uint32_t unused_share(struct filelocks *locks, uint32_t uid)
{
	const uint32_t number = first_unused(locks);

	if (has_most_shares(locks, uid))
		return 0;
	if (number < arckfs_shares_used(locks))
		return number;
	if (number == ARCKFS_MAX_SHARES ||
	    !arckfs_back(&locks->sharing->shares[number], sizeof(struct arckfs_share)))
		return 0;
	STORE_ONCE(locks->sharing->shares_used, number + 1);
	return number;
}

int arckfs_make_share(struct filelocks *locks, struct request *request,
		      const struct arckfs_share_request *asked)
{
	const struct client *client = request->client;
	const struct arckfs_share *given = &asked->contents;
	struct arckfs_share_reply *reply = &request->reply->share;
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

	if (!arckfs_read_open(client, asked->open, &open))
		return -EINVAL;
	TRY(arckfs_opened_file(client, &open, &contents.file));
	reply->number = unused_share(locks, contents.uid);
	if (!reply->number)
		return -ENFILE;
	share = &locks->sharing->shares[reply->number];
	*share = contents;
	if (given->holds & ARCKFS_KEEPS_PAGES && !locks->pool->policy.enforcing)
		arckfs_add_hold(locks->pool, share, ARCKFS_KEEPS_PAGES);
	STORE_ONCE(share->key, arckfs_random() | 1);
	if (!arckfs_share_give(locks->pool->platform, client->number, reply->number))
		return -ENOMEM; /* and the next sweep frees it */
	reply->contents = *share;
	STORE_ONCE(client->control->opens[asked->open].share, reply->number);
	return 0;
}

/* The share that owns the record locks of a client that is in an exec, or zero. */
static uint32_t exec_lock_owner(const struct client *client)
{
	struct arckfs_opened open;

	for (uint32_t i = 0; arckfs_read_open(client, i, &open); i++)
		if (!open.inode && open.needed & ARCKFS_UNLOCK_AT_EXEC && open.share &&
		    arckfs_share_given(client->pool->platform, client->number, open.share))
			return open.share;
	return 0;
}

void arckfs_unlock_after_exec(struct filelocks *locks, const struct client *client)
{
	struct arckfs_lock_record all = {.last = __INT64_MAX__, .type = ARCKFS_UNLOCKED};
	struct arckfs_opened open;

	all.share = exec_lock_owner(client);
	if (!all.share)
		return;
	arckfs_end_delegations(locks, client, 0);
	for (uint32_t i = 0; arckfs_read_open(client, i, &open); i++) {
		if (!open.inode || !(open.needed & ARCKFS_UNLOCK_AT_EXEC))
			continue;
		arckfs_may_block(locks->pool->platform);
		all.inode = open.inode;
		all.generation = open.generation;
		arckfs_set_lock(locks, all);
		STORE_ONCE(client->control->opens[i].needed, open.needed & ~ARCKFS_UNLOCK_AT_EXEC);
	}
}

int arckfs_serve_import(struct filelocks *locks, struct request *request)
{
	const struct client *client = request->client;
	const struct arckfs_share_request *asked = &request->message->share;
	struct arckfs_share_reply *reply = &request->reply->share;
	const struct arckfs_handle *file = &reply->contents.file;
	const struct arckfs_inode_record *record;
	struct arckfs_opened *entry;
	struct arckfs_opened open;

	if (!arckfs_read_open(client, asked->open, &open))
		return -EINVAL;
	if (!arckfs_is_key(locks, asked->number, asked->contents.key) ||
	    !arckfs_share_kept(locks->pool->platform, asked->number))
		return -ESTALE;
	reply->contents = locks->sharing->shares[asked->number];
	record = arckfs_inode(locks->pool->tables, file->inode);
	if (file->inode && !(record && record->generation == file->generation))
		return -ESTALE;
	if (!arckfs_share_give(locks->pool->platform, client->number, asked->number))
		return -ENOMEM;
	/* The old program may not have been reaped yet, and the new one may lock the same files. */
	for (uint32_t i = 0; !file->inode && i < locks->pool->clients_used; i++) {
		arckfs_may_block(locks->pool->platform);
		if (locks->pool->clients[i] &&
		    exec_lock_owner(locks->pool->clients[i]) == asked->number)
			arckfs_unlock_after_exec(locks, locks->pool->clients[i]);
	}
	reply->number = asked->number;
	reply->type = record ? record->mode & ARCKFS_TYPE_BITS : 0;
	arckfs_write_open(client, asked->open, client->record->serial, *file);
	entry = &client->control->opens[asked->open];
	STORE_ONCE(entry->needed, file->access);
	STORE_ONCE(entry->generation, file->generation);
	STORE_ONCE(entry->inode, file->inode);
	STORE_ONCE(entry->share, asked->number);
	return 0;
}
