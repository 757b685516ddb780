/*
 * Frees what no client needs any more: orphans, which are files that have no name, retired pages
 * and cut pages. It also has pending salvage named.
 *
 * A client lists a file as open, makes a full fence, and then checks its lease. An orphan's leases
 * end before the lists are read. So no file is freed under an opener.
 */
#include "controller/core/clients/clients.h"

#define DESTROYED_AT_ONCE 64

static void keep(const struct pool *pool, uint64_t *kept, uint32_t inode, uint64_t generation)
{
	const struct arckfs_inode_record *record = arckfs_inode(pool->tables, inode);

	if (record && record->generation == generation)
		arckfs_set_bit(kept, inode);
}

/*
 * Sets the bit of each file that is open, shared or pinned, and of each page that a snapshot has.
 */
static void mark_needed_files(struct clients *clients, uint64_t *kept, uint64_t *mapped)
{
	const struct pool *pool = clients->pool;
	struct arckfs_opened open;
	struct arckfs_handle file;

	arckfs_full_fence();
	for_each_client(client, pool) {
		arckfs_may_block(pool->platform);
		/* Generations can be guessed, so a client that is not trusted must show a proof. */
		for (uint32_t i = 0; arckfs_read_open(client, i, &open); i++)
			if (!pool->policy.enforcing || !arckfs_opened_file(client, &open, &file))
				keep(pool, kept, open.inode, open.generation);
	}
	for (uint32_t i = 1; i < arckfs_shares_used(clients->locks); i++) {
		const struct arckfs_share *share = &pool->sharing->shares[i];

		if (share->key)
			keep(pool, kept, share->file.inode, share->file.generation);
		if (share->key && share->holds & ARCKFS_KEEPS_PAGES)
			keep(pool, mapped, share->file.inode, share->file.generation);
	}
	arckfs_mark_pinned(clients->pins, kept, mapped);
}

/*
 * Ends the leases on a file, if nobody is in the way. Unlike arckfs_clear_file() it never reaps a
 * client, which might be one that is being served.
 */
static bool try_to_clear(struct clients *clients, uint32_t inode)
{
	const struct lease *lease = arckfs_first_lease(clients->leases, inode);
	struct set *set = lease ? lease->set : NULL;

	if (set) {
		arckfs_start_recall(set);
		if (arckfs_in_the_way(clients->leases, set) ||
		    arckfs_settle(clients->leases, set, false))
			return false;
	}
	return !arckfs_clear_file(clients, inode, NULL, true, NULL);
}

static void name_pending_salvage(struct clients *clients)
{
	const struct arckfs_tables *tables = clients->pool->tables;
	uint32_t needed = 0;
	int error = 0;

	while (!error && tables->state->pending_salvage && !clients->cannot_name_salvage &&
	       arckfs_free_pages(tables) >= ARCKFS_NAMING_PAGES &&
	       try_to_clear(clients, tables->root) && (!needed || try_to_clear(clients, needed))) {
		struct arckfs_upcall upcall = {.kind = ARCKFS_UP_NAME_SALVAGE, .cleared = needed};

		error = arckfs_ask_verifier(clients->pool->platform, &upcall, NULL, NULL);
		needed = upcall.cleared;
		clients->cannot_name_salvage = error < 0 && error != -ENOSPC;
	}
}

/* The first orphan from `from` on that is not kept, or the end of the pool. */
static uint32_t next_doomed(const struct arckfs_tables *tables, const uint64_t *kept, uint32_t from)
{
	for (;; from++) {
		from = arckfs_next_bit(tables, ARCKFS_MAP_ORPHAN, from, true);
		if (from == tables->end ||
		    (!arckfs_test_bit(kept, from) && arckfs_inode(tables, from) &&
		     !tables->inodes[from].links))
			return from;
	}
}

/*
 * Frees the retired pages that no snapshot has, and that no mapping of their file may still show.
 */
static void free_retired(struct pool *pool, const uint64_t *kept, const uint64_t *mapped)
{
	const struct arckfs_tables *tables = pool->tables;

	for (uint32_t page = arckfs_next_bit(tables, ARCKFS_MAP_ORPHAN, tables->usable, true);
	     page < tables->end;
	     page = arckfs_next_bit(tables, ARCKFS_MAP_ORPHAN, page + 1, true)) {
		const struct arckfs_owner owner = tables->owners[page];

		if (owner.role == ARCKFS_RETIRED && !arckfs_test_bit(kept, page) &&
		    !(owner.link && owner.owner < tables->end &&
		      arckfs_test_bit(mapped, owner.owner)))
			arckfs_add_free(&pool->batch, page);
	}
	arckfs_commit_batch(&pool->batch);
}

/* Has the verifier free the orphans that are not kept, and that nobody has a lease on. */
static void destroy_doomed(struct clients *clients, const uint64_t *kept)
{
	const struct pool *pool = clients->pool;
	uint32_t inode = next_doomed(pool->tables, kept, pool->tables->usable);
	uint32_t doomed[DESTROYED_AT_ONCE];

	while (inode < pool->tables->end) {
		struct arckfs_upcall upcall = {.kind = ARCKFS_UP_DESTROY};

		for (; inode < pool->tables->end && upcall.number_count < DESTROYED_AT_ONCE;
		     inode = next_doomed(pool->tables, kept, inode + 1))
			if (!arckfs_first_lease(clients->leases, inode))
				doomed[upcall.number_count++] = inode;
		if (upcall.number_count)
			arckfs_retry_later(
				arckfs_ask_verifier(pool->platform, &upcall, NULL, doomed));
	}
}

static void free_orphans(struct clients *clients)
{
	const struct arckfs_tables *tables = clients->pool->tables;
	uint64_t *kept, *mapped;

	if (!tables->set_bits[ARCKFS_MAP_ORPHAN])
		return;
	arckfs_sweep_shares(clients->locks);
	kept = arckfs_alloc(2 * (tables->end / 8));
	if (!kept)
		return;
	mapped = kept + tables->end / 64;
	/* The first look only spares open files the loss of their leases. */
	mark_needed_files(clients, kept, mapped);
	for (uint32_t inode = next_doomed(tables, kept, tables->usable); inode < tables->end;
	     inode = next_doomed(tables, kept, inode + 1))
		try_to_clear(clients, inode);
	mark_needed_files(clients, kept, mapped);
	free_retired(clients->pool, kept, mapped);
	destroy_doomed(clients, kept);
	arckfs_free(kept);
}

void arckfs_free_unneeded(struct clients *clients)
{
	struct pins *pins = clients->pins;

	if (!arckfs_verifier_present(clients->pool->platform))
		return;
	/* A share that nobody has any more may be all that keeps a cut file mapped. */
	if (arckfs_cuts_used(pins))
		arckfs_sweep_shares(clients->locks);
	for (uint32_t i = arckfs_cuts_used(pins); i;
	     i = arckfs_min(i - 1, arckfs_cuts_used(pins))) {
		const uint32_t inode = clients->pool->sharing->cuts[i - 1].inode;

		if (!arckfs_is_mapped(pins, inode) && try_to_clear(clients, inode))
			arckfs_retry_later(arckfs_carry_out_cuts(pins, inode));
	}
	arckfs_find_stores(pins);
	free_orphans(clients);
	name_pending_salvage(clients);
}
