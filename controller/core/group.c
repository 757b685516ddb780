/*
 * Trust groups: clients of one user that gave the same key. Each member keeps its own grant, logs
 * and open files. They write regular files together under joint leases, and keep out of each
 * other's way by the locks in their group's memory.
 */
#include "controller/core/internal.h"

uint32_t arckfs_group_number(uint64_t group)
{
	return group & ((1U << ARCKFS_GROUP_BITS) - 1);
}

/* The group that this user has for the key, or else a new one. Zero for no key. */
uint64_t arckfs_choose_group(const struct arckfs_core *core, const struct arckfs_credentials *who,
			     uint64_t key)
{
	uint64_t taken[ARCKFS_GROUP_NUMBERS / 64 + 1] = {1};
	uint32_t number = 0;

	key >>= ARCKFS_GROUP_BITS;
	if (!key)
		return 0;
	for (uint32_t i = 0; i < core->clients_used; i++) {
		const struct arckfs_client_record *other = &core->tables->clients[i];
		const uint32_t its = arckfs_group_number(other->group);

		if (!other->serial || its >= ARCKFS_GROUP_NUMBERS)
			continue;
		if (other->group >> ARCKFS_GROUP_BITS == key && other->uid == who->uid &&
		    other->gid == who->gid)
			return other->group;
		arckfs_set_bit(taken, its);
	}
	while (arckfs_test_bit(taken, number))
		number++;
	return key << ARCKFS_GROUP_BITS | number;
}

static void unmap_grants(struct arckfs_core *core, uint32_t member)
{
	arckfs_pause_grant(core->platform, member, true);
	arckfs_pause_grant(core->platform, member, false);
}

/* It and the others stop reaching each other's pages. */
void arckfs_note_left_group(struct arckfs_core *core, const struct client *client, uint64_t group)
{
	unmap_grants(core, client->number);
	for (uint32_t i = 0; i < core->clients_used; i++) {
		if (core->clients[i] && arckfs_group_of(core, core->clients[i]) == group) {
			unmap_grants(core, i);
			return;
		}
	}
}

/* The client has gained pages, or access to its group's. An evicted member gets none. */
void arckfs_reach_grants(struct arckfs_core *core, const struct client *client)
{
	if (!arckfs_group_of(core, client)) {
		arckfs_set_reach(core->platform, client->number, 0, ARCKFS_REACH_WRITE);
		return;
	}
	for (uint32_t i = 0; i < core->clients_used; i++)
		if (core->clients[i] && !core->clients[i]->evicted && !core->clients[i]->fallen &&
		    arckfs_trusts(core->tables, client->number, i))
			arckfs_set_reach(core->platform, i, 0, ARCKFS_REACH_WRITE);
}

/* The client can no longer change a file under any of them. */
void arckfs_free_group_locks(const struct client *client)
{
	for (uint32_t i = 0; client->group && i < ARCKFS_RANGE_LOCKS + ARCKFS_FILE_LOCKS; i++) {
		uint64_t *lock = &client->group->locks[i].word;
		uint64_t word = LOAD_ONCE(*lock);

		if (arckfs_lock_holder(word) >> ARCKFS_WORKER_BITS == client->number + 1)
			__atomic_compare_exchange_n(lock, &word, arckfs_lock_word(word, 0), false,
						    __ATOMIC_SEQ_CST, __ATOMIC_RELAXED);
	}
}

/* Any member may have had a seat at a lease that an earlier controller granted. */
bool arckfs_may_write_jointly(const struct arckfs_core *core, const struct client *client,
			      const struct lease *joint)
{
	const struct lease *seat;

	if (!arckfs_trusts(core->tables, client->number, joint->client->number))
		return false;
	seat = arckfs_lease_of(core, client, joint->inode);
	return !joint->serial || (seat && seat->mode == ARCKFS_WRITE);
}

/* The next joint lease under which the client may write, from that record on; or null. */
struct lease *arckfs_next_joint(const struct arckfs_core *core, const struct client *client,
				uint32_t *record)
{
	while (arckfs_group_of(core, client) && *record < core->tables->lease_count) {
		struct lease *lease = core->writers[(*record)++];

		if (lease && lease->joint && arckfs_may_write_jointly(core, client, lease))
			return lease;
	}
	return NULL;
}
