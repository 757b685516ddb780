/* Finds files: by handle, and through the verifier in directories that a client may not read. */
#include "controller/core/requests/requests.h"

int arckfs_settle_permit(struct clients *clients, struct request *request, uint32_t inode)
{
	if (!arckfs_is_permit(arckfs_first_lease(clients->leases, inode)))
		return 0;
	return arckfs_clear_file(clients, inode, NULL, false, request);
}

int arckfs_resolve(struct clients *clients, struct request *request, struct arckfs_handle *handle)
{
	const struct arckfs_tables *tables = clients->pool->tables;
	const int access = arckfs_proven_access(request->client, handle);
	const struct arckfs_inode_record *record;

	if (access < 0)
		return access;
	/* It may be a new file in a set that has been recalled, and is about to be adopted. */
	if (arckfs_owns(tables, request->client->number, ARCKFS_GRANTED, handle->inode))
		TRY(arckfs_finish_recalls(clients, request->client, request));
	TRY(arckfs_await_adoption(clients->pool, handle->generation));
	record = arckfs_inode(tables, handle->inode);
	if (!record || record->generation != handle->generation)
		return -ESTALE;
	TRY(arckfs_settle_permit(clients, request, handle->inode));
	/* Nobody can keep a directory open for writing. */
	handle->access = arckfs_is_directory(record->mode) ? access & ARCKFS_MAY_READ : access;
	return 0;
}

/* Only a lookup gets a handle on what was found. */
static void finish_search(struct arckfs_job *job, int result)
{
	const struct arckfs_place *place = &job->upcall.place;
	struct arckfs_pending *asker = job->asker;

	if (!asker)
		return;
	asker->reply.finding.place = *place;
	if (!result && asker->request.op == ARCKFS_OP_LOOKUP) {
		if (arckfs_inode(job->pool->tables, place->inode))
			asker->reply.finding.file = arckfs_make_handle(
				job->pool->clients[asker->origin.client], place->inode, 0);
		else
			result = -EIO;
	}
	arckfs_conclude(job->pool, asker, result);
}

/* Settles the place's directory, and has the verifier fill in its name, or else its inode. */
static ARCKFS_RESULT search(struct clients *clients, struct request *request,
			    const struct arckfs_place *place)
{
	struct arckfs_job *job;

	TRY(arckfs_need_verifier(clients->pool));
	TRY(arckfs_clear_file(clients, place->directory.inode, NULL, false, request));
	job = arckfs_new_job(clients->pool, ARCKFS_UP_FIND, 0, 1, finish_search);
	job->upcall.place = *place;
	arckfs_take_turn(job, arckfs_turn_at(place->directory.inode));
	return arckfs_post_for(request, job);
}

int arckfs_serve_lookup(struct clients *clients, struct request *request)
{
	struct arckfs_place *place = &request->reply->finding.place;
	const struct arckfs_inode_record *directory;

	*place = request->message->finding.place;
	TRY(arckfs_resolve(clients, request, &place->directory));
	directory = &clients->pool->tables->inodes[place->directory.inode];
	if (!arckfs_is_directory(directory->mode))
		return -ENOTDIR;
	if (!(arckfs_allowed_to(request->client, directory) & ARCKFS_MAY_EXECUTE))
		return -EACCES;
	place->inode = 0;
	return search(clients, request, place);
}

/* As in Linux, whoever has a file open may learn its path. */
int arckfs_serve_name(struct clients *clients, struct request *request)
{
	const struct arckfs_tables *tables = clients->pool->tables;
	const struct arckfs_handle *given = &request->message->finding.file;
	const struct arckfs_inode_record *file = arckfs_inode(tables, given->inode);
	struct arckfs_place *place = &request->reply->finding.place;
	const struct arckfs_inode_record *parent;

	request->reply->finding = request->message->finding;
	if (!arckfs_is_signed(request->client, given))
		return -EKEYREJECTED;
	if (!file || file->generation != given->generation || !file->links)
		return -ENOENT;
	if (arckfs_is_directory(file->mode))
		place->directory.inode = file->parent;
	parent = arckfs_inode(tables, place->directory.inode);
	if (!parent || !arckfs_is_directory(parent->mode) ||
	    (!arckfs_is_directory(file->mode) && parent->generation != place->directory.generation))
		return -ENOENT;
	place->directory =
		arckfs_make_handle(request->client, place->directory.inode, ARCKFS_ONLY_NAME);
	place->inode = given->inode;
	return search(clients, request, place);
}

static void finish_locating(struct arckfs_job *job, int result)
{
	if (job->asker)
		job->asker->reply.location = job->upcall.location;
	arckfs_pass_result_on(job, result);
}

int arckfs_serve_locate(struct clients *clients, struct request *request)
{
	struct arckfs_job *job;

	if (!arckfs_verifier_present(clients->pool->platform))
		return -ENOENT;
	job = arckfs_new_job(clients->pool, ARCKFS_UP_LOCATE, 0, 0, finish_locating);
	job->upcall.location = request->message->location;
	arckfs_act_for(job, request->client);
	return arckfs_post_for(request, job);
}
