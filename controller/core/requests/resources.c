/* Decides requests for pages, shares and file locks, any of which dead or idle clients may have. */
#include "controller/core/requests/requests.h"

/* Of one client. Each costs an upcall at its death. */
#define MAX_LOGS (2 * ARCKFS_MAX_WORKERS)

int arckfs_serve_grant(struct clients *clients, struct request *request)
{
	const struct arckfs_grant_request *asked = &request->message->grant;
	const struct arckfs_tables *tables = clients->pool->tables;
	const bool log = asked->purpose == ARCKFS_TO_LOG;
	const bool striped = asked->placement == ARCKFS_STRIPED;

	if (request->pass->space_wanted)
		return ARCKFS_WAIT_TURN;
	if (asked->purpose > ARCKFS_TO_LOG || !asked->need || (log && asked->need != 1) ||
	    (striped && asked->purpose != ARCKFS_TO_GROW))
		return -EINVAL;
	if (asked->need > tables->end || (log && request->client->grant->logs >= MAX_LOGS))
		return -ENOSPC;
	/* Whoever asks for stripes can make do with any pages, and will ask for those. */
	if (!striped && arckfs_room_for(tables, asked->purpose, asked->collected) < asked->need)
		TRY(arckfs_make_room(clients, request));
	return arckfs_grant(clients->space, request->client, asked, &request->reply->grant);
}

int arckfs_serve_share(struct clients *clients, struct request *request,
		       const struct arckfs_share_request *asked)
{
	if (arckfs_is_sweep_due(clients->locks, arckfs_uid_of(request->client))) {
		arckfs_reap_the_dead(clients, request);
		arckfs_sweep_shares(clients->locks);
	}
	return arckfs_make_share(clients->locks, request, asked);
}

/*
 * Whether that access to a file is enough for the request. Otherwise anyone could lock users out.
 */
static bool has_access(const struct arckfs_lock_request *asked, uint32_t access)
{
	if (asked->only_test || asked->lock.whole_file)
		return asked->lock.type == ARCKFS_UNLOCKED ||
		       access & (ARCKFS_MAY_READ | ARCKFS_MAY_WRITE);
	return arckfs_may_lock(access, asked->lock.type);
}

int arckfs_serve_lock(struct clients *clients, struct request *request)
{
	const struct arckfs_lock_request *asked = &request->message->lock;
	const int access = arckfs_proven_access(request->client, &asked->file);
	struct arckfs_lock_record wanted = asked->lock;
	struct filelocks *locks = clients->locks;

	if (wanted.first < 0 || wanted.last < wanted.first || wanted.type > ARCKFS_EXCLUSIVE ||
	    !arckfs_is_key(locks, wanted.share, asked->key))
		return -EINVAL;
	if (access < 0)
		return access;
	if (!has_access(asked, access))
		return -EBADF;
	wanted.inode = asked->file.inode;
	wanted.generation = asked->file.generation;
	wanted.pid = wanted.pid < 0 ? -1 : (int32_t)request->origin->identity.pid;
	wanted.pid_space = request->origin->identity.pid_space;
	arckfs_end_delegations(locks, NULL, wanted.inode);

	/* Nobody reports a close or a death, so the lock in the way may have no owner. */
	if (arckfs_find_conflict(locks, &wanted)) {
		if (!arckfs_may_block(clients->pool->platform))
			return ARCKFS_WAIT_THREAD;
		/* Or a lock that the asker has given up could seem to be part of a deadlock. */
		arckfs_end_delegations(locks, request->client, 0);
		arckfs_reap_the_dead(clients, request);
		arckfs_sweep_shares(locks);
		if (!arckfs_is_key(locks, wanted.share, asked->key))
			return -EINVAL;
		if (arckfs_find_conflict(locks, &wanted))
			return arckfs_refuse_lock(locks, request, &wanted);
	}
	return arckfs_take_lock(locks, request, &wanted, access);
}
