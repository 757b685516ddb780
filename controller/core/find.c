/* Has the verifier search a directory for a client that may not read it. */
#include "controller/core/internal.h"

static int search(struct arckfs_core *core, const struct asker *asker, struct arckfs_place *place)
{
	if (!arckfs_verifier_present(core->platform) ||
	    arckfs_clear_file(core, place->directory.inode, NULL, false, asker))
		return ARCKFS_WAIT;
	return arckfs_verifier_find(core->platform, place);
}

int arckfs_serve_lookup(struct arckfs_core *core, const struct asker *asker,
			struct arckfs_finding *finding)
{
	struct arckfs_place *place = &finding->place;
	const struct arckfs_inode_record *directory;
	int error = arckfs_resolve(core, asker, &place->directory);

	if (error)
		return error;
	directory = &core->tables->inodes[place->directory.inode];
	if (!arckfs_is_directory(directory->mode))
		return -ENOTDIR;
	if (!(arckfs_allowed_to(asker->client, directory) & ARCKFS_MAY_EXECUTE))
		return -EACCES;
	place->inode = 0;
	error = search(core, asker, place);
	if (error)
		return error;
	if (!arckfs_inode(core->tables, place->inode))
		return -EIO;
	finding->file = arckfs_make_handle(core, asker->client, place->inode, 0);
	return 0;
}

/* As in Linux, whoever has a file open may learn its path. */
int arckfs_serve_name(struct arckfs_core *core, const struct asker *asker,
		      struct arckfs_finding *finding)
{
	struct arckfs_handle *directory = &finding->place.directory;
	const struct arckfs_inode_record *file = arckfs_inode(core->tables, finding->file.inode);
	const struct arckfs_inode_record *parent;

	if (!arckfs_is_signed(core, asker->client, &finding->file))
		return -EKEYREJECTED;
	if (!file || file->generation != finding->file.generation || !file->links)
		return -ENOENT;
	if (arckfs_is_directory(file->mode))
		directory->inode = file->parent;
	parent = arckfs_inode(core->tables, directory->inode);
	if (!parent || !arckfs_is_directory(parent->mode) ||
	    (!arckfs_is_directory(file->mode) && parent->generation != directory->generation))
		return -ENOENT;
	*directory = arckfs_make_handle(core, asker->client, directory->inode, ARCKFS_ONLY_NAME);
	finding->place.inode = finding->file.inode;
	return search(core, asker, &finding->place);
}
