/*
 * Stores through mappings. Nobody is told of one, so the verifier looks for them whenever a mapping
 * is synced or ends, and moves the file's times if it finds any.
 */
#include "controller/core/pins/pins.h"

int arckfs_give_order(const struct pins *pins, const struct arckfs_map_order *order)
{
	struct arckfs_upcall upcall = {.kind = ARCKFS_UP_MAP, .map = *order};

	return arckfs_ask_verifier(pins->pool->platform, &upcall, NULL, NULL);
}

void arckfs_expect_stores(struct pins *pins, uint32_t inode)
{
	struct stored_file *file;

	for (file = pins->stored_files; file; file = file->next)
		if (file->inode == inode)
			return;
	file = arckfs_alloc(sizeof(*file));
	if (!file)
		return;
	*file = (struct stored_file){pins->stored_files, inode};
	pins->stored_files = file;
}

void arckfs_find_stores(struct pins *pins)
{
	while (pins->stored_files && arckfs_verifier_present(pins->pool->platform)) {
		struct stored_file *file = pins->stored_files;
		struct arckfs_map_order order = {.kind = ARCKFS_FIND_STORES, .inode = file->inode};

		/* It is off the list first, since the next line may find more to add. */
		pins->stored_files = file->next;
		order.is_mapped_writable = arckfs_is_mapped_writable(pins, file->inode, NULL);
		if (arckfs_inode(pins->pool->tables, file->inode) &&
		    arckfs_waits(arckfs_give_order(pins, &order))) {
			file->next = pins->stored_files;
			pins->stored_files = file;
			return;
		}
		arckfs_free(file);
	}
}
