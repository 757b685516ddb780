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

/* Lets the client touch what the lease allows. */
static void put_in_reach(const struct lease *lease)
{
	const struct client *client = lease->client;
	enum arckfs_reach reach =
		lease->access == ARCKFS_CONTENTS ? ARCKFS_REACH_READ : ARCKFS_REACH_INODE;

	/* A directory's one data page, of attributes, is replaced and never changed. */
	if (lease->mode == ARCKFS_WRITE)
		reach = lease->regular && lease->policy != ARCKFS_COPY_FIRST
				? ARCKFS_REACH_WRITE
				: ARCKFS_REACH_METADATA;
	arckfs_set_reach(client->pool->platform, client->number, lease->inode, reach);
}

static void put_in_force(struct leases *leases, struct lease *lease)
{
	if (lease->policy >= ARCKFS_IN_PLACE)
		lease->policy = arckfs_mapped_policy(leases, lease);
	put_in_reach(lease);
	arckfs_publish(lease);
}

/* Without a checkpoint the lease ends; or, if it is in another's set, stays there as a claim. */
static void finish_checkpoint(struct arckfs_job *job, int result)
{
	struct leases *leases = job->part;
	struct lease *lease = job->subject;
	struct set *set = lease->set;

	lease->starting = false;
	set->starting--;
	arckfs_wake_waiters_for(lease->client);
	if (!job->committed) {
		if (job->asker)
			arckfs_conclude(leases->pool, job->asker, result < 0 ? result : -EIO);
		if (set->leader == lease) {
			arckfs_end_set(leases, set);
			return;
		}
		arckfs_free_record(leases, lease->record);
		lease->record = NO_RECORD;
		lease->mode = ARCKFS_CLAIM;
		lease->copy_on_write = false;
	}
	if (set->state != SET_HELD)
		return;
	if (set->leader == lease)
		set->since_ns = arckfs_now_ns();
	put_in_force(leases, lease);
}

/*
 * Makes the lease a writer's, in that set or a new one, and has the file checkpointed so that it
 * can be rolled back.
 *
 * A trust group holds only a regular file that settles by itself; and none with a snapshot, whose
 * writer must know which of its pages are new. Nor could its members tell which metadata pages have
 * been copied, so it needs room for a whole checkpoint.
 */
static ARCKFS_RESULT start_writing(struct leases *leases, struct request *request,
				   struct lease *lease, struct set *set, uint32_t mode_after)
{
	const struct arckfs_tables *tables = leases->pool->tables;
	const struct arckfs_inode_record *file = &tables->inodes[lease->inode];
	const bool fits_whole =
		!arckfs_is_large(file) ||
		arckfs_free_pages(tables) >= file->metadata_pages + ARCKFS_RESERVE_PAGES;
	struct arckfs_job *job;

	lease->policy = choose_policy(leases->pins, lease);
	lease->holder = lease->client->record->group && lease->regular && !set &&
					lease->policy != ARCKFS_COPY_FIRST && fits_whole
				? ARCKFS_TRUST_GROUP
				: ARCKFS_ONE_CLIENT;
	lease->copy_on_write = arckfs_copies_on_write(file, lease->holder);
	lease->mode = ARCKFS_WRITE;
	lease->record = arckfs_take_record(leases);
	leases->writers[lease->record] = lease;
	if (!lease->set)
		arckfs_enter_set(leases, lease, set);
	lease->starting = true;
	lease->set->starting++;

	/* A mapping that has ended may owe its file new times. The verifier moves those first. */
	arckfs_find_stores(leases->pins);
	job = arckfs_new_job(leases->pool, ARCKFS_UP_CHECKPOINT, 0, 1, finish_checkpoint);
	job->part = leases;
	job->subject = lease;
	job->upcall.checkpoint.record = lease->record;
	job->upcall.checkpoint.mode = mode_after;
	job->upcall.checkpoint.lease = (struct arckfs_lease_record){
		.inode = lease->inode,
		.client = lease->client->number,
		.slot = lease->slot,
		.set = lease->set->leader->slot,
		.terms = lease->holder << 2 | lease->policy,
	};
	arckfs_take_turn(job, arckfs_turn_at(lease->inode));
	arckfs_want(leases->pool, lease->inode);
	/* The room that it has made is for the checkpoint. */
	if (request->standing->wants_space)
		arckfs_retry_later(arckfs_wait_in(&leases->pool->queues,
						  arckfs_queue(ARCKFS_SPACE_TURN, 0),
						  ARCKFS_WAIT_TURN));
	return arckfs_post_for(request, job);
}

int arckfs_issue(struct leases *leases, struct request *request, const struct lease_order *order)
{
	struct lease *held = arckfs_lease_of(leases, request->client, order->inode);
	struct set *set = order->joined ? order->joined->set : NULL;
	struct lease *lease;

	if (held && held->set && set)
		TRY(arckfs_join_sets(leases, set, held->set));
	lease = held ? held : arckfs_add_lease(leases, request->client, order->inode);
	if (!lease)
		return -ENOMEM;
	/* The set that it is in already; or else the one to join; or null, for a new one. */
	set = lease->set ? lease->set : set;
	lease->regular = arckfs_is_regular(order->mode_after);
	/* A reader's policy says only whether the file is mapped, and so cannot have snapshots. */
	if (order->mode != ARCKFS_READ)
		arckfs_stop_snapshots(leases, lease);
	else if (!held && lease->regular && arckfs_is_mapped(leases->pins, lease->inode))
		lease->policy = ARCKFS_IN_PLACE;
	else if (held && order->settled && !arckfs_is_mapped(leases->pins, lease->inode))
		lease->policy = ARCKFS_SHADOW; /* the file's last mapping may have ended since */
	if (order->access == ARCKFS_CONTENTS)
		lease->access = ARCKFS_CONTENTS;
	lease->settled = order->settled;
	if (order->mode != ARCKFS_READ && !lease->set)
		lease->claimed_ns = arckfs_now_ns();
	if (order->mode == ARCKFS_WRITE && lease->mode != ARCKFS_WRITE)
		return start_writing(leases, request, lease, set, order->mode_after);
	if (order->mode > lease->mode)
		lease->mode = order->mode;
	if (order->mode != ARCKFS_READ && !lease->set)
		arckfs_enter_set(leases, lease, set);
	put_in_force(leases, lease);
	return 0;
}

void arckfs_make_permits(struct leases *leases, struct lease *const *claims, uint32_t count)
{
	struct pool *pool = leases->pool;

	for (uint32_t i = 0; i < count; i++) {
		struct lease *claim = claims[i];
		const struct arckfs_lease_record record = {
			.inode = claim->inode,
			.client = claim->client->number,
			.slot = claim->slot,
			.set = claim->set->leader->slot,
			.terms = ARCKFS_PERMIT_TERMS,
		};

		claim->record = arckfs_take_record(leases);
		leases->writers[claim->record] = claim;
		arckfs_add_store(&pool->batch, &pool->tables->leases[claim->record], &record,
				 sizeof(record));
	}
	arckfs_commit_batch(&pool->batch);
	for (uint32_t i = 0; i < count; i++)
		arckfs_publish(claims[i]);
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
		arckfs_enter_set(leases, seat, at->set);
	}
	if (mode == ARCKFS_WRITE)
		seat->mode = mode;
	put_in_reach(seat);
	arckfs_publish(seat);
	return 0;
}
