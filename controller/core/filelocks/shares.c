/* Makes and passes on shares: open files that outgrow one client, being inherited or owning locks.
 */
#include "controller/core/filelocks/filelocks.h"

bool arckfs_has_room_for_share(const struct filelocks *locks, uint32_t uid)
{
	const uint32_t most = locks->pool->policy.most_shares;
	uint32_t count = 0;

	for (uint32_t i = 1; uid && locks->share_count >= most && i < locks->shares_end; i++)
		count += locks->sharing->shares[i].key && locks->sharing->shares[i].uid == uid;
	return count < most && locks->share_count < ARCKFS_MAX_SHARES - 1;
}

/* Makes the table's next entry one of the unused. */
static struct share *lengthen_shares(struct filelocks *locks)
{
	struct share *share;

	locks->shares_end += !locks->shares_end;
	share = arckfs_share_at(locks->pool, locks->shares_end);
	share->number = locks->shares_end++;
	arckfs_append(&locks->unused_shares, &share->unlisted);
	return share;
}

/* An entry for a new share of this user's, or null if it can have none. */
static struct share *unused_share(struct filelocks *locks, uint32_t uid)
{
	if (!arckfs_has_room_for_share(locks, uid))
		return NULL;
	if (!locks->unused_shares.first) {
		if (!arckfs_back(&locks->sharing->shares[locks->shares_end + !locks->shares_end],
				 sizeof(struct arckfs_share)))
			return NULL;
		lengthen_shares(locks);
		STORE_ONCE(locks->sharing->shares_used, locks->shares_end);
	}
	return CONTAINER(locks->unused_shares.first, share, unlisted);
}

static void index_share(struct filelocks *locks, struct share *share, uint32_t inode)
{
	share->exists = true;
	share->inode = inode;
	locks->share_count++;
	arckfs_unlink(&share->unlisted);
	if (inode)
		arckfs_append(&locks->pool->shares_by_file[inode % FILE_BUCKETS], &share->on_file);
}

int arckfs_make_share(struct filelocks *locks, struct request *request,
		      const struct arckfs_share_request *asked)
{
	struct client *client = request->client;
	const struct arckfs_share *given = &asked->contents;
	struct arckfs_share_reply *reply = &request->reply->share;
	struct arckfs_share contents = {
		.offset = given->offset,
		.flags = given->flags,
		.uid = arckfs_uid_of(client),
		.directory = {given->directory.inode, 0, given->directory.generation, 0},
		.name_hash = given->name_hash,
		.links = given->links,
		.holds = locks->pool->policy.enforcing ? 0 : given->holds & ARCKFS_KEEPS_PAGES,
	};
	struct arckfs_share *record;
	struct share *share;
	struct arckfs_opened open;

	if (!arckfs_read_open(client, asked->open, &open))
		return -EINVAL;
	TRY(arckfs_opened_file(client, &open, &contents.file));
	share = unused_share(locks, contents.uid);
	if (!share)
		return -ENFILE;
	record = &locks->sharing->shares[share->number];
	*record = contents;
	STORE_ONCE(record->key, arckfs_random() | 1);
	index_share(locks, share, contents.file.inode);
	if (!arckfs_share_give(locks->pool->platform, client->number, share->number)) {
		arckfs_check_share(locks, share);
		return -ENOMEM;
	}
	reply->number = share->number;
	reply->contents = *record;
	STORE_ONCE(client->control->opens[asked->open].share, share->number);
	arckfs_list_share(locks, client, asked->open, share);
	return 0;
}

/* The share that owns the record locks of a client that is in an exec, or zero. */
static uint32_t exec_lock_owner(const struct client *client)
{
	struct arckfs_opened open;

	for_each_in(listing, &client->listed, listing, of_client)
		if (arckfs_read_open(client, listing->open, &open) && !open.inode &&
		    open.needed & ARCKFS_UNLOCK_AT_EXEC && open.share == listing->share->number)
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
		arckfs_pass_on_locks(locks, open.inode);
		STORE_ONCE(client->control->opens[i].needed, open.needed & ~ARCKFS_UNLOCK_AT_EXEC);
	}
}

