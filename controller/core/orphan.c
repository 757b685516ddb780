/*
 * Files that have no name: frees orphans once nobody has them open, and names what was salvaged.
 *
 * A client lists a file as open, makes a full fence, and then checks its lease. The leases on a
 * file end when its last link goes, before the lists are read. So no file is freed under an opener.
 */
#include "controller/core/internal.h"

static void keep(const struct arckfs_core *core, uint64_t *kept, uint32_t inode,
		 uint64_t generation)
{
	const struct arckfs_inode_record *record = arckfs_inode(core->tables, inode);

	if (record && record->generation == generation)
		kept[inode / 64] |= 1ULL << inode % 64;
}

static void mark_open_files(const struct arckfs_core *core, uint64_t *kept)
{
	uint32_t shares = arckfs_min(core->sharing->shares_used, ARCKFS_MAX_SHARES);
	struct arckfs_opened open;

	arckfs_full_fence();
	for (uint32_t i = 0; i < core->clients_used; i++)
		for (uint32_t j = 0;
		     core->clients[i] && arckfs_read_open(core->clients[i], j, &open); j++)
			keep(core, kept, open.inode, open.generation);
	for (uint32_t i = 1; i < shares; i++) {
		const struct arckfs_share *share = &core->sharing->shares[i];

		if (share->key)
			keep(core, kept, share->file.inode, share->file.generation);
	}
}

/* Unlike arckfs_clear_file() it never buries a client, which might be one that is being served. */
static bool try_to_clear(struct arckfs_core *core, uint32_t inode)
{
	struct lease *lease = arckfs_first_lease(core, inode);

	if (lease && lease->leader) {
		arckfs_start_recall(lease->leader);
		if (arckfs_announced(lease->client, lease->leader))
			return false;
		arckfs_settle(core, lease->leader, false);
	}
	return !arckfs_clear_file(core, inode, NULL, true, NULL);
}

/* What cannot be done now is tried again later. */
static void rehome_salvage(struct arckfs_core *core)
{
	int64_t needed = 0;

	while (core->tables->state->homeless && needed >= 0 &&
	       try_to_clear(core, core->tables->root) && (!needed || try_to_clear(core, needed)))
		needed = arckfs_verifier_rehome(core->platform, needed);
}

static void free_orphans(struct arckfs_core *core)
{
	struct arckfs_tables *tables = core->tables;
	uint32_t batch[BATCH / 4];
	uint32_t count = 0;
	uint64_t *kept;

	if (!tables->set_bits[ARCKFS_MAP_ORPHAN])
		return;
	arckfs_sweep_shares(core);
	kept = arckfs_alloc(tables->end / 8);
	if (!kept)
		return;
	/* Only those that are orphans already: settling, below, can make more. */
	mark_open_files(core, kept);
	for (uint32_t word = tables->usable / 64; word < tables->end / 64; word++)
		kept[word] |= ~tables->bitmaps[ARCKFS_MAP_ORPHAN][word];

	for (uint32_t inode = arckfs_next_bit(tables, ARCKFS_MAP_ORPHAN, tables->usable, true);
	     inode < tables->end;
	     inode = arckfs_next_bit(tables, ARCKFS_MAP_ORPHAN, inode + 1, true)) {
		const struct arckfs_inode_record *record = arckfs_inode(tables, inode);

		if (arckfs_test_bit(kept, inode) || !record || record->links ||
		    !try_to_clear(core, inode))
			continue;
		batch[count++] = inode;
		if (count == sizeof(batch) / sizeof(*batch)) {
			arckfs_verifier_destroy(core->platform, batch, count);
			count = 0;
		}
	}
	if (count)
		arckfs_verifier_destroy(core->platform, batch, count);
	arckfs_free(kept);
}

void arckfs_reap_orphans(struct arckfs_core *core)
{
	free_orphans(core);
	rehome_salvage(core);
}
