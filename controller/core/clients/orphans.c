/*
 * Frees what no client needs any more: orphans, which are files that have no name, retired pages
 * and cut pages. A sweep looks only at files that something has happened to.
 *
 * A client lists a file as open, makes a full fence, and then checks its lease. An orphan's leases
 * end before the lists are read. So no file is freed under an opener.
 */
#include "controller/core/clients/clients.h"

enum {
	SWEPT_AT_ONCE = 512,
	DESTROYED_AT_ONCE = 64,
	RETIRED_AT_ONCE = 2 * ARCKFS_STEP_RUN,
	WATCHED_AT_A_LOOK = 256,
	/* To settle an orphan, to free it, and for the steps that name salvage. */
	EXTRA_SWEEPS = 5,
};

#define for_each_swept(each, swept) for_each_in(each, swept, leftover, stage)

static bool is_orphan(const struct arckfs_tables *tables, uint32_t inode)
{
	return arckfs_inode(tables, inode) && !tables->inodes[inode].links;
}

/* Generations can be guessed, so a client that is not trusted must show a proof. */
static bool keeps(const struct client *client, const struct arckfs_opened *open, uint32_t inode)
{
	struct arckfs_handle file;

	return open->inode == inode &&
	       client->pool->tables->inodes[inode].generation == open->generation &&
	       (!client->pool->policy.enforcing || !arckfs_opened_file(client, open, &file));
}

static bool is_still_open(const struct pool *pool, const struct leftover *leftover)
{
	const struct client *opener = leftover->opener ? pool->clients[leftover->opener - 1] : NULL;
	struct arckfs_opened open;

	return opener && arckfs_read_open(opener, leftover->open, &open) &&
	       keeps(opener, &open, leftover->inode);
}

static bool is_shared(struct clients *clients, uint32_t inode)
{
	struct pool *pool = clients->pool;

	for (struct share *share = arckfs_next_share(pool, inode, NULL), *next; share;
	     share = next) {
		next = arckfs_next_share(pool, inode, share);
		if (arckfs_check_share(clients->locks, share) &&
		    pool->sharing->shares[share->number].file.generation ==
			    pool->tables->inodes[inode].generation)
			return true;
	}
	return false;
}

/* Reads every client's list of open files, unless each of these orphans is kept already. */
static void find_openers(struct pool *pool, const struct arckfs_list *swept)
{
	struct arckfs_opened open;
	bool is_needed = false;

	for_each_swept(leftover, swept) {
		leftover->is_kept |= is_still_open(pool, leftover);
		is_needed |= !leftover->is_kept && is_orphan(pool->tables, leftover->inode);
	}
	for_each_client(client, pool) {
		if (!is_needed)
			break;
		arckfs_may_block(pool->platform);
		for (uint32_t i = 0; arckfs_read_open(client, i, &open); i++) {
			struct leftover *leftover = arckfs_leftover_of(pool, open.inode);

			if (!leftover || !leftover->in_sweep || !keeps(client, &open, open.inode))
				continue;
			leftover->is_kept = true;
			leftover->opener = 1 + client->number;
			leftover->open = i;
		}
	}
}

/* Frees some of the file's retired pages that no snapshot has, and that no mapping may still show.
 */
static void free_retired(struct pool *pool, struct leftover *file, struct arckfs_extent within,
			 const uint64_t *snapshots)
{
	const struct arckfs_tables *tables = pool->tables;
	const bool is_mapped =
		file->is_mapped || arckfs_is_held(pool, file->inode, ARCKFS_KEEPS_PAGES);
	const uint32_t end = file->retired_to;
	uint32_t page = file->retired_from;

	file->retired_to = 0;
	for (uint32_t freed = 0; page < end; page++) {
		const uint64_t marked = tables->bitmaps[ARCKFS_MAP_ORPHAN][page / 64] >> page % 64;

		if (!marked)
			page |= 63;
		if (!(marked & 1) || !arckfs_owns(tables, file->inode, ARCKFS_RETIRED, page))
			continue;
		if (freed < RETIRED_AT_ONCE && !arckfs_test_bit(snapshots, page - within.first) &&
		    !(is_mapped && tables->owners[page].link)) {
			arckfs_add_free(&pool->batch, page);
			freed++;
			continue;
		}
		if (!file->retired_to)
			file->retired_from = page;
		file->retired_to = page + 1;
		if (freed == RETIRED_AT_ONCE) {
			file->retired_to = end;
			file->has_more = true;
			break;
		}
	}
	arckfs_commit_batch(&pool->batch);
}

