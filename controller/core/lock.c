/*
 * Advisory locks, for fcntl() and flock().
 *
 * The table outlives a hosted controller, which may be killed at any line here. So a lock appears
 * with one store, what is added is added before anything is trimmed, and serving the request again
 * finishes the job.
 */
#include "controller/core/internal.h"

#define WAITER_NS 100000000
#define MAX_DEADLOCK_OWNERS 16

static uint32_t locks_used(const struct arckfs_core *core)
{
	return arckfs_min(core->sharing->locks_used, ARCKFS_MAX_LOCKS);
}

void arckfs_drop_unowned_locks(struct arckfs_core *core)
{
	struct arckfs_sharing *sharing = core->sharing;
	uint32_t end = 0;

	for (uint32_t i = 0; i < locks_used(core); i++) {
		uint32_t share = sharing->locks[i].share;

		if (share && share < ARCKFS_MAX_SHARES && sharing->shares[share].key)
			end = i + 1;
		else
			STORE_ONCE(sharing->locks[i].share, 0);
	}
	STORE_ONCE(sharing->locks_used, end);
}

static bool same_file(const struct arckfs_lock_record *held,
		      const struct arckfs_lock_record *wanted)
{
	return held->share && held->inode == wanted->inode &&
	       held->generation == wanted->generation && held->whole_file == wanted->whole_file;
}

static bool overlap(const struct arckfs_lock_record *a, const struct arckfs_lock_record *b)
{
	return a->first <= b->last && b->first <= a->last;
}

static const struct arckfs_lock_record *find_conflict(const struct arckfs_core *core,
						      const struct arckfs_lock_record *wanted)
{
	for (uint32_t i = 0; wanted->type != ARCKFS_UNLOCKED && i < locks_used(core); i++) {
		const struct arckfs_lock_record *held = &core->sharing->locks[i];

		if (same_file(held, wanted) && held->share != wanted->share &&
		    overlap(held, wanted) &&
		    (held->type == ARCKFS_EXCLUSIVE || wanted->type == ARCKFS_EXCLUSIVE))
			return held;
	}
	return NULL;
}

static bool is_at_limit(const struct arckfs_core *core, uint32_t share)
{
	const struct arckfs_sharing *sharing = core->sharing;
	const uint32_t uid = sharing->shares[share].uid;
	uint32_t count = 0;

	if (!uid || locks_used(core) < core->policy.most_locks)
		return false;
	for (uint32_t i = 0; i < locks_used(core); i++) {
		const uint32_t owner = sharing->locks[i].share % ARCKFS_MAX_SHARES;

		count += owner && sharing->shares[owner].uid == uid;
	}
	return count >= core->policy.most_locks;
}

static struct arckfs_lock_record *add(struct arckfs_core *core, struct arckfs_lock_record lock)
{
	struct arckfs_lock_record *locks = core->sharing->locks;
	uint32_t share = lock.share;
	uint32_t i = 0;

	if (is_at_limit(core, share))
		return NULL;
	while (i < locks_used(core) && locks[i].share)
		i++;
	if (i == locks_used(core)) {
		if (i == ARCKFS_MAX_LOCKS || !arckfs_back(&locks[i], sizeof(lock)))
			return NULL;
		STORE_ONCE(core->sharing->locks_used, i + 1);
	}
	lock.share = 0;
	locks[i] = lock;
	STORE_ONCE(locks[i].share, share);
	return &locks[i];
}

static bool same_owner(const struct arckfs_lock_record *held,
		       const struct arckfs_lock_record *wanted)
{
	return same_file(held, wanted) && held->share == wanted->share;
}

/* Widens a lock over the owner's touching ones of the same type. */
static void absorb_neighbours(const struct arckfs_core *core, struct arckfs_lock_record *wanted)
{
	for (uint32_t i = 0; i < locks_used(core); i++) {
		const struct arckfs_lock_record held = core->sharing->locks[i];

		if (!same_owner(&held, wanted) || held.type != wanted->type || held.first < 0 ||
		    held.first - 1 > wanted->last || wanted->first - 1 > held.last)
			continue;
		if (held.first < wanted->first)
			wanted->first = held.first;
		if (held.last > wanted->last)
			wanted->last = held.last;
	}
}

/* Nobody else's is in the way. */
int arckfs_set_lock(struct arckfs_core *core, struct arckfs_lock_record wanted)
{
	struct arckfs_lock_record *added = NULL;

	absorb_neighbours(core, &wanted);
	if (wanted.type != ARCKFS_UNLOCKED) {
		added = add(core, wanted);
		if (!added)
			return -ENOLCK;
	}
	for (uint32_t i = 0; i < locks_used(core); i++) {
		struct arckfs_lock_record *held = &core->sharing->locks[i];
		struct arckfs_lock_record tail = *held;

		if (held == added || !same_owner(held, &wanted) || !overlap(held, &wanted))
			continue;
		if (held->first < wanted.first && held->last > wanted.last) {
			tail.first = wanted.last + 1;
			/* A lock that must be split is the only one touched, so this undoes all. */
			if (!add(core, tail)) {
				if (added)
					STORE_ONCE(added->share, 0);
				return -ENOLCK;
			}
		}
		if (held->first < wanted.first)
			STORE_ONCE(held->last, wanted.first - 1);
		else if (held->last > wanted.last)
			STORE_ONCE(held->first, wanted.last + 1);
		else
			STORE_ONCE(held->share, 0);
	}
	return 0;
}

