/*
 * Space that mapped files have yet to give back.
 *
 * The pages of a mapped file must stay where they are, so truncating or punching only zeroes them.
 * The writer first says which they are, and the verifier frees them once the last mapping has
 * ended.
 */
#include "controller/core/pins/pins.h"

enum {
	MAX_CUTS_OF_FILE = 256,	 /* past that, one grows to cover the next */
	MAX_CUTS_OF_USER = 2048, /* but root, under a controller that enforces */
};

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
static void add_cut(struct pins *pins, const struct arckfs_cut *added)
{
	struct arckfs_cut *const cuts = pins->pool->sharing->cuts;
	const uint32_t used = arckfs_cuts_used(pins);
	struct arckfs_cut *same = NULL;
	uint32_t of_file = 0;
	uint32_t of_user = 0;

	for (uint32_t i = 0; i < used; i++) {
		of_user += pins->pool->policy.enforcing && added->uid && cuts[i].uid == added->uid;
		if (!is_same_file(&cuts[i], added) || cuts[i].kind != added->kind)
			continue;
		same = &cuts[i];
		if (++of_file == MAX_CUTS_OF_FILE ||
		    (same->first <= added->end && added->first <= same->end)) {
			widen(same, added);
			return;
		}
	}
	if (used < ARCKFS_MAX_CUTS && of_user < MAX_CUTS_OF_USER &&
	    arckfs_back(&cuts[used], sizeof(*cuts))) {
		cuts[used] = *added;
		STORE_ONCE(pins->pool->sharing->cuts_used, used + 1);
	} else if (same) {
		widen(same, added);
	}
}

/* Pages that fallocate() has since promised to the file stay. */
static void take_from_cuts(struct pins *pins, const struct arckfs_cut *kept)
{
	for (uint32_t i = 0; i < arckfs_cuts_used(pins); i++) {
		struct arckfs_cut *cut = &pins->pool->sharing->cuts[i];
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
			add_cut(pins, &tail);
	}
}

void arckfs_note_cut(struct pins *pins, const struct arckfs_cut *cut)
{
	if (cut->kind == ARCKFS_CUT_CANCEL)
		take_from_cuts(pins, cut);
	else
		add_cut(pins, cut);
}

bool arckfs_has_cuts_due(struct pins *pins, uint32_t inode)
{
	for (uint32_t i = 0; i < arckfs_cuts_used(pins); i++)
		if (pins->pool->sharing->cuts[i].inode == inode)
			return !arckfs_is_mapped(pins, inode);
	return false;
}

int arckfs_carry_out_cuts(struct pins *pins, uint32_t inode)
{
	const struct arckfs_inode_record *record = arckfs_inode(pins->pool->tables, inode);
	struct arckfs_cut *const cuts = pins->pool->sharing->cuts;
	struct arckfs_map_order order = {.kind = ARCKFS_TRIM, .inode = inode};
	uint32_t used = arckfs_cuts_used(pins);

	order.snapshots = arckfs_snapshots_of(pins, inode);
	for (uint32_t i = used; i--;) {
		const struct arckfs_cut cut = cuts[i];

		if (cut.inode != inode)
			continue;
		order.pages = (struct arckfs_extent){cut.first, cut.end - cut.first};
		order.and_zeros = cut.kind == ARCKFS_CUT_PUNCH;
		if (record && record->generation == cut.generation &&
		    arckfs_is_regular(record->mode) && cut.first < cut.end &&
		    arckfs_waits(arckfs_give_order(pins, &order)))
			return ARCKFS_WAIT_VERIFIER;
		cuts[i] = cuts[--used];
		STORE_ONCE(pins->pool->sharing->cuts_used, used);
	}
	return 0;
}
