/* Lists the files that have something to free. The pool's bitmap of orphans can rebuild the list.
 */
#include "controller/core/base/pool.h"

struct leftover *arckfs_leftover_of(const struct pool *pool, uint32_t inode)
{
	for_each_in(leftover, &pool->leftovers[inode % pool->leftover_buckets], leftover, by_file)
		if (leftover->inode == inode)
			return leftover;
	return NULL;
}

struct leftover *arckfs_note_leftover(struct pool *pool, uint32_t inode)
{
	struct leftover *leftover = arckfs_leftover_of(pool, inode);

	if (!leftover) {
		leftover = arckfs_must_alloc(sizeof(*leftover));
		leftover->inode = inode;
		pool->leftover_count++;
		arckfs_append(&pool->leftovers[inode % pool->leftover_buckets], &leftover->by_file);
	}
	arckfs_append(&pool->fresh_leftovers, &leftover->stage);
	return leftover;
}

void arckfs_note_retired(struct pool *pool, uint32_t inode, struct arckfs_extent pages)
{
	struct leftover *leftover = arckfs_note_leftover(pool, inode);

	if (!leftover->retired_to || leftover->retired_from > pages.first)
		leftover->retired_from = pages.first;
	if (leftover->retired_to < pages.first + pages.count)
		leftover->retired_to = pages.first + pages.count;
}

void arckfs_reconsider(struct pool *pool, uint32_t inode)
{
	struct leftover *leftover = arckfs_leftover_of(pool, inode);

	if (leftover && leftover->in_sweep)
		leftover->has_more = true;
	else if (leftover)
		arckfs_append(&pool->fresh_leftovers, &leftover->stage);
}

void arckfs_forget_leftover(struct pool *pool, struct leftover *leftover)
{
	pool->leftover_count--;
	arckfs_unlink(&leftover->by_file);
	arckfs_unlink(&leftover->stage);
	arckfs_free(leftover);
}
