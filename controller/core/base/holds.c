/* Finds a file's shares, and the holds that they have on it. */
#include "controller/core/base/pool.h"

struct share *arckfs_next_share(const struct pool *pool, uint32_t inode, const struct share *after)
{
	for_each_from(share,
		      after ? after->on_file.next
			    : pool->shares_by_file[inode % FILE_BUCKETS].first,
		      share, on_file)
		if (share->inode == inode)
			return share;
	return NULL;
}

bool arckfs_is_held(const struct pool *pool, uint32_t inode, enum arckfs_share_hold hold)
{
	for (const struct share *share = NULL; (share = arckfs_next_share(pool, inode, share));)
		if (pool->sharing->shares[share->number].holds & hold)
			return true;
	return false;
}
