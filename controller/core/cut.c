/*
 * Space that mapped files have yet to give back.
 *
 * The pages of a mapped file must stay where they are, so truncating or punching only zeroes them.
 * The writer first says which they are, and the verifier frees them once the last mapping has
 * ended.
 */
#include "controller/core/internal.h"

static uint32_t cuts_used(const struct arckfs_core *core)
{
	return arckfs_min(core->sharing->cuts_used, ARCKFS_MAX_CUTS);
}

static bool is_same_file(const struct arckfs_cut *one, const struct arckfs_cut *other)
{
	return one->inode == other->inode && one->generation == other->generation;
}

static void widen(struct arckfs_cut *cut, const struct arckfs_cut *more)
{
	cut->first = arckfs_min(cut->first, more->first);
	if (cut->end < more->end)
		cut->end = more->end;
}

/* A cut may cover more than was cut, since only pages that read as a hole are freed. */
static void add_cut(struct arckfs_core *core, const struct arckfs_cut *added)
{
	struct arckfs_cut *const cuts = core->sharing->cuts;
	const uint32_t used = cuts_used(core);
	struct arckfs_cut *same = NULL;
	uint32_t count = 0;

	for (uint32_t i = 0; i < used; i++) {
		if (!is_same_file(&cuts[i], added))
			continue;
		same = &cuts[i];
		if (++count == MAX_CUTS_OF_FILE ||
		    (same->first <= added->end && added->first <= same->end)) {
			widen(same, added);
			return;
		}
	}
	if (used < ARCKFS_MAX_CUTS && arckfs_back(&cuts[used], sizeof(*cuts))) {
		cuts[used] = *added;
		STORE_ONCE(core->sharing->cuts_used, used + 1);
	} else if (same) {
		widen(same, added);
	}
}

/* Pages that fallocate() has since promised to the file stay. */
static void take_from_cuts(struct arckfs_core *core, const struct arckfs_cut *kept)
{
	for (uint32_t i = 0; i < cuts_used(core); i++) {
		struct arckfs_cut *cut = &core->sharing->cuts[i];
		struct arckfs_cut tail = *cut;

		if (!is_same_file(cut, kept) || cut->end <= kept->first || kept->end <= cut->first)
			continue;
		tail.first = kept->end;
		if (cut->first >= kept->first) {
			cut->first = arckfs_min(kept->end, cut->end);
			continue;
		}
		cut->end = kept->first;
		if (tail.first < tail.end)
			add_cut(core, &tail);
	}
}

int arckfs_serve_cut(struct arckfs_core *core, const struct asker *asker,
		     const struct arckfs_cut_request *request)
{
	const struct lease *lease = arckfs_lease_by_ticket(asker->client, request->ticket);
	struct arckfs_cut cut = {.first = request->first, .end = request->end};

	if (cut.first >= cut.end)
		return -EINVAL;
	if (!lease || lease->mode != ARCKFS_WRITE || !(lease->terms & ARCKFS_TERM_MAPPED))
		return -EAGAIN;
	cut.inode = lease->inode;
	cut.generation = core->tables->inodes[lease->inode].generation;
	if (request->allocates)
		take_from_cuts(core, &cut);
	else
		add_cut(core, &cut);
	return 0;
}

/* Returns whether nothing is left to do about the cut. */
static bool carry_out_cut(struct arckfs_core *core, const struct arckfs_cut cut)
{
	const struct arckfs_inode_record *record = arckfs_inode(core->tables, cut.inode);
	const struct arckfs_map_order order = {
		.kind = ARCKFS_TRIM, .inode = cut.inode, .pages = {cut.first, cut.end - cut.first}};

	if (!record || record->generation != cut.generation || !arckfs_is_regular(record->mode) ||
	    cut.first >= cut.end)
		return true;
	/* The end of a lease may bring a snapshot to light, so that is asked twice. */
	if (arckfs_is_mapped(core, cut.inode) || arckfs_snapshots_of(core, cut.inode).count ||
	    !arckfs_try_to_clear(core, cut.inode) || arckfs_snapshots_of(core, cut.inode).count)
		return false;
	return arckfs_verifier_map(core->platform, &order) != ARCKFS_WAIT;
}

/* What cannot be done now is tried again later. */
void arckfs_free_cut_pages(struct arckfs_core *core)
{
	struct arckfs_cut *const cuts = core->sharing->cuts;
	uint32_t used = cuts_used(core);

	for (uint32_t i = used; i--;) {
		if (!carry_out_cut(core, cuts[i]))
			continue;
		cuts[i] = cuts[--used];
		STORE_ONCE(core->sharing->cuts_used, used);
	}
}
