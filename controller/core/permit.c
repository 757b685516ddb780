/*
 * Lets a process change its record locks on a file without asking, while nobody else has any there.
 *
 * It notes each change in a lock log, makes a full fence, and checks that the lock log is still
 * open. To end a permit, the core closes the lock log, makes a full fence, and then carries out the
 * notes. So either the process finds it closed and makes a request, or the core finds the note.
 * Doing both is harmless, and so is doing all of this again after a restart.
 */
#include "controller/core/internal.h"

/* A note must never lack room. It adds two locks at most. */
enum {
	FEW_LOCKS = 1024,
	ROOM_NEEDED = FEW_LOCKS + 2 + 2 * ARCKFS_MAX_LOCK_DELEGATIONS * ARCKFS_LOCK_LOG_ENTRIES,
};

static void carry_out(struct arckfs_core *core, const struct arckfs_lock_delegation *permit,
		      struct arckfs_lock_log *lock_log)
{
	const uint32_t written = LOAD_ONCE(lock_log->written);
	const uint32_t count = arckfs_min(written / 2, ARCKFS_LOCK_LOG_ENTRIES);
	struct arckfs_lock_change *notes = lock_log->sides[written % 2];

	for (uint32_t i = 0; i < count; i++) {
		struct arckfs_lock_record lock = permit->lock;
		const uint64_t type = LOAD_ONCE(notes[i].type);

		lock.first = LOAD_ONCE(notes[i].first);
		lock.last = LOAD_ONCE(notes[i].last);
		lock.type = type;
		if (lock.first >= 0 && lock.last >= lock.first &&
		    arckfs_may_lock(permit->access, type))
			arckfs_set_lock(core, lock);
	}
}

static void end(struct arckfs_core *core, struct arckfs_lock_delegation *permit)
{
	const struct client *client = core->clients[(permit->client - 1) % ARCKFS_MAX_CLIENTS];

	if (client && client->control) {
		struct arckfs_lock_log *lock_log =
			&client->control->lock_logs[permit->lock_log % ARCKFS_MAX_LOCK_LOGS];

		STORE_ONCE(lock_log->inode, 0);
		arckfs_full_fence();
		if (arckfs_share_by_key(core, permit->lock.share, permit->key))
			carry_out(core, permit, lock_log);
	}
	STORE_ONCE(permit->client, 0);
}

/* Those of this client, and those on this file; or with neither, all. */
void arckfs_end_lock_delegations(struct arckfs_core *core, const struct client *client,
				 uint32_t inode)
{
	const bool all = (!client && !inode) || core->sharing->locks_used >= FEW_LOCKS;

	for (uint32_t i = 0; i < ARCKFS_MAX_LOCK_DELEGATIONS; i++) {
		struct arckfs_lock_delegation *permit = &core->sharing->permits[i];

		if (permit->client && (all || permit->lock.inode == inode ||
				       (client && permit->client == 1 + client->number)))
			end(core, permit);
	}
}

/* Ends whichever permits are in the way. Each kind of place is taken in turn once all are in use.
 */
static struct arckfs_lock_delegation *make_place_for_permit(struct arckfs_core *core,
							    struct client *client)
{
	struct arckfs_lock_delegation *const permits = core->sharing->permits;
	struct arckfs_lock_delegation *place =
		&permits[core->permit_hand++ % ARCKFS_MAX_LOCK_DELEGATIONS];
	struct arckfs_lock_delegation *users[ARCKFS_MAX_LOCK_LOGS] = {NULL};
	uint32_t lock_log = core->permit_hand % ARCKFS_MAX_LOCK_LOGS;

	for (uint32_t i = 0; i < ARCKFS_MAX_LOCK_DELEGATIONS; i++) {
		if (!permits[i].client)
			place = &permits[i];
		else if (permits[i].client == 1 + client->number)
			users[permits[i].lock_log % ARCKFS_MAX_LOCK_LOGS] = &permits[i];
	}
	for (uint32_t i = 0; i < ARCKFS_MAX_LOCK_LOGS; i++)
		lock_log = users[i] ? lock_log : i;
	if (users[lock_log])
		end(core, users[lock_log]);
	if (place->client)
		end(core, place);
	place->lock_log = lock_log;
	return place;
}

/* The lock's owner is alone on its file, and no permit is on it. */
void arckfs_delegate_locks(struct arckfs_core *core, struct client *client,
			   const struct arckfs_lock_record *lock, uint64_t key, uint32_t access)
{
	struct arckfs_control *control = client->control;
	struct arckfs_lock_delegation *permit;
	struct arckfs_lock_log *lock_log;

	if (core->policy.most_locks < ROOM_NEEDED)
		return;
	if (!core->locks_backed)
		core->locks_backed = arckfs_back(core->sharing->locks, ROOM_NEEDED * sizeof(*lock));
	if (!client->lock_logs_backed)
		client->lock_logs_backed =
			arckfs_back(control->lock_logs, sizeof(control->lock_logs));
	permit = make_place_for_permit(core, client);
	if (!core->locks_backed || !client->lock_logs_backed ||
	    core->sharing->locks_used >= FEW_LOCKS)
		return;
	lock_log = &control->lock_logs[permit->lock_log];
	STORE_ONCE(lock_log->written, 0);
	STORE_ONCE(lock_log->access, access);
	STORE_ONCE(lock_log->generation, lock->generation);
	permit->lock = *lock;
	permit->key = key;
	permit->access = access;
	STORE_ONCE(permit->client, 1 + client->number);
	STORE_ONCE(lock_log->inode, lock->inode);
	STORE_ONCE(control->lock_logs_used, ARCKFS_MAX_LOCK_LOGS);
}
