/* Keeps leases findable by file and by slot, and groups them into sets. No policy lives here. */
#include "controller/core/internal.h"

static struct lease **bucket_of(const struct arckfs_core *core, uint32_t inode)
{
	return &core->buckets[inode % core->bucket_count];
}

static struct lease *skip_to(struct lease *lease, uint32_t inode)
{
	while (lease && lease->inode != inode)
		lease = lease->same_bucket;
	return lease;
}

struct lease *arckfs_first_lease(const struct arckfs_core *core, uint32_t inode)
{
	return skip_to(*bucket_of(core, inode), inode);
}

struct lease *arckfs_next_lease(const struct lease *lease)
{
	return skip_to(lease->same_bucket, lease->inode);
}

struct lease *arckfs_lease_of(const struct arckfs_core *core, const struct client *client,
			      uint32_t inode)
{
	struct lease *lease = arckfs_first_lease(core, inode);

	while (lease && lease->client != client)
		lease = arckfs_next_lease(lease);
	return lease;
}

/* Null if the lease has ended, but not if it is only being recalled. */
struct lease *arckfs_lease_by_token(const struct client *client, uint64_t token)
{
	struct lease *lease = arckfs_lease_at(client, arckfs_lease_number(token));

	return lease && lease->serial == token >> ARCKFS_SERIAL_SHIFT ? lease : NULL;
}

/* Kept in the control area, so that a restarted controller cannot revive an old token. */
uint64_t arckfs_next_serial(struct client *client)
{
	uint64_t serial = (LOAD_ONCE(client->control->last_serial) + 1) << ARCKFS_SERIAL_SHIFT >>
			  ARCKFS_SERIAL_SHIFT;

	serial += !serial;
	STORE_ONCE(client->control->last_serial, serial);
	return serial;
}

static void set_aside(struct client *client, struct lease *lease)
{
	lease->inode = 0;
	lease->same_bucket = client->unused;
	client->unused = lease;
}

/* Adds a chunk of unused slots. */
static bool grow(struct client *client)
{
	uint32_t first = client->slots_used;
	struct lease *chunk;

	if (client->control &&
	    !arckfs_back(&client->control->leases[first], LEASES_PER_CHUNK * sizeof(uint64_t)))
		return false;
	chunk = arckfs_alloc(LEASES_PER_CHUNK * sizeof(*chunk));
	if (!chunk)
		return false;
	client->chunks[first / LEASES_PER_CHUNK] = chunk;
	client->slots_used += LEASES_PER_CHUNK;
	if (client->control && LOAD_ONCE(client->control->leases_used) < client->slots_used)
		STORE_ONCE(client->control->leases_used, client->slots_used);
	for (uint32_t i = LEASES_PER_CHUNK; i--;) {
		chunk[i].slot = first + i;
		if (first + i != ARCKFS_GRANT_SLOT)
			set_aside(client, &chunk[i]);
	}
	return true;
}

static struct lease *take(struct arckfs_core *core, struct client *client, struct lease **link,
			  uint32_t inode)
{
	struct lease *lease = *link;

	*link = lease->same_bucket;
	*lease = (struct lease){
		.client = client,
		.same_bucket = *bucket_of(core, inode),
		.inode = inode,
		.record = NO_RECORD,
		.slot = lease->slot,
		.mode = ARCKFS_READ,
		.blind = true,
	};
	*bucket_of(core, inode) = lease;
	return lease;
}

/* An unpublished read lease, as yet blind. Null if there is no memory, or every slot is taken. */
struct lease *arckfs_add_lease(struct arckfs_core *core, struct client *client, uint32_t inode)
{
	struct lease *lease;

	if (!client->unused && (client->slots_used == ARCKFS_MAX_LEASES || !grow(client)))
		return NULL;
	lease = take(core, client, &client->unused, inode);
	lease->serial = arckfs_next_serial(client);
	return lease;
}

