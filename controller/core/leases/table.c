/* Keeps leases findable by file and by slot, and shows them to their clients. No policy is here. */
#include "controller/core/leases/leases.h"

static struct lease **bucket_of(const struct leases *leases, uint32_t inode)
{
	return &leases->buckets[inode % leases->bucket_count];
}

static struct lease *skip_to(struct lease *lease, uint32_t inode)
{
	while (lease && lease->inode != inode)
		lease = lease->same_bucket;
	return lease;
}

struct lease *arckfs_first_lease(const struct leases *leases, uint32_t inode)
{
	return skip_to(*bucket_of(leases, inode), inode);
}

struct lease *arckfs_next_lease(const struct lease *lease)
{
	return skip_to(lease->same_bucket, lease->inode);
}

struct lease *arckfs_lease_of(const struct leases *leases, const struct client *of, uint32_t inode)
{
	struct lease *lease = arckfs_first_lease(leases, inode);

	while (lease && lease->client != of)
		lease = arckfs_next_lease(lease);
	return lease;
}

struct lease *arckfs_lease_by_token(const struct client *client, uint64_t token)
{
	struct lease *lease = arckfs_lease_at(client, arckfs_lease_number(token));

	return lease && lease->serial == token >> ARCKFS_SERIAL_SHIFT ? lease : NULL;
}

static void set_aside(struct holdings *holdings, struct lease *lease)
{
	lease->inode = 0;
	lease->same_bucket = holdings->unused;
	holdings->unused = lease;
}

/* Adds a chunk of unused slots. False if there is no memory. */
static bool add_slots(struct holdings *holdings, struct arckfs_control *control)
{
	const uint32_t first = holdings->slots_used;
	struct chunk *chunk;

	if (control && !arckfs_back(&control->leases[first], LEASES_PER_CHUNK * sizeof(uint64_t)))
		return false;
	chunk = arckfs_alloc(sizeof(*chunk));
	if (!chunk)
		return false;
	holdings->chunks[first / LEASES_PER_CHUNK] = chunk;
	holdings->slots_used += LEASES_PER_CHUNK;
	if (control && LOAD_ONCE(control->leases_used) < holdings->slots_used)
		STORE_ONCE(control->leases_used, holdings->slots_used);
	for (uint32_t i = LEASES_PER_CHUNK; i--;) {
		chunk->leases[i].slot = first + i;
		if (first + i != ARCKFS_GRANT_SLOT)
			set_aside(holdings, &chunk->leases[i]);
	}
	return true;
}

/* Takes the slot that `link` leads to off the client's unused list, for a lease on the file. */
static struct lease *take_slot(struct leases *leases, struct client *client, struct lease **link,
			       uint32_t inode)
{
	struct lease *lease = *link;

	*link = lease->same_bucket;
	*lease = (struct lease){
		.client = client,
		.same_bucket = *bucket_of(leases, inode),
		.inode = inode,
		.record = NO_RECORD,
		.slot = lease->slot,
		.mode = ARCKFS_READ,
		.access = ARCKFS_INODE_ONLY,
	};
	*bucket_of(leases, inode) = lease;
	return lease;
}

struct lease *arckfs_add_lease(struct leases *leases, struct client *client, uint32_t inode)
{
	struct holdings *holdings = client->holdings;
	struct lease *lease;

	if (!holdings->unused &&
	    (holdings->slots_used == ARCKFS_MAX_LEASES || !add_slots(holdings, client->control)))
		return NULL;
	lease = take_slot(leases, client, &holdings->unused, inode);
	lease->serial = arckfs_next_serial(client);
	return lease;
}

