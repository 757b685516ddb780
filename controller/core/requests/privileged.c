/* Decides when the verifier may carry out an operation that a client cannot make by itself. */
#include "controller/core/requests/requests.h"

/* Whether a directory may grow by a name. */
static bool has_room(struct arckfs_tables *tables)
{
	return arckfs_has_free(tables, ARCKFS_NAMING_PAGES) &&
	       arckfs_free_pages(tables) >= arckfs_reserve(tables) + ARCKFS_NAMING_PAGES;
}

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

/*
 * Ends the leases on all of the operation's files. Those that have been recalled come first, so
 * that while one file is being waited for, the leases on the others are left alone.
 */
static ARCKFS_RESULT clear_files(struct clients *clients, struct request *request,
				 const struct arckfs_privileged_op *op)
{
	const uint32_t inodes[] = {op->file.inode, op->from.inode, op->to.inode,
				   op->from.directory.inode, op->to.directory.inode};
	const size_t count = sizeof(inodes) / sizeof(*inodes);
	const uint32_t wanted = request->pass->wanted_count;
	int result = 0;

	for (size_t i = 0; !result && i < count; i++) {
		const struct lease *lease = arckfs_first_lease(clients->leases, inodes[i]);

		if (arckfs_changing_set(lease) && !arckfs_is_live(lease))
			result = arckfs_clear_file(clients, inodes[i], NULL, true, request);
	}
	for (size_t i = 0; !result && i < count; i++)
		result = inodes[i] ? arckfs_clear_file(clients, inodes[i], NULL, true, request) : 0;
	/* If it waits for one it wants them all, or rivals could take them in turn for ever. */
	for (size_t i = 0; request->pass->wanted_count != wanted && i < count; i++)
		arckfs_want(request->pass, inodes[i]);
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

int arckfs_serve_privileged(struct clients *clients, struct request *request)
{
	const struct pool *pool = clients->pool;
	const struct client *client = request->client;
	struct arckfs_upcall upcall = {.kind = ARCKFS_UP_PRIVILEGED};
	struct arckfs_privileged_op *op = &upcall.privileged.op;
	struct arckfs_handle *handles[] = {&op->file, &op->from.directory, &op->to.directory, NULL};

	*op = request->message->privileged;
	if (!arckfs_verifier_present(pool->platform))
		return ARCKFS_WAIT_VERIFIER;
	if (op->to.directory.inode && !has_room(pool->tables))
		TRY(arckfs_make_room(clients, request));
	for (size_t i = 0; handles[i]; i++)
		if (handles[i]->inode)
			TRY(arckfs_resolve(clients, request, handles[i]));
	TRY(check_place(client, &op->from));
	if (op->to.inode != op->file.inode)
		TRY(check_place(client, &op->to));
	TRY(clear_files(clients, request, op));
	/* While it waited, others may have seen its caller die, and then read these files. */
	if (!arckfs_is_alive(client))
		return -ESRCH;
	upcall.privileged.id[0] = caller_of(pool, request->origin);
	upcall.privileged.id[1] = request->origin->sequence;
	upcall.privileged.may_grow = has_room(pool->tables);
	return arckfs_ask_verifier(pool->platform, &upcall, &client->identity.credentials, NULL);
}
