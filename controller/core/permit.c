/*
 * Lets a process change its record locks on a file without asking, while nobody else has any there.
 *
 * It notes each change in a memo, makes a full fence, and checks that the memo is still open. To
 * end a permit, the core closes the memo, makes a full fence, and then carries out the notes. So
 * either the process finds it closed and makes a request, or the core finds the note. Doing both is
 * harmless, and so is doing all of this again after a restart.
 */
#include "controller/core/internal.h"

/* A note must never lack room. It adds two locks at most. */
enum {
	FEW_LOCKS = 1024,
	ROOM_NEEDED = FEW_LOCKS + 2 + 2 * ARCKFS_MAX_PERMITS * ARCKFS_MEMO_NOTES,
};

static void carry_out(struct arckfs_core *core, const struct arckfs_permit *permit,
		      struct arckfs_memo *memo)
{
	const uint32_t written = LOAD_ONCE(memo->written);
	const uint32_t count = arckfs_min(written / 2, ARCKFS_MEMO_NOTES);
	struct arckfs_note *notes = memo->sides[written % 2];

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

static void end(struct arckfs_core *core, struct arckfs_permit *permit)
{
	const struct client *client = core->clients[(permit->client - 1) % ARCKFS_MAX_CLIENTS];

	if (client && client->control) {
		struct arckfs_memo *memo = &client->control->memos[permit->memo % ARCKFS_MAX_MEMOS];

		STORE_ONCE(memo->inode, 0);
		arckfs_full_fence();
		if (arckfs_share_by_key(core, permit->lock.share, permit->key))
			carry_out(core, permit, memo);
	}
	STORE_ONCE(permit->client, 0);
}

/* Those of this client, and those on this file; or with neither, all. */
void arckfs_end_permits(struct arckfs_core *core, const struct client *client, uint32_t inode)
{
	const bool all = (!client && !inode) || core->sharing->locks_used >= FEW_LOCKS;

	for (uint32_t i = 0; i < ARCKFS_MAX_PERMITS; i++) {
		struct arckfs_permit *permit = &core->sharing->permits[i];

		if (permit->client && (all || permit->lock.inode == inode ||
				       (client && permit->client == 1 + client->number)))
			end(core, permit);
	}
}

/* Ends whichever permits are in the way. Each kind of place is taken in turn once all are in use.
 */
static struct arckfs_permit *make_place_for_permit(struct arckfs_core *core, struct client *client)
{
	struct arckfs_permit *const permits = core->sharing->permits;
	struct arckfs_permit *place = &permits[core->permit_hand++ % ARCKFS_MAX_PERMITS];
	struct arckfs_permit *users[ARCKFS_MAX_MEMOS] = {NULL};
	uint32_t memo = core->permit_hand % ARCKFS_MAX_MEMOS;

	for (uint32_t i = 0; i < ARCKFS_MAX_PERMITS; i++) {
		if (!permits[i].client)
			place = &permits[i];
		else if (permits[i].client == 1 + client->number)
			users[permits[i].memo % ARCKFS_MAX_MEMOS] = &permits[i];
	}
	for (uint32_t i = 0; i < ARCKFS_MAX_MEMOS; i++)
		memo = users[i] ? memo : i;
	if (users[memo])
		end(core, users[memo]);
	if (place->client)
		end(core, place);
	place->memo = memo;
	return place;
}

/* The lock's owner is alone on its file, and no permit is on it. */
void arckfs_permit_locks(struct arckfs_core *core, struct client *client,
			 const struct arckfs_lock_record *lock, uint64_t key, uint32_t access)
{
	struct arckfs_control *control = client->control;
	struct arckfs_permit *permit;
	struct arckfs_memo *memo;

	if (core->policy.most_locks < ROOM_NEEDED)
		return;
	if (!core->locks_backed)
		core->locks_backed = arckfs_back(core->sharing->locks, ROOM_NEEDED * sizeof(*lock));
	if (!client->memos_backed)
		client->memos_backed = arckfs_back(control->memos, sizeof(control->memos));
	permit = make_place_for_permit(core, client);
	if (!core->locks_backed || !client->memos_backed || core->sharing->locks_used >= FEW_LOCKS)
		return;
	memo = &control->memos[permit->memo];
	STORE_ONCE(memo->written, 0);
	STORE_ONCE(memo->access, access);
	STORE_ONCE(memo->generation, lock->generation);
	permit->lock = *lock;
	permit->key = key;
	permit->access = access;
	STORE_ONCE(permit->client, 1 + client->number);
	STORE_ONCE(memo->inode, lock->inode);
	STORE_ONCE(control->memos_used, ARCKFS_MAX_MEMOS);
}
