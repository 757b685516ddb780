/*
 * Decides requests that keep a file from being both a running program and open for writing.
 *
 * A program runs while a share denies writes to its file, and the file's leases then say so. A
 * client lists a file as open, makes a full fence, and asks here only if its lease says so. Here
 * the leases are marked before the lists are read. So of an opener and a program that start
 * together, at least one sees the other.
 */
#include "controller/core/requests/requests.h"

static bool is_share_of(const struct arckfs_share *share, const struct arckfs_handle *file)
{
	return share->key && share->file.inode == file->inode &&
	       share->file.generation == file->generation;
}

/* A client that is not trusted must prove its access, or any reader could stop a program. */
static bool lists_as_writer(const struct client *client, const struct arckfs_handle *file)
{
	struct arckfs_handle proven;
	struct arckfs_opened open;

	for (uint32_t i = 0; arckfs_read_open(client, i, &open); i++)
		if (open.inode == file->inode && open.generation == file->generation &&
		    open.needed & ARCKFS_MAY_WRITE &&
		    (!client->pool->policy.enforcing ||
		     (!arckfs_opened_file(client, &open, &proven) &&
		      proven.access & ARCKFS_MAY_WRITE)))
			return true;
	return false;
}

/* Whether somebody has a share of the file with any of that access, or of those holds. */
static bool has_share(struct clients *clients, const struct arckfs_handle *file, uint32_t access,
		      uint32_t holds)
{
	const struct pool *pool = clients->pool;

	for (struct share *share = NULL; (share = arckfs_next_share(pool, file->inode, share));) {
		const struct arckfs_share *record = &pool->sharing->shares[share->number];

		if (!is_share_of(record, file) ||
		    !(record->file.access & access || record->holds & holds))
			continue;
		if (arckfs_confirm_share(clients, share))
			return true;
		share = NULL; /* others may have gone with it */
	}
	return false;
}

static bool has_writer(struct clients *clients, const struct arckfs_handle *file)
{
	for_each_client(client, clients->pool) {
		arckfs_may_block(clients->pool->platform);
		if (lists_as_writer(client, file) && arckfs_check_alive(clients, client))
			return true;
	}
	return has_share(clients, file, ARCKFS_MAY_WRITE, 0);
}

static ARCKFS_RESULT check_no_writers(struct clients *clients, struct request *request,
				      const struct arckfs_handle *file)
{
	/* Whoever has opened a running file for writing is about to be refused. */
	if (has_share(clients, file, 0, ARCKFS_DENIES_WRITES) || !has_writer(clients, file))
		return 0;
	if (lists_as_writer(request->client, file) || !arckfs_awaits_close(request))
		return -ETXTBSY;
	return ARCKFS_WAIT_HOLDER;
}

static ARCKFS_RESULT check_not_running(struct clients *clients, struct request *request,
				       const struct arckfs_handle *file)
{
	const struct lease *own;

	if (has_share(clients, file, 0, ARCKFS_DENIES_WRITES))
		return -ETXTBSY;
	own = arckfs_lease_of(clients->leases, request->client, file->inode);
	if (arckfs_is_live(own))
		arckfs_publish(own);
	return 0;
}

/* Has the holders of the file's leases ask before they open it for writing. */
static void mark_leases(const struct leases *leases, uint32_t inode)
{
	for (const struct lease *lease = arckfs_first_lease(leases, inode); lease;
	     lease = arckfs_next_lease(lease))
		if (arckfs_is_live(lease) && lease->client->control)
			__atomic_fetch_or(&lease->client->control->leases[lease->slot],
					  ARCKFS_RUNNING, __ATOMIC_SEQ_CST);
	arckfs_full_fence();
}

/* Puts the share of the asker's open file in the reply, having made it if there was none. */
static ARCKFS_RESULT find_share(struct clients *clients, struct request *request)
{
	const struct arckfs_share_request *asked = &request->message->run.share;
	struct arckfs_share_reply *reply = &request->reply->share;
	const struct pool *pool = clients->pool;
	struct arckfs_opened open;

	if (!arckfs_read_open(request->client, asked->open, &open))
		return -EINVAL;
	if (!open.share)
		return arckfs_serve_share(clients, request, asked);
	if (!arckfs_share_of(clients->locks, open.share) ||
	    !arckfs_share_given(pool->platform, request->client->number, open.share))
		return -EINVAL;
	reply->number = open.share;
	reply->contents = pool->sharing->shares[open.share];
	return 0;
}

/* No lease is issued in between, so every lease is still marked when the share is. */
static ARCKFS_RESULT deny_writes(struct clients *clients, struct request *request,
				 const struct arckfs_handle *file)
{
	const struct arckfs_share_reply *share = &request->reply->share;

	mark_leases(clients->leases, file->inode);
	TRY(check_no_writers(clients, request, file));
	TRY(find_share(clients, request));
	/* Only the file's own share keeps its inode from going to another file, with the hold. */
	if (!is_share_of(&share->contents, file))
		return -EINVAL;
	clients->pool->sharing->shares[share->number].holds |= ARCKFS_DENIES_WRITES;
	return 0;
}

int arckfs_serve_run(struct clients *clients, struct request *request)
{
	const struct arckfs_run_request *asked = &request->message->run;
	const struct pool *pool = clients->pool;
	struct arckfs_handle file = asked->file;
	const struct arckfs_inode_record *record;

	if (asked->kind > ARCKFS_DENY_WRITES)
		return -EINVAL;
	TRY(arckfs_need_time(clients->pool));
	TRY(arckfs_resolve(clients, request, &file));
	if (asked->kind == ARCKFS_CHECK_NOT_RUNNING)
		return check_not_running(clients, request, &file);
	record = &pool->tables->inodes[file.inode];
	if (!arckfs_is_regular(record->mode) ||
	    (pool->policy.enforcing &&
	     !(arckfs_allowed_to(request->client, record) & ARCKFS_MAY_EXECUTE)))
		return -EACCES;
	return asked->kind == ARCKFS_DENY_WRITES ? deny_writes(clients, request, &file)
						 : check_no_writers(clients, request, &file);
}
