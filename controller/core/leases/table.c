/* Keeps leases findable by file and by slot, and shows them to their clients. No policy is here. */
#include "controller/core/leases/leases.h"

static struct lease **bucket_of(const struct leases *leases, const struct client *client,
				uint32_t inode)
{
	return &leases->by_holder[(inode + client->number * 0x9e3779b1U) % leases->bucket_count];
}

static struct lease *skip_to(const struct arckfs_item *node, uint32_t inode)
{
	for_each_from(lease, node, lease, by_file)
		if (lease->inode == inode)
			return lease;
	return NULL;
}

struct lease *arckfs_first_lease(const struct leases *leases, uint32_t inode)
{
	return skip_to(leases->by_file[inode % leases->bucket_count].first, inode);
}

struct lease *arckfs_next_lease(const struct lease *lease)
{
	return skip_to(lease->by_file.next, lease->inode);
}

struct lease *arckfs_lease_of(const struct leases *leases, const struct client *of, uint32_t inode)
{
	struct lease *lease = *bucket_of(leases, of, inode);

	while (lease && (lease->client != of || lease->inode != inode))
		lease = lease->same_bucket;
	return lease;
}

struct lease *arckfs_lease_by_token(const struct client *client, uint64_t token)
{
	struct lease *lease = arckfs_lease_at(client, arckfs_lease_number(token));

	return lease && lease->serial == token >> ARCKFS_SERIAL_SHIFT ? lease : NULL;
}

void arckfs_return_slot(struct client *client, struct lease *slot)
{
	slot->inode = 0;
	slot->same_bucket = client->holdings->unused;
	client->holdings->unused = slot;
}

/* Adds a chunk of unused slots. False if there is no memory for them in the control area. */
static bool add_slots(struct client *client)
{
	struct holdings *holdings = client->holdings;
	struct arckfs_control *control = client->control;
	const uint32_t first = holdings->slots_used;

	if (control && !arckfs_back(&control->leases[first], SPARSE_CHUNK * sizeof(uint64_t)))
		return false;
	holdings->slots_used += SPARSE_CHUNK;
	if (control && LOAD_ONCE(control->leases_used) < holdings->slots_used)
		STORE_ONCE(control->leases_used, holdings->slots_used);
	for (uint32_t slot = holdings->slots_used; slot-- > first;) {
		struct lease *lease = arckfs_sparse_at(&holdings->slots, slot, sizeof(*lease));

		lease->slot = slot;
		if (slot != ARCKFS_GRANT_SLOT)
			arckfs_return_slot(client, lease);
	}
	return true;
}

struct lease *arckfs_borrow_slot(struct client *client)
{
	struct holdings *holdings = client->holdings;
	struct lease *slot;

	if (!holdings->unused && (holdings->slots_used == ARCKFS_MAX_LEASES || !add_slots(client)))
		return NULL;
	slot = holdings->unused;
	holdings->unused = slot->same_bucket;
	return slot;
}

/* Makes a slot that has been taken out of the unused ones a read lease on the file. */
static void fill_slot(struct leases *leases, struct client *client, struct lease *lease,
		      uint32_t inode)
{
	struct arckfs_list *on_file = &leases->by_file[inode % leases->bucket_count];

	*lease = (struct lease){
		.client = client,
		.same_bucket = *bucket_of(leases, client, inode),
		.inode = inode,
		.record = NO_RECORD,
		.slot = lease->slot,
		.mode = ARCKFS_READ,
		.access = ARCKFS_INODE_ONLY,
	};
	*bucket_of(leases, client, inode) = lease;
	arckfs_insert(on_file, &lease->by_file, on_file->first);
}

struct lease *arckfs_add_lease(struct leases *leases, struct client *client, uint32_t inode)
{
	struct lease *lease = arckfs_borrow_slot(client);

	if (lease) {
		fill_slot(leases, client, lease, inode);
		lease->serial = arckfs_next_serial(client);
	}
	return lease;
}

static void use_record(struct leases *leases, uint32_t record)
{
	arckfs_set_bit(leases->records_used, record);
	leases->records_taken++;
}

uint32_t arckfs_take_record(struct leases *leases)
{
	while (arckfs_test_bit(leases->records_used, leases->record_hand))
		leases->record_hand = (leases->record_hand + 1) % leases->pool->tables->lease_count;
	use_record(leases, leases->record_hand);
	return leases->record_hand;
}

void arckfs_free_record(struct leases *leases, uint32_t record)
{
	leases->writers[record] = NULL;
	arckfs_clear_bit(leases->records_used, record);
	leases->records_taken--;
}

int arckfs_restore_writer(struct leases *leases, uint32_t index)
{
	const struct arckfs_tables *tables = leases->pool->tables;
	const struct arckfs_lease_record record = tables->leases[index];
	struct client *client =
		record.client < tables->client_count ? leases->pool->clients[record.client] : NULL;
	struct lease **link;
	struct lease *lease;

	if (!client || !client->record->serial || !arckfs_inode(tables, record.inode) ||
	    arckfs_first_lease(leases, record.inode))
		return -EUCLEAN;
	while (client->holdings->slots_used <= record.slot)
		if (!add_slots(client))
			return -ENOMEM;
	for (link = &client->holdings->unused; *link && (*link)->slot != record.slot;)
		link = &(*link)->same_bucket;
	lease = *link;
	if (!lease)
		return -EUCLEAN;
	*link = lease->same_bucket;
	fill_slot(leases, client, lease, record.inode);
	lease->mode = record.terms == ARCKFS_PERMIT_TERMS ? ARCKFS_CLAIM : ARCKFS_WRITE;
	lease->access = ARCKFS_CONTENTS;
	lease->holder = arckfs_holder_in(record.terms);
	lease->record = index;
	leases->writers[index] = lease;
	use_record(leases, index);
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
	struct lease **link = bucket_of(leases, client, lease->inode);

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
	arckfs_unlink(&lease->by_file);
	if (lease->record != NO_RECORD)
		arckfs_free_record(leases, lease->record);
	/* Only a reader's seat leaves a set that goes on. */
	if (lease->set && lease->set->state != SET_DONE) {
		for (link = &lease->set->leader; *link != lease;)
			link = &(*link)->next_in_set;
		*link = lease->next_in_set;
		lease->set->members--;
	}
	arckfs_reconsider(leases->pool, lease->inode);
	arckfs_return_slot(client, lease);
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
				(allows_snapshots(lease) ? ARCKFS_PINNABLE : 0) |
				(lease->copy_on_write ? ARCKFS_COPY_ON_WRITE : 0) |
				(arckfs_is_permit(lease) ? ARCKFS_PERMIT : 0);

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
