/*
 * Lets a process change its record locks on a file without asking, while nobody else has any there.
 *
 * It notes each change in a lock log, makes a full fence, and checks that the lock log is still
 * open. To end a delegation, the core closes the lock log, makes a full fence, and then carries out
 * the notes. So either the process finds it closed and makes a request, or the core finds the note.
 * Doing both is harmless, and so is doing all of this again after a restart.
 */
#include "controller/core/filelocks/filelocks.h"

/* A note must never lack room. It adds two locks at most. */
enum {
	FEW_LOCKS = 1024,
	ROOM_NEEDED = FEW_LOCKS + 2 + 2 * ARCKFS_MAX_LOCK_DELEGATIONS * ARCKFS_LOCK_LOG_ENTRIES,
};

static void carry_out(struct filelocks *locks, const struct arckfs_lock_delegation *entry,
		      struct arckfs_lock_log *lock_log)
{
	const uint32_t written = LOAD_ONCE(lock_log->written);
	const uint32_t count = arckfs_min(written / 2, ARCKFS_LOCK_LOG_ENTRIES);
	struct arckfs_lock_change *notes = lock_log->sides[written % 2];

	for (uint32_t i = 0; i < count; i++) {
		struct arckfs_lock_record lock = entry->lock;
		const uint64_t type = LOAD_ONCE(notes[i].type);

		lock.first = LOAD_ONCE(notes[i].first);
		lock.last = LOAD_ONCE(notes[i].last);
		lock.type = type;
		if (lock.first >= 0 && lock.last >= lock.first &&
		    arckfs_may_lock(entry->access, type))
			arckfs_set_lock(locks, lock);
	}
}

/* Closes the lock log, and then applies its notes, unless their owner has gone. */
static void end_delegation(struct filelocks *locks, struct arckfs_lock_delegation *entry)
{
	const struct client *client =
		locks->pool->clients[(entry->client - 1) % ARCKFS_MAX_CLIENTS];

	if (client && client->control) {
		struct arckfs_lock_log *lock_log =
			&client->control->lock_logs[entry->lock_log % ARCKFS_MAX_LOCK_LOGS];

		STORE_ONCE(lock_log->inode, 0);
		arckfs_full_fence();
		if (arckfs_is_key(locks, entry->lock.share, entry->key))
			carry_out(locks, entry, lock_log);
	}
	STORE_ONCE(entry->client, 0);
}

void arckfs_end_delegations(struct filelocks *locks, const struct client *client, uint32_t inode)
{
	const bool all = (!client && !inode) || locks->lock_count >= FEW_LOCKS;

	for (uint32_t i = 0; i < ARCKFS_MAX_LOCK_DELEGATIONS; i++) {
		struct arckfs_lock_delegation *entry = &locks->sharing->delegations[i];

		if (entry->client && (all || entry->lock.inode == inode ||
				      (client && entry->client == 1 + client->number)))
			end_delegation(locks, entry);
	}
}

/*
 * Returns an unused delegation, with one of the client's lock logs chosen for it. Once all of
 * either are in use, it ends the delegations that have them, in turn.
 */
static struct arckfs_lock_delegation *free_delegation(struct filelocks *locks,
						      struct client *client)
{
	struct arckfs_lock_delegation *const table = locks->sharing->delegations;
	struct arckfs_lock_delegation *unused =
		&table[locks->delegation_hand++ % ARCKFS_MAX_LOCK_DELEGATIONS];
	struct arckfs_lock_delegation *users[ARCKFS_MAX_LOCK_LOGS] = {NULL};
	uint32_t lock_log = locks->delegation_hand % ARCKFS_MAX_LOCK_LOGS;

	for (uint32_t i = 0; i < ARCKFS_MAX_LOCK_DELEGATIONS; i++) {
		if (!table[i].client)
			unused = &table[i];
		else if (table[i].client == 1 + client->number)
			users[table[i].lock_log % ARCKFS_MAX_LOCK_LOGS] = &table[i];
	}
	for (uint32_t i = 0; i < ARCKFS_MAX_LOCK_LOGS; i++)
		lock_log = users[i] ? lock_log : i;
	if (users[lock_log])
		end_delegation(locks, users[lock_log]);
	if (unused->client)
		end_delegation(locks, unused);
	unused->lock_log = lock_log;
	return unused;
}

/* Opens a lock log for the lock's owner, who is alone on its file. No delegation is on that. */
static void delegate(struct filelocks *locks, struct client *client,
		     const struct arckfs_lock_record *lock, uint64_t key, uint32_t access)
{
	struct arckfs_control *control = client->control;
	struct arckfs_lock_delegation *entry;
	struct arckfs_lock_log *lock_log;

	if (locks->pool->policy.most_locks < ROOM_NEEDED)
		return;
	if (!locks->backed)
		locks->backed = arckfs_back(locks->sharing->locks, ROOM_NEEDED * sizeof(*lock));
	if (!client->lock_logs_backed)
		client->lock_logs_backed =
			arckfs_back(control->lock_logs, sizeof(control->lock_logs));
	entry = free_delegation(locks, client);
	if (!locks->backed || !client->lock_logs_backed || locks->lock_count >= FEW_LOCKS)
		return;
	lock_log = &control->lock_logs[entry->lock_log];
	STORE_ONCE(lock_log->written, 0);
	STORE_ONCE(lock_log->access, access);
	STORE_ONCE(lock_log->generation, lock->generation);
	entry->lock = *lock;
	entry->key = key;
	entry->access = access;
	STORE_ONCE(entry->client, 1 + client->number);
	STORE_ONCE(lock_log->inode, lock->inode);
	STORE_ONCE(control->lock_logs_used, ARCKFS_MAX_LOCK_LOGS);
}

/* Whether nobody waits at the lock's file, and no other owner has a record lock anywhere on it. */
static bool is_alone(const struct filelocks *locks, struct arckfs_lock_record lock)
{
	lock.first = 0;
	lock.last = __INT64_MAX__;
	lock.type = ARCKFS_EXCLUSIVE;
	return !arckfs_has_lock_waiters(locks, lock.inode) &&
	       !arckfs_next_conflict(locks, &lock, NULL);
}

int arckfs_take_lock(struct filelocks *locks, struct request *request,
		     const struct arckfs_lock_record *wanted, uint32_t access)
{
	const struct arckfs_lock_request *asked = &request->message->lock;
	struct client *client = request->client;

	if (!asked->only_test) {
		TRY(arckfs_set_lock(locks, *wanted));
		arckfs_pass_on_locks(locks, wanted->inode);
	}
	if (asked->wants_lock_log && !wanted->whole_file && is_alone(locks, *wanted))
		delegate(locks, client, wanted, asked->key, access);
	return 0;
}
