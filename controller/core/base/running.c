/* Knows which files are running as programs: those to which some share denies writes. */
#include "controller/core/base/pool.h"

/* The file to which that share denies writes, or zero. */
static uint32_t denied_by(const struct pool *pool, uint32_t number)
{
	const struct arckfs_share *share = &pool->sharing->shares[number];

	return share->key && share->denies_writes ? share->file.inode : 0;
}

static uint32_t shares_used(const struct pool *pool)
{
	return arckfs_min(pool->sharing->shares_used, ARCKFS_MAX_SHARES);
}

bool arckfs_is_running(const struct pool *pool, uint32_t inode)
{
	if (!arckfs_test_bit(pool->may_be_running, inode % RUNNING_BITS))
		return false;
	for (uint32_t i = 1; i < shares_used(pool); i++)
		if (denied_by(pool, i) == inode)
			return true;
	return false;
}

void arckfs_set_running(struct pool *pool, struct arckfs_share *share)
{
	share->denies_writes = true;
	arckfs_set_bit(pool->may_be_running, share->file.inode % RUNNING_BITS);
}

void arckfs_index_running(struct pool *pool)
{
	__builtin_memset(pool->may_be_running, 0, sizeof(pool->may_be_running));
	for (uint32_t i = 1; i < shares_used(pool); i++)
		if (denied_by(pool, i))
			arckfs_set_bit(pool->may_be_running, denied_by(pool, i) % RUNNING_BITS);
}
