/*
 * Advisory locks, for fcntl() and flock().
 *
 * The table outlives a hosted controller, which may be killed at any line here. So a lock appears
 * with one store, what is added is added before anything is trimmed, and serving the request again
 * finishes the job.
 */
#include "controller/core/filelocks/filelocks.h"

#define WAITER_NS 100000000
#define SAME_WAIT_NS 1000000000 /* refusals this close together belong to one wait */
#define MAX_DEADLOCK_OWNERS 16

void arckfs_drop_unowned_locks(struct filelocks *locks)
{
	struct arckfs_sharing *sharing = locks->sharing;
	uint32_t end = 0;

	for (uint32_t i = 0; i < arckfs_locks_used(locks); i++) {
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

/* Of several, it gives the one that starts first, as Linux does among one owner's. */
const struct arckfs_lock_record *arckfs_find_conflict(const struct filelocks *locks,
						      const struct arckfs_lock_record *wanted)
{
	const struct arckfs_lock_record *found = NULL;

	for (uint32_t i = 0; wanted->type != ARCKFS_UNLOCKED && i < arckfs_locks_used(locks); i++) {
		const struct arckfs_lock_record *held = &locks->sharing->locks[i];

		if (!same_file(held, wanted) || held->share == wanted->share ||
		    !overlap(held, wanted) ||
		    (held->type != ARCKFS_EXCLUSIVE && wanted->type != ARCKFS_EXCLUSIVE))
			continue;
		if (held->first <= wanted->first)
			return held;
		if (!found || held->first < found->first)
			found = held;
	}
	return found;
}

static bool is_at_limit(const struct filelocks *locks, uint32_t share)
{
	const struct arckfs_sharing *sharing = locks->sharing;
	const uint32_t uid = sharing->shares[share].uid;
	uint32_t count = 0;

	if (!uid || arckfs_locks_used(locks) < locks->pool->policy.most_locks)
		return false;
	for (uint32_t i = 0; i < arckfs_locks_used(locks); i++) {
		const uint32_t owner = sharing->locks[i].share % ARCKFS_MAX_SHARES;

		count += owner && sharing->shares[owner].uid == uid;
	}
	return count >= locks->pool->policy.most_locks;
}

/* Enters a lock, with one store. Null if there is no room, or its user has too many. */
static struct arckfs_lock_record *add(struct filelocks *locks, struct arckfs_lock_record lock)
{
	struct arckfs_lock_record *table = locks->sharing->locks;
	uint32_t share = lock.share;
	uint32_t i = 0;

	if (is_at_limit(locks, share))
		return NULL;
	while (i < arckfs_locks_used(locks) && table[i].share)
		i++;
	if (i == arckfs_locks_used(locks)) {
		if (i == ARCKFS_MAX_LOCKS || !arckfs_back(&table[i], sizeof(lock)))
			return NULL;
		STORE_ONCE(locks->sharing->locks_used, i + 1);
	}
	lock.share = 0;
	table[i] = lock;
	STORE_ONCE(table[i].share, share);
	return &table[i];
}

static bool same_owner(const struct arckfs_lock_record *held,
		       const struct arckfs_lock_record *wanted)
{
	return same_file(held, wanted) && held->share == wanted->share;
}

/* Widens a lock over the owner's touching ones of the same type. */
static void absorb_neighbours(const struct filelocks *locks, struct arckfs_lock_record *wanted)
{
	for (uint32_t i = 0; i < arckfs_locks_used(locks); i++) {
		const struct arckfs_lock_record held = locks->sharing->locks[i];

		if (!same_owner(&held, wanted) || held.type != wanted->type || held.first < 0 ||
		    held.first - 1 > wanted->last || wanted->first - 1 > held.last)
			continue;
		if (held.first < wanted->first)
			wanted->first = held.first;
		if (held.last > wanted->last)
			wanted->last = held.last;
	}
}

int arckfs_set_lock(struct filelocks *locks, struct arckfs_lock_record wanted)
{
	struct arckfs_lock_record *added = NULL;

	absorb_neighbours(locks, &wanted);
	if (wanted.type != ARCKFS_UNLOCKED) {
		added = add(locks, wanted);
		if (!added)
			return -ENOLCK;
	}
	for (uint32_t i = 0; i < arckfs_locks_used(locks); i++) {
		struct arckfs_lock_record *held = &locks->sharing->locks[i];
		struct arckfs_lock_record tail = *held;

		if (held == added || !same_owner(held, &wanted) || !overlap(held, &wanted))
			continue;
		if (held->first < wanted.first && held->last > wanted.last) {
			tail.first = wanted.last + 1;
			/* A lock that must be split is the only one touched, so this undoes all. */
			if (!add(locks, tail)) {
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

/*
 * Notes that the lock's owner waits for it, and follows the chain of owners who wait for each
 * other. Nobody says when a wait is given up, so another owner's counts only if it has asked again
 * since this one last did.
 */
static bool would_deadlock(struct filelocks *locks, const struct arckfs_lock_record *wanted)
{
	struct waiter *own = &locks->waiters[wanted->share % MAX_WAITERS];
	const struct waiter before = *own;
	const struct waiter *waiter = own;

	*own = (struct waiter){*wanted, arckfs_now_ns()};
	if (!same_owner(&before.wanted, wanted) || own->asked_ns - before.asked_ns > WAITER_NS)
		return false;
	for (uint32_t steps = 0; steps < MAX_DEADLOCK_OWNERS; steps++) {
		const struct arckfs_lock_record *held =
			arckfs_find_conflict(locks, &waiter->wanted);

		if (!held)
			break;
		if (held->share == wanted->share) {
			own->wanted.share = 0;
			return true;
		}
		waiter = &locks->waiters[held->share % MAX_WAITERS];
		if (waiter->wanted.share != held->share || waiter->asked_ns < before.asked_ns)
			break;
	}
	return false;
}

/* Remembers the refusal, so that a survey can tell who waits for whom. */
static void note_refusal(struct refusal *refusal, const struct arckfs_lock_record *held)
{
	const uint64_t now_ns = arckfs_now_ns();

	if (refusal->inode != held->inode || now_ns - refusal->last_ns > SAME_WAIT_NS)
		refusal->first_ns = now_ns;
	*refusal = (struct refusal){refusal->first_ns, now_ns, held->inode, held->share};
}

int arckfs_refuse_lock(struct filelocks *locks, struct request *request,
		       const struct arckfs_lock_record *wanted)
{
	const struct arckfs_lock_record *held = arckfs_find_conflict(locks, wanted);
	struct arckfs_lock_record *reply = &request->reply->lock;

	if (request->message->lock.may_deadlock && would_deadlock(locks, wanted))
		return -EDEADLK;
	if (!request->message->lock.only_test)
		note_refusal(&request->client->refusal, held);
	/* Field by field: the padding is another client's. */
	reply->first = held->first;
	reply->last = held->last;
	reply->pid = held->pid;
	/* Zero, unless the asker must translate the number. */
	if (wanted->pid_space && wanted->pid_space != held->pid_space)
		reply->pid_space = held->pid_space;
	reply->type = held->type;
	return 0;
}
