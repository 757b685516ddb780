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
	arckfs_note_leftover(pins->pool, cut->inode);
}

bool arckfs_has_cuts(const struct pins *pins, uint32_t inode)
{
	if (!arckfs_leftover_of(pins->pool, inode))
		return false;
	for (uint32_t i = 0; i < arckfs_cuts_used(pins); i++)
		if (pins->pool->sharing->cuts[i].inode == inode)
			return true;
	return false;
}

bool arckfs_has_cuts_due(struct pins *pins, uint32_t inode)
{
	return arckfs_has_cuts(pins, inode) && !arckfs_is_mapped(pins, inode);
}

static void remove_cut(const struct pins *pins, uint32_t index)
{
	struct arckfs_sharing *sharing = pins->pool->sharing;
	const uint32_t used = arckfs_cuts_used(pins) - 1;

	sharing->cuts[index] = sharing->cuts[used];
	STORE_ONCE(sharing->cuts_used, used);
}

/* The cut stays listed until now, so that a hosted controller's successor would carry it out. */
static void finish_trimming(struct arckfs_job *job, int result)
{
	const struct arckfs_map_order *order = &job->upcall.map;
	const struct pins *pins = job->part;

	for (uint32_t i = 0; i < arckfs_cuts_used(pins); i++) {
		const struct arckfs_cut *cut = &pins->pool->sharing->cuts[i];

		if (cut->inode == order->inode && cut->first == order->pages.first &&
		    cut->end - cut->first == order->pages.count &&
		    (cut->kind == ARCKFS_CUT_PUNCH) == order->and_zeros) {
			remove_cut(pins, i);
			return;
		}
	}
}

void arckfs_carry_out_cuts(struct pins *pins, uint32_t inode)
{
	const struct arckfs_inode_record *record = arckfs_inode(pins->pool->tables, inode);
	struct arckfs_map_order order = {.kind = ARCKFS_TRIM, .inode = inode};

	order.snapshots = arckfs_snapshots_of(pins, inode);
	for (uint32_t i = arckfs_cuts_used(pins); i--;) {
		const struct arckfs_cut cut = pins->pool->sharing->cuts[i];
		struct arckfs_job *job;

		if (cut.inode != inode)
			continue;
		if (!record || record->generation != cut.generation ||
		    !arckfs_is_regular(record->mode) || cut.first >= cut.end) {
			remove_cut(pins, i);
			continue;
		}
		order.pages = (struct arckfs_extent){cut.first, cut.end - cut.first};
		order.and_zeros = cut.kind == ARCKFS_CUT_PUNCH;
		job = arckfs_new_order(pins, &order, finish_trimming);
		arckfs_note_frees_space(job);
		arckfs_post(job);
	}
}