/* Marks the files that pins keep, and frees retired pages. False for lack of memory. */
static bool look_for_pins(struct clients *clients, const struct arckfs_list *swept)
{
	uint32_t from = clients->pool->tables->end;
	uint32_t to = 0;
	struct arckfs_extent within;
	uint64_t *snapshots;

	for_each_swept(leftover, swept) {
		from = leftover->retired_to ? arckfs_min(from, leftover->retired_from) : from;
		to = leftover->retired_to > to ? leftover->retired_to : to;
	}
	within = (struct arckfs_extent){from, to ? to - from : 0};
	snapshots = arckfs_alloc((within.count / 64 + 1) * sizeof(*snapshots));
	if (!snapshots)
		return false;
	arckfs_mark_pinned(clients->pins, within, snapshots);
	for_each_swept(leftover, swept)
		if (leftover->retired_to)
			free_retired(clients->pool, leftover, within, snapshots);
	arckfs_free(snapshots);
	return true;
}

static bool is_doomed(const struct pool *pool, const struct leftover *leftover)
{
	return !leftover->is_kept && is_orphan(pool->tables, leftover->inode);
}

/* Ends the leases on the orphans that nothing keeps. Returns whether any had readers. */
static bool clear_doomed(struct clients *clients, const struct arckfs_list *swept)
{
	bool had_readers = false;

	for_each_swept(leftover, swept) {
		if (!is_doomed(clients->pool, leftover) ||
		    !arckfs_first_lease(clients->leases, leftover->inode))
			continue;
		if (arckfs_start_clearing(clients, leftover->inode))
			leftover->is_kept = true;
		else
			had_readers = true;
	}
	return had_readers;
}

static void finish_destroying(struct arckfs_job *job, int result)
{
	job->pool->destroying -= job->upcall.number_count;
}

static void destroy_doomed(struct pool *pool, const struct arckfs_list *swept)
{
	struct arckfs_job *job = NULL;

	for_each_swept(leftover, swept) {
		if (is_doomed(pool, leftover)) {
			if (!job)
				job = arckfs_new_job(pool, ARCKFS_UP_DESTROY, DESTROYED_AT_ONCE,
						     DESTROYED_AT_ONCE, finish_destroying);
			pool->destroying++;
			job->numbers[job->upcall.number_count++] = leftover->inode;
			arckfs_take_turn(job, arckfs_turn_at(leftover->inode));
		}
		if (job && (!leftover_next || job->upcall.number_count == DESTROYED_AT_ONCE)) {
			arckfs_note_frees_space(job);
			arckfs_post(job);
			job = NULL;
		}
	}
}

static bool has_job(const struct pool *pool, uint32_t inode)
{
	return arckfs_job_at(pool, arckfs_turn_at(inode));
}

/* Has its cuts carried out, and decides what is next to make the core look at it. */
static void finish_with(struct clients *clients, struct leftover *leftover)
{
	struct pool *pool = clients->pool;
	const uint32_t inode = leftover->inode;

	if (!has_job(pool, inode) && arckfs_has_cuts_due(clients->pins, inode) &&
	    !arckfs_start_clearing(clients, inode))
		arckfs_carry_out_cuts(clients->pins, inode);
	leftover->in_sweep = false;
	arckfs_unlink(&leftover->stage);
	if (leftover->has_more)
		arckfs_append(&pool->fresh_leftovers, &leftover->stage);
	else if (!leftover->retired_to && !is_orphan(pool->tables, inode) &&
		 !arckfs_has_cuts(clients->pins, inode))
		arckfs_forget_leftover(pool, leftover);
	else if (leftover->opener || arckfs_next_share(pool, inode, NULL) ||
		 (arckfs_first_lease(clients->leases, inode) &&
		  arckfs_first_lease(clients->leases, inode)->set))
		arckfs_append(&clients->watched, &leftover->stage);
}

/* Takes a batch of the fresh leftovers. One that has a job is made fresh again when that ends. */
static void take_batch(struct clients *clients, struct arckfs_list *swept)
{
	struct pool *pool = clients->pool;

	for (uint32_t i = 0; i < SWEPT_AT_ONCE && pool->fresh_leftovers.first; i++) {
		struct leftover *leftover = CONTAINER(pool->fresh_leftovers.first, leftover, stage);

		arckfs_unlink(&leftover->stage);
		if (has_job(pool, leftover->inode))
			continue;
		arckfs_append(swept, &leftover->stage);
		leftover->in_sweep = true;
		leftover->is_kept = is_shared(clients, leftover->inode);
		leftover->is_mapped = leftover->has_more = false;
		if (!is_still_open(pool, leftover))
			leftover->opener = 0;
	}
}

