/* Decides when the verifier may carry out an operation that a client cannot make by itself. */
#include "controller/core/requests/requests.h"

enum {
	FILES = 5 /* that one operation can concern */
};

/* With the request's sequence number, this names an operation across a restart. */
static uint64_t caller_of(const struct pool *pool, const struct arckfs_origin *origin)
{
	return (uint64_t)pool->tables->clients[origin->client].serial << 32 | origin->worker;
}

bool arckfs_was_carried_out(const struct pool *pool, const struct arckfs_origin *origin)
{
	const uint64_t *last = pool->tables->state->last_privileged;

	return last[0] && last[0] == caller_of(pool, origin) && last[1] == origin->sequence;
}

static bool awaits_a_file(const struct arckfs_waiter *waiter)
{
	for (uint32_t i = 0; i < waiter->spot_count; i++)
		if (waiter->spots[i].queue >> 32 == ARCKFS_FILE_TURN)
			return true;
	return false;
}

/*
 * Ends the leases on all of the operation's files. Those that have been recalled come first, so
 * that while one file is being waited for, the leases on the others are left alone.
 */
static ARCKFS_RESULT clear_files(struct clients *clients, struct request *request,
				 const uint32_t inodes[FILES])
{
	int result = 0;

	for (uint32_t i = 0; !result && i < FILES; i++) {
		const struct lease *lease = arckfs_first_lease(clients->leases, inodes[i]);

		if (arckfs_changing_set(lease) && !arckfs_is_live(lease))
			result = arckfs_clear_file(clients, inodes[i], NULL, true, request);
	}
	for (uint32_t i = 0; !result && i < FILES; i++)
		result = inodes[i] ? arckfs_clear_file(clients, inodes[i], NULL, true, request) : 0;
	/* If it waits for one it wants them all, or rivals could take them in turn for ever. */
	for (uint32_t i = 0; i < FILES && awaits_a_file(&request->standing->waiter); i++)
		arckfs_want(clients->pool, inodes[i]);
	return result;
}

/* A place's inode comes with no handle, and must not be a way to disturb any file at all. */
static ARCKFS_RESULT check_place(const struct client *client, const struct arckfs_place *place)
{
	const struct arckfs_tables *tables = client->pool->tables;
	const struct arckfs_inode_record *file = arckfs_inode(tables, place->inode);
	const struct arckfs_inode_record *directory = arckfs_inode(tables, place->directory.inode);

	if (!place->inode)
		return 0;
	if (!file || !directory || !arckfs_is_directory(file->mode) ||
	    file->parent != place->directory.inode)
		return -EAGAIN;
	return arckfs_may_change_names(arckfs_allowed_to(client, directory)) ? 0 : -EACCES;
}

/* Refuses, before anyone is disturbed, what the verifier would refuse for lack of permission. */
static ARCKFS_RESULT check_permission(const struct client *client,
				      const struct arckfs_privileged_op *op)
{
	const struct arckfs_inode_record *records = client->pool->tables->inodes;
	const struct arckfs_inode_record *file = &records[op->file.inode];
	const struct arckfs_inode_record *to = &records[op->to.directory.inode];
	struct arckfs_ownership ownership = {file->mode, file->uid, file->gid};

	if (op->kind == ARCKFS_PRIV_SET && op->file.inode &&
	    op->owner == ((uint64_t)file->gid << 32 | file->uid))
		return arckfs_change_attributes(&client->identity.credentials, &op->change,
						&ownership);
	if (op->to.directory.inode && arckfs_is_directory(to->mode) && to->links &&
	    !arckfs_may_change_names(arckfs_allowed_to(client, to)))
		return -EACCES;
	return 0;
}

static ARCKFS_RESULT post_operation(struct pool *pool, struct request *request,
				    const struct arckfs_privileged_op *op,
				    const uint32_t inodes[FILES])
{
	struct arckfs_job *job =
		arckfs_new_job(pool, ARCKFS_UP_PRIVILEGED, 0, 1 + FILES, arckfs_pass_result_on);

	job->upcall.privileged.op = *op;
	job->upcall.privileged.id[0] = caller_of(pool, request->origin);
	job->upcall.privileged.id[1] = request->origin->sequence;
	job->upcall.privileged.reserve = arckfs_reserve(pool->tables);
	arckfs_act_for(job, request->client);
	arckfs_take_turn(job, arckfs_queue(ARCKFS_PRIVILEGED_TURN, 0));
	for (uint32_t i = 0; i < FILES; i++)
		if (inodes[i])
			arckfs_take_turn(job, arckfs_turn_at(inodes[i]));
	return arckfs_post_for(request, job);
}

int arckfs_serve_privileged(struct clients *clients, struct request *request)
{
	struct pool *pool = clients->pool;
	const struct client *client = request->client;
	struct arckfs_privileged_op op = request->message->privileged;
	struct arckfs_handle *handles[] = {&op.file, &op.from.directory, &op.to.directory, NULL};
	const uint32_t inodes[FILES] = {op.file.inode, op.from.inode, op.to.inode,
					op.from.directory.inode, op.to.directory.inode};

	TRY(arckfs_need_verifier(pool));
	for (size_t i = 0; handles[i]; i++)
		if (handles[i]->inode)
			TRY(arckfs_resolve(clients, request, handles[i]));
	TRY(check_place(client, &op.from));
	if (op.to.inode != op.file.inode)
		TRY(check_place(client, &op.to));
	TRY(check_permission(client, &op));
	/* Making room may free an orphan among its files, but only by a job that has that file's
	 * turn. */
	if (op.to.directory.inode &&
	    arckfs_free_pages(pool->tables) < arckfs_reserve(pool->tables) + ARCKFS_NAMING_PAGES)
		TRY(arckfs_make_room(clients, request));
	TRY(clear_files(clients, request, inodes));
	/* While it waited, others may have seen its caller die, and then read these files. */
	if (!arckfs_is_alive(client))
		return -ESRCH;
	return post_operation(pool, request, &op, inodes);
}