/* The same in a given slot, for recovery. Null if the slot is taken. */
struct lease *arckfs_restore_lease(struct arckfs_core *core, struct client *client, uint32_t slot,
				   uint32_t inode)
{
	struct lease **link = &client->unused;

	while (client->slots_used <= slot)
		if (!grow(client))
			return NULL;
	while (*link && (*link)->slot != slot)
		link = &(*link)->same_bucket;
	return *link ? take(core, client, link, inode) : NULL;
}

static bool is_pinnable(const struct lease *lease)
{
	return lease->mode == ARCKFS_READ && lease->regular && !lease->blind && !lease->terms;
}

/* After the slots have been zeroed, so that no path is cached under the new count and an old lease.
 */
void arckfs_move_paths(struct client *client)
{
	STORE_ONCE(client->control->paths, LOAD_ONCE(client->control->paths) + 1);
}

void arckfs_drop_lease(struct arckfs_core *core, struct lease *lease)
{
	struct client *client = lease->client;
	struct lease **link = bucket_of(core, lease->inode);

	if (client->control) {
		STORE_ONCE(client->control->leases[lease->slot], 0);
		if (!lease->regular)
			arckfs_move_paths(client);
		else if (is_pinnable(lease))
			arckfs_hold_snapshots(core, lease);
	}
	arckfs_set_reach(core->platform, client->number, lease->inode, ARCKFS_REACH_NONE);
	while (*link != lease)
		link = &(*link)->same_bucket;
	*link = lease->same_bucket;
	if (lease->record != NO_RECORD) {
		core->writers[lease->record] = NULL;
		core->records_taken--;
	}
	if (lease->leader == lease) {
		client->sets--;
		client->recalled_sets -= lease->recalled;
	}
	set_aside(client, lease);
}

static void publish(const struct lease *lease, bool pinnable)
{
	const uint32_t set = lease->joint ? lease->slot : lease->leader ? lease->leader->slot : 0;
	const uint32_t flags =
		(lease->blind ? ARCKFS_BLIND : 0) | (pinnable ? ARCKFS_PINNABLE : 0) |
		(lease->exposed ? ARCKFS_EXPOSED_BIT : 0) | lease->terms << ARCKFS_TERMS_SHIFT;

	STORE_ONCE(lease->client->control->leases[lease->slot],
		   arckfs_lease_word(lease->serial, set, lease->mode | flags));
}

void arckfs_publish(const struct lease *lease)
{
	publish(lease, is_pinnable(lease));
}

/* Until the lease is next published. */
void arckfs_stop_snapshots(struct arckfs_core *core, const struct lease *lease)
{
	if (!is_pinnable(lease))
		return;
	publish(lease, false);
	arckfs_hold_snapshots(core, lease);
}

/* `lease` is in no set. It starts one if it is its own leader. */
void arckfs_enter_set(struct lease *lease, struct lease *leader)
{
	lease->leader = leader;
	if (lease == leader) {
		lease->ring = lease;
		lease->since_ns = arckfs_now_ns();
		lease->client->sets++;
	} else {
		lease->ring = leader->ring;
		leader->ring = lease;
	}
	leader->members++;
}

/* Neither set is being recalled. The pool learns of the join before the client does. */
void arckfs_join_sets(struct arckfs_core *core, struct lease *one, struct lease *other)
{
	struct lease *large = one->leader->members < other->leader->members ? other : one;
	struct lease *small = (large == one ? other : one)->leader;
	struct arckfs_journal_record *end = core->records;
	struct lease *lease = small;

	large = large->leader;
	if (large == small)
		return;
	do {
		if (lease->record != NO_RECORD) {
			struct arckfs_lease_record *stored = &core->tables->leases[lease->record];
			struct arckfs_lease_record record = *stored;

			record.set = large->slot;
			end = arckfs_store_records(core->tables, end, &stored->client,
						   &record.client, sizeof(uint64_t));
		}
		lease = lease->ring;
	} while (lease != small);
	arckfs_commit_records(core, end);

	small->client->sets--;
	do {
		struct lease *next = lease->ring;

		arckfs_enter_set(lease, large);
		arckfs_publish(lease);
		lease = next;
	} while (lease != small);
}
