/*
 * Files that have no name: frees orphans and retired pages once nobody needs them, and names what
 * was salvaged.
 *
 * A client lists a file as open, makes a full fence, and then checks its lease. An orphan's leases
 * end before the lists are read. So no file is freed under an opener.
 */
#include "controller/core/internal.h"

static void keep(const struct arckfs_core *core, uint64_t *kept, uint32_t inode,
		 uint64_t generation)
{
	const struct arckfs_inode_record *record = arckfs_inode(core->tables, inode);

	if (record && record->generation == generation)
		arckfs_set_bit(kept, inode);
}

/* Generations can be guessed. */
static bool is_proven(const struct arckfs_core *core, const struct client *client,
		      const struct arckfs_opened *open)
{
	struct arckfs_handle file;

	return !core->policy.enforcing || !arckfs_opened_file(core, client, open, &file);
}

static void mark_open_files(struct arckfs_core *core, uint64_t *kept)
{
	uint32_t shares = arckfs_min(core->sharing->shares_used, ARCKFS_MAX_SHARES);
	struct arckfs_opened open;

	arckfs_full_fence();
	for (uint32_t i = 0; i < core->clients_used; i++) {
		const struct client *client = core->clients[i];

		arckfs_may_block(core->platform);
		for (uint32_t j = 0; client && arckfs_read_open(client, j, &open); j++)
			if (is_proven(core, client, &open))
				keep(core, kept, open.inode, open.generation);
	}
	for (uint32_t i = 1; i < shares; i++) {
		const struct arckfs_share *share = &core->sharing->shares[i];

		if (share->key)
			keep(core, kept, share->file.inode, share->file.generation);
	}
	arckfs_mark_pinned(core, kept);
}

/* Unlike arckfs_clear_file() it never buries a client, which might be one that is being served. */
bool arckfs_try_to_clear(struct arckfs_core *core, uint32_t inode)
{
	const struct lease *lease = arckfs_first_lease(core, inode);
	struct lease *set = lease ? arckfs_set_of(lease) : NULL;

	if (set) {
		arckfs_start_recall(core, set);
		if (arckfs_in_the_way(core, set) || arckfs_settle(core, set, false))
			return false;
	}
	return !arckfs_clear_file(core, inode, NULL, true, NULL);
}

/* What cannot be done now is tried again later. */
static void name_pending_salvage(struct arckfs_core *core)
{
	struct arckfs_tables *tables = core->tables;
	uint32_t needed = 0;

	while (tables->state->pending_salvage && !core->cannot_name_salvage &&
	       arckfs_free_pages(tables) >= ARCKFS_NAMING_PAGES &&
	       arckfs_try_to_clear(core, tables->root) &&
	       (!needed || arckfs_try_to_clear(core, needed))) {
		const int error = arckfs_verifier_name_salvage(core->platform, &needed);

		core->cannot_name_salvage = error < 0 && error != -ENOSPC;
		if (error)
			break;
	}
}

static uint32_t next_doomed(const struct arckfs_tables *tables, const uint64_t *kept, uint32_t from)
{
	for (;; from++) {
		from = arckfs_next_bit(tables, ARCKFS_MAP_ORPHAN, from, true);
		if (from == tables->end ||
		    (!arckfs_test_bit(kept, from) && arckfs_inode(tables, from) &&
		     !tables->inodes[from].links))
			return from;
	}
}

static void free_retired(struct arckfs_core *core, const uint64_t *kept)
{
	const struct arckfs_tables *tables = core->tables;
	struct arckfs_journal_record *end = core->records;
	uint64_t *mapped = arckfs_alloc(tables->end / 8);

	if (!mapped)
		return;
	arckfs_mark_mapped(core, mapped);
	for (uint32_t page = arckfs_next_bit(tables, ARCKFS_MAP_ORPHAN, tables->usable, true);
	     page < tables->end;
	     page = arckfs_next_bit(tables, ARCKFS_MAP_ORPHAN, page + 1, true)) {
		const struct arckfs_owner owner = tables->owners[page];

		if (owner.role == ARCKFS_RETIRED && !arckfs_test_bit(kept, page) &&
		    !(owner.link && owner.owner < tables->end &&
		      arckfs_test_bit(mapped, owner.owner)))
			end = arckfs_add_free(core, end, page);
	}
	arckfs_commit_records(core, end);
	arckfs_free(mapped);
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
	/* The first look only spares open files the loss of their leases. */
	mark_open_files(core, kept);
	for (uint32_t inode = next_doomed(tables, kept, tables->usable); inode < tables->end;
	     inode = next_doomed(tables, kept, inode + 1))
		arckfs_try_to_clear(core, inode);
	mark_open_files(core, kept);
	free_retired(core, kept);

	for (uint32_t inode = next_doomed(tables, kept, tables->usable); inode < tables->end;
	     inode = next_doomed(tables, kept, inode + 1)) {
		if (arckfs_first_lease(core, inode))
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
	if (!arckfs_verifier_present(core->platform))
		return;
	arckfs_free_cut_pages(core);
	arckfs_find_stores(core);
	free_orphans(core);
	name_pending_salvage(core);
}
