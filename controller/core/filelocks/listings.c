/*
 * Knows who has each share, and frees one that nobody has.
 *
 * A share lives while a client lists it or a descriptor keeps it. A client makes the keeper before
 * it stops listing the share, and the keeper is looked for last. An heir makes a request before it
 * closes the keeper. So a share is never missed in both places.
 */
#include "controller/core/filelocks/filelocks.h"

static struct listing *listing_at(struct client *client, uint32_t open)
{
	return arckfs_sparse_at(&client->listings, open, sizeof(struct listing));
}

static bool still_holds(const struct listing *listing)
{
	const struct arckfs_control *control = listing->client->control;

	return control && LOAD_ONCE(control->opens[listing->open].share) == listing->share->number;
}

/* Returns its share, or null if it was not in use. */
static struct share *end_listing(struct listing *listing)
{
	struct share *share = listing->share;

	arckfs_unlink(&listing->of_share);
	arckfs_unlink(&listing->of_client);
	listing->share = NULL;
	return share;
}

void arckfs_list_share(struct filelocks *locks, struct client *client, uint32_t open,
		       struct share *share)
{
	struct listing *listing = listing_at(client, open);
	struct share *former = end_listing(listing);

	*listing = (struct listing){.client = client, .share = share, .open = open};
	arckfs_append(&share->listings, &listing->of_share);
	arckfs_append(&client->listed, &listing->of_client);
	arckfs_unlink(&share->unlisted);
	if (former)
		arckfs_check_share(locks, former);
}

struct share *arckfs_listed_share(struct client *client, uint32_t open)
{
	const struct listing *listing = listing_at(client, open);

	return listing->share && still_holds(listing) ? listing->share : NULL;
}

struct client *arckfs_holder_of_share(struct share *share)
{
	for_each_in(listing, &share->listings, listing, of_share)
		if (still_holds(listing))
			return listing->client;
	return NULL;
}

static void free_share(struct filelocks *locks, struct share *share)
{
	STORE_ONCE(locks->sharing->shares[share->number].key, 0);
	share->exists = false;
	locks->share_count--;
	arckfs_unlink(&share->on_file);
	arckfs_append(&locks->unused_shares, &share->unlisted);
	arckfs_share_freed(locks->pool->platform, share->number);
	arckfs_end_locks_of(locks, share);
	arckfs_reconsider(locks->pool, share->inode);
}

bool arckfs_check_share(struct filelocks *locks, struct share *share)
{
	uint32_t inode = 0;

	if (!share->exists)
		return false;
	for_each_in(listing, &share->listings, listing, of_share) {
		if (still_holds(listing))
			return true;
		end_listing(listing);
	}
	if (!arckfs_share_kept(locks->pool->platform, share->number)) {
		free_share(locks, share);
		return false;
	}
	if (share->unlisted.list)
		return true;
	/* Its locks may have waiters, who must now have it watched. None of them gets a lock. */
	arckfs_append(&locks->unlisted, &share->unlisted);
	for_each_in(lock, &share->locks, held_lock, of_owner)
		if (lock->record->inode != inode)
			arckfs_pass_on_locks(locks, inode = lock->record->inode);
	return true;
}

/* Checking one share may end other listings of the same client, so they are set aside first. */
void arckfs_check_listings(struct filelocks *locks, struct client *client)
{
	struct arckfs_list ended = {0};

	for_each_in(listing, &client->listed, listing, of_client)
		if (!still_holds(listing))
			arckfs_append(&ended, &listing->of_client);
	while (ended.first)
		arckfs_check_share(locks, end_listing(CONTAINER(ended.first, listing, of_client)));
}

void arckfs_check_unlisted(struct filelocks *locks, uint32_t most)
{
	const struct arckfs_item *last = locks->unlisted.last;

	for (; most && last && locks->unlisted.first; most--) {
		struct share *share = CONTAINER(locks->unlisted.first, share, unlisted);

		if (&share->unlisted == last)
			last = NULL;
		arckfs_append(&locks->unlisted, &share->unlisted);
		arckfs_check_share(locks, share);
		arckfs_may_block(locks->pool->platform);
	}
}

void arckfs_watch_keepers(struct arckfs_waiter *waiter)
{
	struct filelocks *locks = CONTAINER(waiter, filelocks, watch.waiter);
	struct queues *queues = &locks->pool->queues;
	struct arckfs_list looked_for = {0};
	struct offer offer;

	arckfs_begin_offer(queues, waiter, &offer);
	while (locks->awaited.first)
		arckfs_append(&looked_for, locks->awaited.first);
	while (looked_for.first) {
		struct share *share = CONTAINER(looked_for.first, share, unlisted);

		arckfs_unlink(&share->unlisted);
		arckfs_check_share(locks, share);
	}
	if (locks->awaited.first)
		arckfs_back_off(queues, locks->watched_ns);
	arckfs_end_offer(queues, &offer);
}