int arckfs_restore_writer(struct leases *leases, uint32_t index)
{
	const struct arckfs_tables *tables = leases->pool->tables;
	const struct arckfs_lease_record record = tables->leases[index];
	const enum arckfs_holder holder = arckfs_holder_in(record.terms);
	const bool leads = record.set == record.slot;
	const struct lease *leader;
	struct client *client;
	struct lease **link;
	struct lease *lease;

	if (record.client >= ARCKFS_MAX_CLIENTS || !tables->clients[record.client].serial ||
	    !arckfs_inode(tables, record.inode) || arckfs_first_lease(leases, record.inode))
		return -EUCLEAN;
	client = leases->pool->clients[record.client];
	while (client->holdings->slots_used <= record.slot)
		if (!add_slots(client->holdings, client->control))
			return -ENOMEM;
	for (link = &client->holdings->unused; *link && (*link)->slot != record.slot;)
		link = &(*link)->same_bucket;
	leader = arckfs_lease_at(client, record.set);
	if (!*link || (holder == ARCKFS_TRUST_GROUP && !(leads && client->record->group)))
		return -EUCLEAN;
	if (!leads &&
	    (!leader || leader->set->leader != leader || leader->holder == ARCKFS_TRUST_GROUP))
		return -EUCLEAN;
	lease = take_slot(leases, client, link, record.inode);
	lease->mode = ARCKFS_WRITE;
	lease->holder = holder;
	lease->record = index;
	leases->writers[index] = lease;
	leases->records_taken++;
	arckfs_enter_set(lease, leads ? NULL : leader->set);
	arckfs_start_recall(lease->set);
	return 0;
}

static bool allows_snapshots(const struct lease *lease)
{
	return lease->mode == ARCKFS_READ && lease->regular && lease->access == ARCKFS_CONTENTS &&
	       lease->policy == ARCKFS_SHADOW && lease->holder == ARCKFS_ONE_CLIENT;
}

void arckfs_void_path_cache(struct client *client)
{
	STORE_ONCE(client->control->paths, LOAD_ONCE(client->control->paths) + 1);
}

void arckfs_drop_lease(struct leases *leases, struct lease *lease)
{
	struct client *client = lease->client;
	struct lease **link = bucket_of(leases, lease->inode);

	if (client->control) {
		STORE_ONCE(client->control->leases[lease->slot], 0);
		if (!lease->regular)
			arckfs_void_path_cache(client);
		else if (allows_snapshots(lease))
			arckfs_hold_snapshots(leases->pins, client, lease->inode);
	}
	arckfs_set_reach(leases->pool->platform, client->number, lease->inode, ARCKFS_REACH_NONE);
	while (*link != lease)
		link = &(*link)->same_bucket;
	*link = lease->same_bucket;
	if (lease->record != NO_RECORD) {
		leases->writers[lease->record] = NULL;
		leases->records_taken--;
	}
	/* Only a reader's seat leaves a set that goes on. */
	if (lease->set && lease->set->state != SET_UNUSED) {
		for (link = &lease->set->leader; *link != lease;)
			link = &(*link)->next_in_set;
		*link = lease->next_in_set;
		lease->set->members--;
	}
	set_aside(client->holdings, lease);
}

/* A seat shows its own slot as its set's number, since the set is another client's. */
void arckfs_publish(const struct lease *lease)
{
	const struct lease *first =
		!lease->set || arckfs_is_seat(lease) ? lease : lease->set->leader;
	const bool running = arckfs_is_running(lease->client->pool, lease->inode);
	const uint32_t fields = lease->mode | lease->access << ARCKFS_ACCESS_SHIFT |
				(running ? ARCKFS_RUNNING : 0) |
				lease->policy << ARCKFS_POLICY_SHIFT |
				lease->holder << ARCKFS_HOLDER_SHIFT |
				(allows_snapshots(lease) ? ARCKFS_PINNABLE : 0);

	STORE_ONCE(lease->client->control->leases[lease->slot],
		   arckfs_lease_word(lease->serial, lease->set ? first->slot : 0, fields));
}

void arckfs_stop_snapshots(struct leases *leases, const struct lease *lease)
{
	if (!allows_snapshots(lease))
		return;
	__atomic_fetch_and(&lease->client->control->leases[lease->slot], ~(uint64_t)ARCKFS_PINNABLE,
			   __ATOMIC_SEQ_CST);
	arckfs_hold_snapshots(leases->pins, lease->client, lease->inode);
}
