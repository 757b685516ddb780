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
	uint32_t of_file = 0;
	uint32_t of_user = 0;

	for (uint32_t i = 0; i < used; i++) {
		of_user += core->policy.enforcing && added->uid && cuts[i].uid == added->uid;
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
	const struct lease *lease = arckfs_lease_by_token(asker->client, request->token);
	struct arckfs_cut cut = {
		.first = request->first, .end = request->end, .kind = request->kind};

	if (cut.first >= cut.end || cut.kind > ARCKFS_CUT_CANCEL)
		return -EINVAL;
	if (!lease || lease->mode != ARCKFS_WRITE || !(lease->terms & ARCKFS_TERM_MAPPED))
		return -EAGAIN;
	cut.inode = lease->inode;
	cut.generation = core->tables->inodes[lease->inode].generation;
	cut.uid = arckfs_uid_of(asker->client);
	if (cut.kind == ARCKFS_CUT_CANCEL)
		take_from_cuts(core, &cut);
	else
		add_cut(core, &cut);
	return 0;
}

bool arckfs_has_cuts_due(struct arckfs_core *core, uint32_t inode)
{
	for (uint32_t i = 0; i < cuts_used(core); i++)
		if (core->sharing->cuts[i].inode == inode)
			return !arckfs_is_mapped(core, inode);
	return false;
}

/* Nobody has the file mapped, or has a lease on it. */
int arckfs_carry_out_cuts(struct arckfs_core *core, uint32_t inode)
{
	const struct arckfs_inode_record *record = arckfs_inode(core->tables, inode);
	struct arckfs_cut *const cuts = core->sharing->cuts;
	struct arckfs_map_order order = {.kind = ARCKFS_TRIM, .inode = inode};
	uint32_t used = cuts_used(core);

	order.snapshots = arckfs_snapshots_of(core, inode);
	for (uint32_t i = used; i--;) {
		const struct arckfs_cut cut = cuts[i];

		if (cut.inode != inode)
			continue;
		order.pages = (struct arckfs_extent){cut.first, cut.end - cut.first};
		order.and_zeros = cut.kind == ARCKFS_CUT_PUNCH;
		if (record && record->generation == cut.generation &&
		    arckfs_is_regular(record->mode) && cut.first < cut.end &&
		    arckfs_verifier_map(core->platform, &order) == ARCKFS_WAIT)
			return ARCKFS_WAIT;
		cuts[i] = cuts[--used];
		STORE_ONCE(core->sharing->cuts_used, used);
	}
	return 0;
}

/* What cannot be done now is tried again later. */
void arckfs_free_cut_pages(struct arckfs_core *core)
{
	for (uint32_t i = cuts_used(core); i; i = arckfs_min(i - 1, cuts_used(core))) {
		const uint32_t inode = core->sharing->cuts[i - 1].inode;

		if (!arckfs_is_mapped(core, inode) && arckfs_try_to_clear(core, inode))
			arckfs_carry_out_cuts(core, inode);
	}
}
