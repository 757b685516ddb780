/* Decides requests for pages, shares and file locks, any of which dead or idle clients may have. */
#include "controller/core/requests/requests.h"

/* Of one client. Each must be replayed at its death. */
#define MAX_LOGS (2 * ARCKFS_MAX_WORKERS)
/* More than one for each new share, so that those whose keepers have gone do not pile up. */
#define CHECKED_FOR_EACH_SHARE 2

int arckfs_serve_grant(struct clients *clients, struct request *request)
{
	const struct arckfs_grant_request *asked = &request->message->grant;
	const struct arckfs_tables *tables = clients->pool->tables;
	const bool log = asked->purpose == ARCKFS_TO_LOG;
	const bool striped = asked->placement == ARCKFS_STRIPED;

	if (asked->purpose > ARCKFS_TO_LOG || !asked->need || (log && asked->need != 1) ||
	    (striped && asked->purpose != ARCKFS_TO_GROW))
		return -EINVAL;
	if (asked->need > tables->end || (log && request->client->grant->logs >= MAX_LOGS))
		return -ENOSPC;
	TRY(arckfs_await_space_turn(request));
	/* Whoever asks for stripes can make do with any pages, and will ask for those. */
	if (!striped && !asked->is_optional &&
	    arckfs_room_for(tables, asked->purpose) < asked->need)
		TRY(arckfs_make_room(clients, request));
	return arckfs_grant(clients->space, request->client, asked, &request->reply->grant);
}

int arckfs_serve_share(struct clients *clients, struct request *request,
		       const struct arckfs_share_request *asked)
{
	arckfs_check_unlisted(clients->locks, CHECKED_FOR_EACH_SHARE);
	if (!arckfs_has_room_for_share(clients->locks, arckfs_uid_of(request->client))) {
		TRY(arckfs_need_time(clients->pool));
		arckfs_notice_deaths(clients->pool->platform);
		arckfs_check_listings(clients->locks, request->client);
		arckfs_check_unlisted(clients->locks, ARCKFS_MAX_SHARES);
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

/* The lock in the way, of an owner that is still there; or null. */
static const struct held_lock *confirm_conflict(struct clients *clients,
						const struct arckfs_lock_record *wanted)
{
	const struct held_lock *lock;

	/* A death that comes to light may also drop the locks of an owner that lives on. */
	while ((lock = arckfs_find_conflict(clients->locks, wanted)))
		if (arckfs_confirm_share(clients, lock->owner) &&
		    lock == arckfs_find_conflict(clients->locks, wanted))
			break;
	return lock;
}

/* Field by field: the padding is another client's. */
static void describe_conflict(const struct arckfs_lock_record *held,
			      const struct arckfs_lock_record *wanted,
			      struct arckfs_lock_record *reply)
{
	reply->first = held->first;
	reply->last = held->last;
	reply->pid = held->pid;
	/* Zero, unless the asker must translate the number. */
	if (wanted->pid_space && wanted->pid_space != held->pid_space)
		reply->pid_space = held->pid_space;
	reply->type = held->type;
}

/* A cycle may run through a process that has died, or a lock that the asker has given up. */
static bool is_deadlocked(struct clients *clients, const struct client *asker,
			  const struct arckfs_lock_record *wanted)
{
	arckfs_end_delegations(clients->locks, asker, 0);
	if (!arckfs_would_deadlock(clients->locks, wanted))
		return false;
	arckfs_notice_deaths(clients->pool->platform);
	return arckfs_would_deadlock(clients->locks, wanted);
}

int arckfs_serve_lock(struct clients *clients, struct request *request)
{
	const struct arckfs_lock_request *asked = &request->message->lock;
	const int access = arckfs_proven_access(request->client, &asked->file);
	struct arckfs_lock_record wanted = asked->lock;
	struct filelocks *locks = clients->locks;
	const struct held_lock *conflict;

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
	if (!arckfs_next_conflict(locks, &wanted, NULL))
		return arckfs_take_lock(locks, request, &wanted, access);
	TRY(arckfs_need_time(clients->pool));
	if (asked->waits && asked->may_deadlock && is_deadlocked(clients, request->client, &wanted))
		return -EDEADLK;
	conflict = confirm_conflict(clients, &wanted);
	if (!arckfs_is_key(locks, wanted.share, asked->key))
		return -EINVAL;
	if (!conflict)
		return arckfs_take_lock(locks, request, &wanted, access);
	if (asked->waits && !asked->only_test)
		return arckfs_wait_for_lock(locks, request, &wanted);
	describe_conflict(conflict->record, &wanted, &request->reply->lock);
	return 0;
}
