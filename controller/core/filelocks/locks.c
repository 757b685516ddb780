/*
 * The table of advisory locks.
 *
 * It outlives a hosted controller, which may be killed at any line here. So a lock appears with one
 * store, what is added is added before anything is trimmed, and serving the request again finishes
 * the job.
 */
#include "controller/core/filelocks/filelocks.h"

#define for_each_lock_near(each, locks, inode)                                                     \
	for_each_in(each, &(locks)->by_file[(inode) % FILE_BUCKETS], held_lock, on_file)

static bool same_file(const struct arckfs_lock_record *held,
		      const struct arckfs_lock_record *wanted)
{
	return held->inode == wanted->inode && held->generation == wanted->generation &&
	       held->whole_file == wanted->whole_file;
}

static bool overlap(const struct arckfs_lock_record *a, const struct arckfs_lock_record *b)
{
	return a->first <= b->last && b->first <= a->last;
}

struct held_lock *arckfs_next_conflict(const struct filelocks *locks,
				       const struct arckfs_lock_record *wanted,
				       const struct held_lock *after)
{
	if (wanted->type == ARCKFS_UNLOCKED)
		return NULL;
	for_each_from(lock,
		      after ? after->on_file.next
			    : locks->by_file[wanted->inode % FILE_BUCKETS].first,
		      held_lock, on_file)
		if (same_file(lock->record, wanted) && lock->owner->number != wanted->share &&
		    overlap(lock->record, wanted) &&
		    (lock->record->type == ARCKFS_EXCLUSIVE || wanted->type == ARCKFS_EXCLUSIVE))
			return lock;
	return NULL;
}

struct held_lock *arckfs_find_conflict(const struct filelocks *locks,
				       const struct arckfs_lock_record *wanted)
{
	struct held_lock *found = arckfs_next_conflict(locks, wanted, NULL);

	for (struct held_lock *other = found; found && found->record->first > wanted->first &&
					      (other = arckfs_next_conflict(locks, wanted, other));)
		if (other->record->first < found->record->first)
			found = other;
	return found;
}

static bool is_at_limit(const struct filelocks *locks, uint32_t share)
{
	const struct arckfs_sharing *sharing = locks->sharing;
	const uint32_t uid = sharing->shares[share].uid;
	uint32_t count = 0;

	if (!uid || locks->lock_count < locks->pool->policy.most_locks)
		return false;
	for (uint32_t i = 0; i < locks->locks_end; i++) {
		const uint32_t owner = sharing->locks[i].share % ARCKFS_MAX_SHARES;

		count += owner && sharing->shares[owner].uid == uid;
	}
	return count >= locks->pool->policy.most_locks;
}

/* Makes the table's next entry one of the unused. */
static struct held_lock *lengthen_locks(struct filelocks *locks)
{
	struct held_lock *lock = arckfs_sparse_at(&locks->held, locks->locks_end, sizeof(*lock));

	lock->record = &locks->sharing->locks[locks->locks_end++];
	arckfs_append(&locks->unused_locks, &lock->of_owner);
	return lock;
}

static void index_lock(struct filelocks *locks, struct held_lock *lock, struct share *owner)
{
	lock->owner = owner;
	arckfs_append(&owner->locks, &lock->of_owner);
	arckfs_append(&locks->by_file[lock->record->inode % FILE_BUCKETS], &lock->on_file);
	locks->lock_count++;
}

/* Enters a lock, with one store. Null if there is no room, or its user has too many. */
static struct held_lock *add(struct filelocks *locks, struct arckfs_lock_record record,
			     struct share *owner)
{
	struct held_lock *lock = CONTAINER(locks->unused_locks.last, held_lock, of_owner);

	if (is_at_limit(locks, owner->number))
		return NULL;
	if (!lock) {
		if (locks->locks_end == ARCKFS_MAX_LOCKS ||
		    !arckfs_back(&locks->sharing->locks[locks->locks_end], sizeof(record)))
			return NULL;
		lock = lengthen_locks(locks);
		STORE_ONCE(locks->sharing->locks_used, locks->locks_end);
	}
	record.share = 0;
	*lock->record = record;
	STORE_ONCE(lock->record->share, owner->number);
	index_lock(locks, lock, owner);
	return lock;
}

void arckfs_drop_lock(struct filelocks *locks, struct held_lock *lock)
{
	STORE_ONCE(lock->record->share, 0);
	lock->owner = NULL;
	arckfs_unlink(&lock->on_file);
	arckfs_append(&locks->unused_locks, &lock->of_owner);
	locks->lock_count--;
}

static bool same_owner(const struct held_lock *lock, const struct arckfs_lock_record *wanted)
{
	return lock->owner->number == wanted->share && same_file(lock->record, wanted);
}

/* Widens a lock over the owner's touching ones of the same type. */
static void absorb_neighbours(const struct filelocks *locks, struct arckfs_lock_record *wanted)
{
	for_each_lock_near(lock, locks, wanted->inode) {
		const struct arckfs_lock_record held = *lock->record;

		if (!same_owner(lock, wanted) || held.type != wanted->type || held.first < 0 ||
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
	struct share *owner = arckfs_share_at(locks->pool, wanted.share);
	struct held_lock *added = NULL;

	if (wanted.type != ARCKFS_UNLOCKED) {
		absorb_neighbours(locks, &wanted);
		added = add(locks, wanted, owner);
		if (!added)
			return -ENOLCK;
	}
	for_each_lock_near(lock, locks, wanted.inode) {
		struct arckfs_lock_record *held = lock->record;
		struct arckfs_lock_record tail = *held;

		if (lock == added || !same_owner(lock, &wanted) || !overlap(held, &wanted))
			continue;
		if (held->first < wanted.first && held->last > wanted.last) {
			tail.first = wanted.last + 1;
			/* A lock that must be split is the only one touched, so this undoes all. */
			if (!add(locks, tail, owner)) {
				if (added)
					arckfs_drop_lock(locks, added);
				return -ENOLCK;
			}
		}
		if (held->first < wanted.first)
			STORE_ONCE(held->last, wanted.first - 1);
		else if (held->last > wanted.last)
			STORE_ONCE(held->first, wanted.last + 1);
		else
			arckfs_drop_lock(locks, lock);
	}
	return 0;
}

/* The last controller may have freed a share, and died before it had dropped the locks. */
void arckfs_restore_locks(struct filelocks *locks)
{
	const uint32_t used = arckfs_min(LOAD_ONCE(locks->sharing->locks_used), ARCKFS_MAX_LOCKS);

	while (locks->locks_end < used) {
		struct held_lock *lock = lengthen_locks(locks);
		struct share *owner = arckfs_share_of(locks, LOAD_ONCE(lock->record->share));

		if (owner)
			index_lock(locks, lock, owner);
		else
			STORE_ONCE(lock->record->share, 0);
	}
}
