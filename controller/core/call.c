/* Decides when the verifier may carry out a call that a client cannot make by itself. */
#include "controller/core/internal.h"

static bool has_room(const struct arckfs_core *core)
{
	return arckfs_has_free(core->tables, ARCKFS_NAMING_PAGES) &&
	       arckfs_free_pages(core->tables) >= arckfs_reserve(core) + ARCKFS_NAMING_PAGES;
}

static uint64_t caller_of(const struct arckfs_core *core, const struct arckfs_origin *origin)
{
	return (uint64_t)core->tables->clients[origin->client].serial << 32 | origin->worker;
}

bool arckfs_core_has_done(const struct arckfs_core *core, const struct arckfs_origin *origin)
{
	const uint64_t *last = core->tables->state->last_privileged;

	return last[0] && last[0] == caller_of(core, origin) && last[1] == origin->sequence;
}

/* While one file is being waited for, the leases on the others are left alone. */
static int clear_files(struct arckfs_core *core, const struct asker *asker,
		       const struct arckfs_privileged_op *call)
{
	const uint32_t inodes[] = {call->file.inode, call->from.inode, call->to.inode,
				   call->from.directory.inode, call->to.directory.inode};
	const size_t count = sizeof(inodes) / sizeof(*inodes);
	const uint32_t wanted = core->wanted_count;
	bool waiting = false;

	for (size_t i = 0; !waiting && i < count; i++) {
		const struct lease *lease = arckfs_first_lease(core, inodes[i]);

		waiting = lease && lease->leader && lease->leader->recalled &&
			  arckfs_clear_file(core, inodes[i], NULL, true, asker);
	}
	for (size_t i = 0; !waiting && i < count; i++)
		waiting = inodes[i] && arckfs_clear_file(core, inodes[i], NULL, true, asker);
	/* Or rivals could take them in turn for ever. */
	for (size_t i = 0; core->wanted_count != wanted && i < count; i++)
		arckfs_want(core, inodes[i]);
	return waiting ? ARCKFS_WAIT : 0;
}

/* A place's inode comes with no handle, and must not be a way to disturb any file at all. */
static int check_place(const struct arckfs_core *core, const struct client *client,
		       const struct arckfs_place *place)
{
	const struct arckfs_inode_record *file = arckfs_inode(core->tables, place->inode);
	const struct arckfs_inode_record *directory =
		arckfs_inode(core->tables, place->directory.inode);

	if (!place->inode)
		return 0;
	if (!file || !directory || !arckfs_is_directory(file->mode) ||
	    file->parent != place->directory.inode)
		return -EAGAIN;
	return arckfs_may_change_names(arckfs_allowed_to(client, directory)) ? 0 : -EACCES;
}

/* The verifier changes files only while nobody has a lease on them. */
int arckfs_serve_privileged(struct arckfs_core *core, const struct asker *asker,
			    const struct arckfs_privileged_op *request)
{
	const uint64_t id[2] = {caller_of(core, asker->origin), asker->origin->sequence};
	struct arckfs_privileged_op call = *request;
	struct arckfs_handle *handles[] = {&call.file, &call.from.directory, &call.to.directory,
					   NULL};
	int error = 0;

	if (!arckfs_verifier_present(core->platform))
		return ARCKFS_WAIT;
	if (call.to.directory.inode && !has_room(core) && arckfs_make_room(core, asker))
		return ARCKFS_WAIT;
	for (size_t i = 0; !error && handles[i]; i++)
		error = handles[i]->inode ? arckfs_resolve(core, asker, handles[i]) : 0;
	if (!error)
		error = check_place(core, asker->client, &call.from);
	if (!error && call.to.inode != call.file.inode)
		error = check_place(core, asker->client, &call.to);
	if (error)
		return error;
	if (clear_files(core, asker, &call))
		return ARCKFS_WAIT;
	/* While the call waited, others may have seen its caller die, and then read these files. */
	if (!arckfs_client_alive(core->platform, asker->client->number))
		return -ESRCH;
	return arckfs_verifier_privileged(core->platform, &asker->client->identity.credentials,
					  &call, id, has_room(core));
}
