/*
 * Stores through mappings. Nobody is told of one, so the verifier looks for them whenever a mapping
 * is synced or ends, and moves the file's times if it finds any.
 */
#include "controller/core/pins/pins.h"

struct arckfs_job *arckfs_new_order(struct pins *pins, const struct arckfs_map_order *order,
				    void (*finish)(struct arckfs_job *, int))
{
	struct arckfs_job *job = arckfs_new_job(pins->pool, ARCKFS_UP_MAP, 0, 1, finish);

	job->upcall.map = *order;
	job->part = pins;
	if (order->inode)
		arckfs_take_turn(job, arckfs_turn_at(order->inode));
	return job;
}

void arckfs_expect_stores(struct pins *pins, uint32_t inode)
{
	struct stored_file *file;

	for (file = pins->stored_files; file; file = file->next)
		if (file->inode == inode)
			return;
	file = arckfs_must_alloc(sizeof(*file));
	*file = (struct stored_file){pins->stored_files, inode};
	pins->stored_files = file;
}

/* An earlier job may have had the file mapped. */
static void look_for_mappers(struct arckfs_job *job)
{
	struct arckfs_map_order *order = &job->upcall.map;

	order->is_mapped_writable = arckfs_is_mapped_writable(job->part, order->inode, NULL);
}

void arckfs_find_stores(struct pins *pins)
{
	while (pins->stored_files && arckfs_verifier_present(pins->pool->platform)) {
		struct stored_file *file = pins->stored_files;
		struct arckfs_job *job =
			arckfs_new_order(pins,
					 &(struct arckfs_map_order){.kind = ARCKFS_FIND_STORES,
								    .inode = file->inode},
					 NULL);

		job->prepare = look_for_mappers;
		arckfs_note_frees_space(job);
		arckfs_post(job);
		pins->stored_files = file->next;
		arckfs_free(file);
	}
}
