/* Knows which files shares have holds on. Asking about a file that has none seldom takes a search.
 */
#include "controller/core/base/pool.h"

static uint32_t shares_used(const struct pool *pool)
{
	return arckfs_min(pool->sharing->shares_used, ARCKFS_MAX_SHARES);
}

bool arckfs_is_held(const struct pool *pool, uint32_t inode, enum arckfs_share_hold hold)
{
	const struct arckfs_share *shares = pool->sharing->shares;

	if (!arckfs_test_bit(pool->may_be_held, inode % HELD_FILE_BITS))
		return false;
	for (uint32_t i = 1; i < shares_used(pool); i++)
		if (shares[i].key && shares[i].holds & hold && shares[i].file.inode == inode)
			return true;
	return false;
}

void arckfs_add_hold(struct pool *pool, struct arckfs_share *share, enum arckfs_share_hold hold)
{
	share->holds |= hold;
	arckfs_set_bit(pool->may_be_held, share->file.inode % HELD_FILE_BITS);
}

void arckfs_index_holds(struct pool *pool)
{
	const struct arckfs_share *shares = pool->sharing->shares;

	__builtin_memset(pool->may_be_held, 0, sizeof(pool->may_be_held));
	for (uint32_t i = 1; i < shares_used(pool); i++)
		if (shares[i].key && shares[i].holds)
			arckfs_set_bit(pool->may_be_held, shares[i].file.inode % HELD_FILE_BITS);
}