/* The share that owns the record locks of a client that is in an exec, or zero. */
uint32_t arckfs_exec_lock_owner(const struct arckfs_core *core, const struct client *client)
{
	struct arckfs_opened open;

	for (uint32_t i = 0; arckfs_read_open(client, i, &open); i++)
		if (!open.inode && open.needed & ARCKFS_UNLOCK_AT_EXEC && open.share &&
		    arckfs_share_given(core->platform, client->number, open.share))
			return open.share;
	return 0;
}

/* Drops the record locks on the files that the client's exec has closed, if it made one. */
void arckfs_unlock_after_exec(struct arckfs_core *core, const struct client *client)
{
	struct arckfs_lock_record all = {.last = __INT64_MAX__, .type = ARCKFS_UNLOCKED};
	struct arckfs_opened open;

	all.share = arckfs_exec_lock_owner(core, client);
	if (!all.share)
		return;
	arckfs_end_lock_delegations(core, client, 0);
	for (uint32_t i = 0; arckfs_read_open(client, i, &open); i++) {
		if (!open.inode || !(open.needed & ARCKFS_UNLOCK_AT_EXEC))
			continue;
		arckfs_may_block(core->platform);
		all.inode = open.inode;
		all.generation = open.generation;
		arckfs_set_lock(core, all);
		STORE_ONCE(client->control->opens[i].needed, open.needed & ~ARCKFS_UNLOCK_AT_EXEC);
	}
}

/*
 * Notes that its owner waits for the lock. Nobody says when a wait is given up, so another counts
 * only if it has been asked for again since this one last was.
 */
static bool would_deadlock(struct arckfs_core *core, const struct arckfs_lock_record *wanted)
{
	struct waiter *own = &core->waiters[wanted->share % MAX_WAITERS];
	const struct waiter before = *own;
	const struct waiter *waiter = own;

	*own = (struct waiter){*wanted, arckfs_now_ns()};
	if (!same_owner(&before.wanted, wanted) || own->asked_ns - before.asked_ns > WAITER_NS)
		return false;
	for (uint32_t steps = 0; steps < MAX_DEADLOCK_OWNERS; steps++) {
		const struct arckfs_lock_record *held = find_conflict(core, &waiter->wanted);

		if (!held)
			break;
		if (held->share == wanted->share) {
			own->wanted.share = 0;
			return true;
		}
		waiter = &core->waiters[held->share % MAX_WAITERS];
		if (waiter->wanted.share != held->share || waiter->asked_ns < before.asked_ns)
			break;
	}
	return false;
}

/* Without this anyone could lock out a file's users. */
static bool has_access(const struct arckfs_lock_request *request, uint32_t access)
{
	if (request->only_test || request->lock.whole_file)
		return request->lock.type == ARCKFS_UNLOCKED ||
		       access & (ARCKFS_MAY_READ | ARCKFS_MAY_WRITE);
	return arckfs_may_lock(access, request->lock.type);
}

static bool is_alone(const struct arckfs_core *core, struct arckfs_lock_record lock)
{
	lock.first = 0;
	lock.last = __INT64_MAX__;
	lock.type = ARCKFS_EXCLUSIVE;
	return !find_conflict(core, &lock);
}

int arckfs_serve_lock(struct arckfs_core *core, const struct asker *asker,
		      const struct arckfs_lock_request *request, struct arckfs_lock_record *reply)
{
	const struct arckfs_identity *who = &asker->origin->identity;
	struct arckfs_lock_record wanted = request->lock;
	const int access = arckfs_proven_access(core, asker->client, &request->file);
	int error;

	if (wanted.first < 0 || wanted.last < wanted.first || wanted.type > ARCKFS_EXCLUSIVE ||
	    !arckfs_share_by_key(core, wanted.share, request->key))
		return -EINVAL;
	if (access < 0)
		return access;
	if (!has_access(request, access))
		return -EBADF;
	wanted.inode = request->file.inode;
	wanted.generation = request->file.generation;
	wanted.pid = wanted.pid < 0 ? -1 : (int32_t)who->pid;
	wanted.pid_space = who->pid_space;
	arckfs_end_lock_delegations(core, NULL, wanted.inode);

	/* Nobody reports a close or a death, so the lock in the way may have no owner. */
	if (find_conflict(core, &wanted)) {
		const struct arckfs_lock_record *held;

		if (!arckfs_may_block(core->platform))
			return ARCKFS_WAIT;
		/* Or a lock that it has given up could seem to be part of a deadlock. */
		arckfs_end_lock_delegations(core, asker->client, 0);
		arckfs_bury_the_dead(core, asker);
		arckfs_sweep_shares(core);
		if (!arckfs_share_by_key(core, wanted.share, request->key))
			return -EINVAL;
		held = find_conflict(core, &wanted);
		if (held && request->waits && would_deadlock(core, &wanted))
			return -EDEADLK;
		if (held && !request->only_test)
			arckfs_note_refusal(asker->client, held);
		if (held) {
			/* Field by field: the padding is another client's. */
			reply->first = held->first;
			reply->last = held->last;
			reply->pid = held->pid;
			/* Zero, unless the asker must translate the number. */
			reply->pid_space = who->pid_space && who->pid_space != held->pid_space
						   ? held->pid_space
						   : 0;
			reply->type = held->type;
			return 0;
		}
	}
	if (!request->only_test && wanted.type != ARCKFS_UNLOCKED &&
	    asker->client->refusal.inode == wanted.inode)
		asker->client->refusal.inode = 0;
	if (request->waits)
		core->waiters[wanted.share % MAX_WAITERS].wanted.share = 0;
	error = request->only_test ? 0 : arckfs_set_lock(core, wanted);
	if (!error && request->wants_lock_log && !wanted.whole_file && is_alone(core, wanted))
		arckfs_delegate_locks(core, asker->client, &wanted, request->key, access);
	return error;
}