static void sweep(struct clients *clients)
{
	struct arckfs_list swept = {0};
	bool has_looked = true;

	arckfs_find_stores(clients->pins);
	take_batch(clients, &swept);
	/* The first look only spares the files that are in use the loss of their leases. */
	for (int look = 0; swept.first && has_looked && look < 2; look++) {
		arckfs_full_fence();
		has_looked = look_for_pins(clients, &swept);
		find_openers(clients->pool, &swept);
		if (!clear_doomed(clients, &swept))
			break;
	}
	if (has_looked)
		destroy_doomed(clients->pool, &swept);
	for_each_swept(leftover, &swept) {
		leftover->has_more |= !has_looked;
		finish_with(clients, leftover);
	}
	arckfs_name_salvage(clients);
}

void arckfs_start_sweeper(struct clients *clients)
{
	struct pool *pool = clients->pool;

	if (pool->fresh_leftovers.first || pool->tables->state->pending_salvage ||
	    clients->pins->stored_files)
		arckfs_wake(&pool->queues, &clients->sweeper.waiter);
}

/* It makes one batch's jobs at a time, so that the queues stay short. */
void arckfs_sweep_leftovers(struct arckfs_waiter *waiter)
{
	struct clients *clients = CONTAINER(waiter, clients, sweeper.waiter);
	struct pool *pool = clients->pool;
	struct offer offer;

	arckfs_begin_offer(&pool->queues, waiter, &offer);
	if (arckfs_verifier_present(pool->platform)) {
		const bool is_early = pool->destroying >= SWEPT_AT_ONCE;

		if (!is_early)
			sweep(clients);
		if (pool->freeing_jobs.first)
			arckfs_join(&pool->queues, waiter, arckfs_queue(ARCKFS_ON_FREEING, 0));
		if (!is_early && pool->fresh_leftovers.first)
			arckfs_wake(&pool->queues, waiter);
	}
	arckfs_end_offer(&pool->queues, &offer);
}

void arckfs_look_at_leftovers(struct clients *clients, bool all)
{
	struct pool *pool = clients->pool;
	const struct arckfs_item *last = clients->watched.last;

	for (uint32_t seen = 0; last && clients->watched.first && (all || seen < WATCHED_AT_A_LOOK);
	     seen++) {
		struct leftover *leftover = CONTAINER(clients->watched.first, leftover, stage);
		const struct lease *lease = arckfs_first_lease(clients->leases, leftover->inode);

		if (&leftover->stage == last)
			last = NULL;
		arckfs_append(&clients->watched, &leftover->stage);
		/* The end of a share or of a set is reported, if a little late. */
		if (leftover->opener ? !is_still_open(pool, leftover)
				     : all && (!is_shared(clients, leftover->inode) ||
					       (lease && lease->set && !arckfs_is_live(lease))))
			arckfs_reconsider(pool, leftover->inode);
		arckfs_may_block(pool->platform);
	}
}

int arckfs_free_unneeded(struct clients *clients, struct request *request)
{
	struct arckfs_standing *standing = request->standing;
	struct pool *pool = clients->pool;

	TRY(arckfs_await_the_dead(clients, request));
	if (!arckfs_verifier_present(pool->platform))
		return 0;
	if (!standing->sweeps) {
		if (pool->leftover_count)
			arckfs_look_at_pins(clients->pins, true);
		arckfs_look_at_leftovers(clients, true);
		standing->sweeps = 1 + EXTRA_SWEEPS + pool->leftover_count / SWEPT_AT_ONCE +
				   pool->tables->set_bits[ARCKFS_MAP_ORPHAN] / RETIRED_AT_ONCE;
		standing->freeing_mark = pool->jobs_made;
	}
	TRY(arckfs_await_freeing(request, 0));
	if (standing->sweeps == 1)
		return 0;
	standing->sweeps--;
	sweep(clients);
	standing->freeing_mark = pool->jobs_made;
	TRY(arckfs_await_freeing(request, 0));
	return pool->fresh_leftovers.first ? arckfs_yield(&pool->queues) : 0;
}