static int import_share(struct filelocks *locks, struct client *client, uint32_t open,
			uint32_t number, uint64_t key, struct arckfs_share_reply *reply)
{
	struct share *share = arckfs_share_of(locks, number);
	const struct arckfs_handle *file = &reply->contents.file;
	struct arckfs_opened *entry = &client->control->opens[open];
	const struct arckfs_inode_record *record;

	if (!arckfs_is_key(locks, number, key) || !arckfs_share_kept(locks->pool->platform, number))
		return -ESTALE;
	reply->contents = locks->sharing->shares[number];
	record = arckfs_inode(locks->pool->tables, file->inode);
	if (file->inode && !(record && record->generation == file->generation))
		return -ESTALE;
	if (!arckfs_share_give(locks->pool->platform, client->number, number))
		return -ENOMEM;
	/* The old program's end may be yet to be noticed, and the new one may lock the same files.
	 */
	for_each_from(listing, file->inode ? NULL : share->listings.first, listing, of_share)
		if (exec_lock_owner(listing->client) == number)
			arckfs_unlock_after_exec(locks, listing->client);
	reply->number = number;
	reply->type = record ? record->mode & ARCKFS_TYPE_BITS : 0;
	arckfs_write_open(client, open, client->record->serial, *file);
	STORE_ONCE(entry->needed, file->access);
	STORE_ONCE(entry->generation, file->generation);
	STORE_ONCE(entry->inode, file->inode);
	STORE_ONCE(entry->share, number);
	arckfs_list_share(locks, client, open, share);
	return 0;
}

/* Other requests wait while one is served. */
enum {
	ENTRIES_AT_ONCE = 2048
};

static int import_listed(struct filelocks *locks, struct request *request, uint32_t first)
{
	struct arckfs_share_reply unused;
	const struct share *share;
	struct arckfs_opened open;
	bool any = false;
	uint32_t i = first;

	for (; i - first < ENTRIES_AT_ONCE && arckfs_read_open(request->client, i, &open); i++) {
		if (open.inode || open.share || open.generation >= ARCKFS_MAX_SHARES)
			continue;
		/* A fork passes on no owner of record locks, and each of those takes a search. */
		share = arckfs_share_of(locks, open.generation);
		if (!share || !share->inode)
			continue;
		arckfs_may_block(locks->pool->platform);
		any |= !import_share(locks, request->client, i, open.generation, open.proof,
				     &unused);
	}
	if (!any)
		return -ESTALE;
	request->reply->share.number = i;
	return 0;
}

int arckfs_serve_import(struct filelocks *locks, struct request *request)
{
	const struct arckfs_share_request *asked = &request->message->share;
	struct arckfs_opened open;

	if (!arckfs_read_open(request->client, asked->open, &open))
		return -EINVAL;
	if (!asked->number)
		return import_listed(locks, request, asked->open);
	return import_share(locks, request->client, asked->open, asked->number, asked->contents.key,
			    &request->reply->share);
}

void arckfs_restore_shares(struct filelocks *locks)
{
	const uint32_t used = arckfs_min(LOAD_ONCE(locks->sharing->shares_used), ARCKFS_MAX_SHARES);
	struct arckfs_opened open;

	for (uint32_t i = 1; i < used; i++) {
		struct share *share = lengthen_shares(locks);

		if (LOAD_ONCE(locks->sharing->shares[i].key))
			index_share(locks, share, LOAD_ONCE(locks->sharing->shares[i].file.inode));
	}
	arckfs_restore_locks(locks);
	for_each_client(client, locks->pool)
		for (uint32_t i = 0; arckfs_read_open(client, i, &open); i++)
			if (arckfs_share_of(locks, open.share))
				arckfs_list_share(locks, client, i,
						  arckfs_share_of(locks, open.share));
	for (uint32_t i = 1; i < used; i++)
		arckfs_check_share(locks, arckfs_share_at(locks->pool, i));
}
