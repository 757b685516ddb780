/* Makes leases and seats, and chooses each one's data policy and holder. */
#include "controller/core/leases/leases.h"

/* The group's own mappers count too, since any member may be the one that writes. */
enum arckfs_data_policy arckfs_mapped_policy(struct leases *leases, const struct lease *lease)
{
	const struct client *own = lease->holder == ARCKFS_TRUST_GROUP ? NULL : lease->client;

	return arckfs_is_mapped_writable(leases->pins, lease->inode, own) ? ARCKFS_EXPOSED
									  : ARCKFS_IN_PLACE;
}

/* The data policy of a write lease that starts now. */
static enum arckfs_data_policy choose_policy(struct pins *pins, const struct lease *lease)
{
	if (!lease->regular)
		return ARCKFS_SHADOW;
	/* If cuts are due, the last mapping has ended only while this lease was being granted. */
	if (arckfs_is_mapped(pins, lease->inode) || arckfs_has_cuts_due(pins, lease->inode))
		return ARCKFS_IN_PLACE;
	return arckfs_snapshots_of(pins, lease->inode).count ? ARCKFS_COPY_FIRST : ARCKFS_SHADOW;
}

/*
 * Has the file checkpointed, so that it can be rolled back, and gives the lease its record. `set`
 * is the one that it is to be in, or null for a new one.
 *
 * A trust group holds only a regular file that settles by itself; and none with a snapshot, whose
 * writer must know which of its pages are new.
 */
static ARCKFS_RESULT start_writing(struct leases *leases, struct lease *lease,
				   const struct set *set, uint32_t mode_after)
{
	const enum arckfs_data_policy policy = choose_policy(leases->pins, lease);
	const bool for_group = lease->client->record->group && lease->regular && !set &&
			       policy != ARCKFS_COPY_FIRST;
	const enum arckfs_holder holder = for_group ? ARCKFS_TRUST_GROUP : ARCKFS_ONE_CLIENT;
	struct arckfs_upcall upcall = {.kind = ARCKFS_UP_CHECKPOINT};

	/* A mapping that has ended may owe its file new times. The verifier moves those first. */
	arckfs_find_stores(leases->pins);
	while (leases->writers[leases->record_hand])
		leases->record_hand = (leases->record_hand + 1) % leases->pool->tables->lease_count;
	upcall.checkpoint.record = leases->record_hand;
	upcall.checkpoint.mode = mode_after;
	upcall.checkpoint.lease = (struct arckfs_lease_record){
		.inode = lease->inode,
		.client = lease->client->number,
		.slot = lease->slot,
		.set = set ? set->leader->slot : lease->slot,
		.terms = holder << 2 | policy,
	};
	TRY(arckfs_ask_verifier(leases->pool->platform, &upcall, NULL, NULL));
	lease->policy = policy;
	lease->holder = holder;
	lease->record = leases->record_hand;
	leases->writers[lease->record] = lease;
	leases->records_taken++;
	return 0;
}

/* Lets the client touch what the lease allows. False if it is the first time, with no memory. */
static bool put_in_reach(const struct lease *lease)
{
	const struct client *client = lease->client;
	enum arckfs_reach reach =
		lease->access == ARCKFS_CONTENTS ? ARCKFS_REACH_READ : ARCKFS_REACH_INODE;

	/* A directory's one data page, of attributes, is replaced and never changed. */
	if (lease->mode == ARCKFS_WRITE)
		reach = lease->regular && lease->policy != ARCKFS_COPY_FIRST
				? ARCKFS_REACH_WRITE
				: ARCKFS_REACH_METADATA;
	return arckfs_set_reach(client->pool->platform, client->number, lease->inode, reach);
}

int arckfs_issue(struct leases *leases, struct client *to, const struct lease_order *order)
{
	struct lease *held = arckfs_lease_of(leases, to, order->inode);
	struct lease *lease = held ? held : arckfs_add_lease(leases, to, order->inode);
	struct set *set;
	int error;

	if (!lease)
		return -ENOMEM;
	/* The set that it is in already; or else the one to join; or null, for a new one. */
	set = lease->set || !order->joined ? lease->set : order->joined->set;
	lease->regular = arckfs_is_regular(order->mode_after);
	/* A reader's policy says only whether the file is mapped, and so cannot have snapshots. */
	if (order->mode != ARCKFS_READ)
		arckfs_stop_snapshots(leases, lease);
	else if (!held && lease->regular && arckfs_is_mapped(leases->pins, lease->inode))
		lease->policy = ARCKFS_IN_PLACE;
	else if (held && order->settled && !arckfs_is_mapped(leases->pins, lease->inode))
		lease->policy = ARCKFS_SHADOW; /* the file's last mapping may have ended since */
	/* What can fail for lack of memory does so before there is a checkpoint. */
	error = held || put_in_reach(lease) ? 0 : -ENOMEM;
	if (!error && order->mode == ARCKFS_WRITE && lease->mode != ARCKFS_WRITE)
		error = start_writing(leases, lease, set, order->mode_after);
	if (error) {
		if (held)
			arckfs_publish(lease);
		else
			arckfs_drop_lease(leases, lease);
		return error;
	}
	if (order->mode > lease->mode)
		lease->mode = order->mode;
	if (order->access == ARCKFS_CONTENTS)
		lease->access = ARCKFS_CONTENTS;
	if (lease->policy >= ARCKFS_IN_PLACE)
		lease->policy = arckfs_mapped_policy(leases, lease);
	lease->settled = order->settled;
	put_in_reach(lease);
	if (order->mode != ARCKFS_READ && !lease->set) {
		lease->claimed_ns = arckfs_now_ns();
		arckfs_enter_set(lease, set);
	}
	if (order->joined)
		arckfs_join_sets(leases, order->joined->set, lease->set);
	arckfs_publish(lease);
	return 0;
}

/* While a trust group holds a file, every lease on it is the group's or a seat at that. */
struct lease *arckfs_group_lease(const struct leases *leases, const struct client *member,
				 uint32_t inode)
{
	const struct lease *any = arckfs_first_lease(leases, inode);

	if (!arckfs_is_live(any) || any->holder != ARCKFS_TRUST_GROUP ||
	    !arckfs_trusts(leases->pool->tables, member->number, any->set->leader->client->number))
		return NULL;
	return any->set->leader;
}

int arckfs_seat(struct leases *leases, struct client *member, const struct lease *at,
		enum arckfs_lease_mode mode)
{
	struct lease *seat = arckfs_lease_of(leases, member, at->inode);

	if (!seat) {
		seat = arckfs_add_lease(leases, member, at->inode);
		if (!seat)
			return -ENOMEM;
		seat->regular = true;
		seat->access = ARCKFS_CONTENTS;
		seat->policy = at->policy;
		seat->holder = ARCKFS_TRUST_GROUP;
		if (!put_in_reach(seat)) {
			arckfs_drop_lease(leases, seat);
			return -ENOMEM;
		}
		arckfs_enter_set(seat, at->set);
	}
	if (mode == ARCKFS_WRITE) {
		seat->mode = mode;
		put_in_reach(seat);
	}
	arckfs_publish(seat);
	return 0;
}
