/*
 * Who a client is: its record, its credentials and its trust group.
 *
 * A trust group is the clients of one user that gave the same key. Each member keeps its own grant,
 * logs and open files. They write regular files together under leases that the group holds, and
 * keep out of each other's way by the locks in their group's memory.
 */
#include "controller/core/clients/clients.h"

/* A client, and what each part keeps of it. */
struct admitted {
	struct client client;
	struct pin_list pins;
	struct grant grant;
	struct holdings holdings;
};

/* Returns a copy of the identity's supplementary groups, or null if there is no memory. */
static uint32_t *copy_groups(const struct arckfs_identity *identity)
{
	size_t bytes = identity->credentials.group_count * sizeof(uint32_t);
	uint32_t *groups = arckfs_alloc(bytes + 1);

	if (groups && bytes)
		__builtin_memcpy(groups, identity->credentials.groups, bytes);
	return groups;
}

/* Takes over `groups`. */
static void set_identity(struct client *client, const struct arckfs_identity *identity,
			 const uint32_t *groups)
{
	arckfs_free((void *)client->identity.credentials.groups);
	client->identity = *identity;
	client->identity.credentials.groups = groups;
}

int arckfs_admit(struct pool *pool, uint32_t number, struct arckfs_control *control,
		 const struct arckfs_identity *identity)
{
	struct admitted *all;
	uint32_t *groups;

	if (pool->clients[number])
		return 0;
	all = arckfs_alloc(sizeof(*all));
	groups = all ? copy_groups(identity) : NULL;
	if (!groups) {
		arckfs_free(all);
		return -ENOMEM;
	}
	all->client = (struct client){
		.pool = pool,
		.number = number,
		.record = &pool->tables->clients[number],
		.control = control,
		.fallen = !control,
		.pins = &all->pins,
		.grant = &all->grant,
		.holdings = &all->holdings,
	};
	all->pins.client = &all->client;
	all->grant.from = pool->tables->end;
	arckfs_init_waiter(&pool->queues, &all->client.chore.waiter, CHORE_RANK,
			   all->client.chore.spots, pool->resume_chore);
	if (control)
		pool->living++;
	else
		arckfs_append(&pool->dead, &all->client.among_dead);
	set_identity(&all->client, identity, groups);
	pool->clients[number] = &all->client;
	if (pool->clients_used <= number)
		pool->clients_used = number + 1;
	return 0;
}

void arckfs_release_client(struct client *client)
{
	struct pool *pool = client->pool;

	pool->clients[client->number] = NULL;
	while (pool->clients_used && !pool->clients[pool->clients_used - 1])
		pool->clients_used--;
	arckfs_leave(&pool->queues, &client->chore.waiter);
	arckfs_unlink(&client->among_dead);
	arckfs_unlink(&client->pins->among_holders);
	arckfs_sparse_free(&client->holdings->slots);
	arckfs_sparse_free(&client->listings);
	arckfs_free(client->pins->held);
	arckfs_free((void *)client->identity.credentials.groups);
	arckfs_free(client);
}

/* The group that this user has for the key, or else a new one. Zero for no key. */
static uint64_t choose_group(struct pool *pool, const struct arckfs_credentials *who, uint64_t key)
{
	uint64_t *taken = pool->groups_taken;
	uint32_t number = 0;

	key >>= ARCKFS_GROUP_BITS;
	if (!key)
		return 0;
	__builtin_memset(taken, 0, sizeof(pool->groups_taken));
	arckfs_set_bit(taken, 0);
	for (uint32_t i = 0; i < pool->clients_used; i++) {
		const struct arckfs_client_record *other = &pool->tables->clients[i];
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

/* Has the client's whole trust group fault on its granted pages afresh. */
static void unmap_grants(const struct client *member)
{
	arckfs_pause_grant(member->pool->platform, member->number, true);
	arckfs_pause_grant(member->pool->platform, member->number, false);
}

/* Stops a client that has left this group, and those that remain, reaching each other's pages. */
static void part_from(const struct client *client, uint64_t group)
{
	unmap_grants(client);
	for_each_client(other, client->pool) {
		if (other->record->group == group) {
			unmap_grants(other);
			return;
		}
	}
}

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

/*
 * Carries open files over to the client's next serial number. It has no lease, so a thread that is
 * opening one now will list it again.
 */
static void renew_opens(const struct client *client, uint32_t serial)
{
	struct arckfs_opened open;
	struct arckfs_handle file;

	arckfs_full_fence();
	for (uint32_t i = 0; arckfs_read_open(client, i, &open); i++)
		if (open.inode && !arckfs_opened_file(client, &open, &file))
			arckfs_write_open(client, i, serial, file);
}

int arckfs_identify(struct request *request)
{
	struct client *client = request->client;
	struct pool *pool = client->pool;
	const struct arckfs_identity *identity = &request->origin->identity;
	struct arckfs_identify_reply *reply = &request->reply->identity;
	struct arckfs_client_record record = *client->record;
	const uint64_t old_group = record.group;
	uint64_t serial = pool->tables->state->last_serial;
	struct arckfs_group *memory;
	uint32_t *groups;

	record.group = choose_group(pool, &identity->credentials, request->message->group_key);
	/* Nobody joins a group whose granted pages the verifier is reading. */
	if (record.group)
		TRY(arckfs_await_turn(
			&pool->queues,
			arckfs_queue(ARCKFS_GROUP_TURN, arckfs_group_number(record.group))));
	groups = copy_groups(identity);
	if (!groups)
		return -ENOMEM;
	*reply = (struct arckfs_identify_reply){client->number, arckfs_group_number(record.group)};
	arckfs_free_group_locks(client);
	memory = arckfs_set_group(pool->platform, client->number, reply->group);
	if (record.group && !memory) {
		arckfs_free(groups);
		return -ENOMEM;
	}
	client->group = memory;
	/*
	 * A new number voids the old user's handles. The list of open files is not journalled, so
	 * this is only for a controller that cannot be killed.
	 */
	if (!record.serial || pool->policy.enforcing) {
		do
			record.serial = ++serial;
		while (!record.serial);
		renew_opens(client, record.serial);
	}
	set_identity(client, identity, groups);
	record.pid = identity->pid;
	record.uid = identity->credentials.uid;
	record.gid = identity->credentials.gid;
	arckfs_add_store(&pool->batch, client->record, &record, sizeof(record));
	arckfs_add_store(&pool->batch, &pool->tables->state->last_serial, &serial, sizeof(serial));
	arckfs_commit_batch(&pool->batch);
	if (old_group && old_group != record.group)
		part_from(client, old_group);
	if (record.group)
		arckfs_reach_grants(client);
	return 0;
}
