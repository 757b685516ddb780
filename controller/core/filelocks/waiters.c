/*
 * Requests that wait for file locks. Each is in the queue of its file, and in that of its owner.
 * Whoever frees a lock gives it to the waiters there and then, so only those who get one are woken.
 */
#include "controller/core/filelocks/filelocks.h"

static struct arckfs_pending *pending_at(const struct arckfs_spot *spot)
{
	return CONTAINER(spot->waiter, arckfs_pending, standing.waiter);
}

/* Adds to the shares that this search has met those whose locks are in the way. */
static void meet_holders(const struct filelocks *locks, const struct arckfs_lock_record *wanted,
			 struct share **met)
{
	for (const struct held_lock *lock = NULL;
	     (lock = arckfs_next_conflict(locks, wanted, lock));) {
		if (lock->owner->search == locks->searches)
			continue;
		lock->owner->search = locks->searches;
		lock->owner->next_met = *met;
		*met = lock->owner;
	}
}

/* As in Linux, only the waits of a process's record locks count. */
bool arckfs_would_deadlock(struct filelocks *locks, const struct arckfs_lock_record *wanted)
{
	struct share *met = NULL;

	locks->searches++;
	for (meet_holders(locks, wanted, &met); met && met->number != wanted->share;) {
		const uint64_t queue = arckfs_queue(ARCKFS_FOR_LOCKS_OF, met->number);

		met = met->next_met;
		for (const struct arckfs_spot *spot = arckfs_first_in(&locks->pool->queues, queue);
		     spot; spot = arckfs_next_in(spot))
			if (pending_at(spot)->request.lock.may_deadlock)
				meet_holders(locks, &pending_at(spot)->standing.lock, &met);
	}
	return met;
}

/* A client says when it closes a share. That a keeper has closed one may have to be looked for. */
static void await_owner(struct filelocks *locks, struct share *owner)
{
	struct queues *queues = &locks->pool->queues;

	if (owner->unlisted.list != &locks->unlisted)
		return;
	arckfs_append(&locks->awaited, &owner->unlisted);
	if (queues->offered == &locks->watch.waiter)
		return;
	locks->watched_ns = arckfs_now_ns();
	arckfs_wake(queues, &locks->watch.waiter);
}

int arckfs_wait_for_lock(struct filelocks *locks, struct request *request,
			 const struct arckfs_lock_record *wanted)
{
	struct queues *queues = &locks->pool->queues;

	request->standing->lock = *wanted;
	request->standing->inode = wanted->inode;
	await_owner(locks, arckfs_next_conflict(locks, wanted, NULL)->owner);
	arckfs_join(queues, queues->offered, arckfs_queue(ARCKFS_FOR_LOCKS_ON, wanted->inode));
	arckfs_join(queues, queues->offered, arckfs_queue(ARCKFS_FOR_LOCKS_OF, wanted->share));
	return ARCKFS_WAIT_HOLDER;
}

/* A shared lock may replace an exclusive one of its owner's, and so let earlier waiters in. */
void arckfs_pass_on_locks(struct filelocks *locks, uint32_t inode)
{
	struct pool *pool = locks->pool;
	const uint64_t queue = arckfs_queue(ARCKFS_FOR_LOCKS_ON, inode);

	for (struct arckfs_spot *spot = arckfs_first_in(&pool->queues, queue); spot;) {
		struct arckfs_pending *pending = pending_at(spot);
		const struct arckfs_lock_record wanted = pending->standing.lock;
		const struct held_lock *conflict = arckfs_next_conflict(locks, &wanted, NULL);
		const bool may_free_more = wanted.type == ARCKFS_SHARED &&
					   arckfs_share_at(pool, wanted.share)->locks.first;
		int result;

		spot = arckfs_next_in(spot);
		if (conflict) {
			await_owner(locks, conflict->owner);
			continue;
		}
		result = arckfs_take_up(pool->platform, pending);
		arckfs_conclude(pool, pending, result ? result : arckfs_set_lock(locks, wanted));
		if (may_free_more)
			spot = arckfs_first_in(&pool->queues, queue);
	}
}

void arckfs_end_locks_of(struct filelocks *locks, struct share *share)
{
	const uint64_t queue = arckfs_queue(ARCKFS_FOR_LOCKS_OF, share->number);
	struct pool *pool = locks->pool;

	for (const struct arckfs_spot *spot; (spot = arckfs_first_in(&pool->queues, queue));)
		arckfs_conclude(pool, pending_at(spot), -EBADF);
	for_each_in(lock, &share->locks, held_lock, of_owner) {
		const uint32_t inode = lock->record->inode;

		arckfs_drop_lock(locks, lock);
		if (!lock_next || lock_next->record->inode != inode)
			arckfs_pass_on_locks(locks, inode);
	}
}
