/*
 * Has the verifier settle a set.
 *
 * A thread that is stuck in a new file announces the lease of the directory above it. So that only
 * that file is held up, the verifier can adopt it as empty, with a write lease of its own. The new
 * lease takes the slot that the thread has announced, and is recalled from the start.
 */
#include "controller/core/leases/leases.h"

/*
 * Notes what a settling took, which sets the length of slices. The module pauses a client's grant,
 * and its trust group's, while one of its sets is verified. A thread that was held up by that is
 * not at fault, so after a long verification its term starts again. That happens at most once in
 * two terms, or a client could put its eviction off for ever.
 */
static void note_duration(const struct client *client, uint64_t start_ns)
{
	const struct pool *pool = client->pool;
	const uint64_t now_ns = arckfs_now_ns();

	client->holdings->settling_ns = now_ns - start_ns;
	if (now_ns - start_ns <= pool->policy.term_ns / 4)
		return;
	for_each_client(member, pool)
		if (arckfs_trusts(pool->tables, client->number, member->number) &&
		    now_ns - member->holdings->excused_ns > 2 * pool->policy.term_ns)
			member->holdings->excused_ns = now_ns;
}

/*
 * An honest thread has stopped storing already. The module also unmaps the files, so that no other
 * can change what the verifier is about to check. An unfinished file must stay within reach from
 * the moment that it is adopted.
 */
static void put_out_of_reach(struct arckfs_job *job)
{
	const struct arckfs_unfinished *files = &job->upcall.settle.unfinished;
	const struct set *set = job->subject;

	job->upcall.settle.handoff = set->handoff;
	job->upcall.settle.inode = set->leader->inode;
	job->upcall.settle.rollbacks = set->leader->client->record->rollbacks;
	for (uint32_t i = 0; i < files->count && !set->leader->client->fallen; i++)
		arckfs_set_reach(job->pool->platform, job->upcall.client, files->inodes[i],
				 ARCKFS_REACH_WRITE);
	for (struct lease *lease = set->leader; lease; lease = lease->next_in_set) {
		arckfs_set_reach(job->pool->platform, lease->client->number, lease->inode,
				 ARCKFS_REACH_NONE);
		arckfs_take_stamp(lease);
	}
}

/* Gives back the records and slots that were set aside, and makes leases of those that were used.
 */
static void take_up_unfinished(struct leases *leases, struct client *client,
			       const struct arckfs_unfinished *files)
{
	for (uint32_t i = 0; i < files->count; i++) {
		const uint32_t inode = leases->pool->tables->leases[files->records[i]].inode;

		arckfs_free_record(leases, files->records[i]);
		if (i)
			arckfs_return_slot(client,
					   arckfs_sparse_at(&client->holdings->slots,
							    files->slots[i], sizeof(struct lease)));
		if (inode && !arckfs_restore_writer(leases, files->records[i]))
			arckfs_retry_later(
				arckfs_restore_set(leases, leases->writers[files->records[i]]));
	}
	for (uint32_t i = 0; i < files->count; i++)
		if (!arckfs_lease_of(leases, client, files->inodes[i]))
			arckfs_set_reach(leases->pool->platform, client->number, files->inodes[i],
					 ARCKFS_REACH_NONE);
}

static void finish_settling(struct arckfs_job *job, int result)
{
	struct leases *leases = job->part;
	struct set *set = job->subject;
	struct client *client = set->leader->client;

	note_duration(client, job->taken_ns);
	if (job->committed) {
		arckfs_apply_stamps(leases->pool, set);
		arckfs_end_set(leases, set);
	} else {
		set->must_be_whole = true;
		arckfs_move_set(set, SET_RECALLED);
		arckfs_start_chore(client);
	}
	take_up_unfinished(leases, client, &job->upcall.settle.unfinished);
}

static struct arckfs_job *post_settling(struct leases *leases, struct set *set,
					const struct arckfs_unfinished *unfinished)
{
	struct client *client = set->leader->client;
	struct arckfs_job *job =
		arckfs_new_job(leases->pool, ARCKFS_UP_SETTLE, set->members, 1, finish_settling);

	job->prepare = put_out_of_reach;
	job->part = leases;
	job->subject = set;
	job->upcall.settle.unfinished = *unfinished;
	for (const struct lease *lease = set->leader; lease; lease = lease->next_in_set)
		if (lease->record != NO_RECORD)
			job->numbers[job->upcall.number_count++] = lease->record;
	arckfs_act_for(job, client);
	arckfs_read_grant(job, client);
	set->job = job;
	arckfs_move_set(set, SET_VERIFYING);
	arckfs_post(job);
	return job;
}

struct arckfs_job *arckfs_settle(struct leases *leases, struct set *set)
{
	return post_settling(leases, set, &(struct arckfs_unfinished){0});
}

/* False if it is not a new file of the client's, or there are too many. */
static bool add_unfinished(const struct client *client, struct arckfs_unfinished *files,
			   uint32_t inode)
{
	for (uint32_t i = 0; i < files->count; i++)
		if (files->inodes[i] == inode)
			return true;
	if (files->count == ARCKFS_MAX_UNFINISHED ||
	    !arckfs_owns(client->pool->tables, client->number, ARCKFS_GRANTED, inode))
		return false;
	files->inodes[files->count++] = inode;
	return true;
}

/*
 * Lists the new files that the set's unfinished changes are confined to, and the one slot that they
 * have announced. False if there is any other change. A thread that goes on to another change
 * meanwhile adds a file needlessly, which does no harm.
 */
static bool list_unfinished(const struct set *set, struct arckfs_unfinished *files)
{
	const struct client *client = set->leader->client;

	for (uint32_t i = 0, workers = arckfs_workers_of(client); i < workers; i++) {
		const uint32_t slot = LOAD_ONCE(client->control->workers[i].announced) - 1;
		const uint64_t inodes = LOAD_ONCE(client->control->workers[i].confined_to);

		if (arckfs_changing_set(arckfs_lease_at(client, slot)) != set)
			continue;
		if ((files->count && files->slots[0] != slot) ||
		    !add_unfinished(client, files, inodes) ||
		    (inodes >> 32 && !add_unfinished(client, files, inodes >> 32)))
			return false;
		files->slots[0] = slot;
	}
	return true;
}

struct arckfs_job *arckfs_settle_around(struct leases *leases, struct set *set)
{
	struct client *client = set->leader->client;
	struct arckfs_unfinished files = {0};
	struct lease *slots[ARCKFS_MAX_UNFINISHED];
	uint32_t found = 1;

	/* An earlier job could give those pages to other files. */
	if (set->must_be_whole || client->fallen || set->leader->holder != ARCKFS_ONE_CLIENT ||
	    arckfs_first_in(&leases->pool->queues, arckfs_turn_at_grant(client)) ||
	    !list_unfinished(set, &files) ||
	    leases->records_taken + files.count > leases->pool->tables->lease_count)
		return NULL;
	while (found < files.count && (slots[found] = arckfs_borrow_slot(client)))
		found++;
	if (found < files.count) {
		while (--found)
			arckfs_return_slot(client, slots[found]);
		return NULL;
	}
	for (uint32_t i = 0; i < files.count; i++) {
		files.records[i] = arckfs_take_record(leases);
		if (i)
			files.slots[i] = slots[i]->slot;
	}
	return post_settling(leases, set, &files);
}
