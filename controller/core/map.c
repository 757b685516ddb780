/*
 * Mapped files. A mapping pins all of a file's data pages where they are, so every process that
 * maps, reads or writes it meets the same bytes.
 *
 * A client that cannot map the pool's own pages keeps a copy instead. Others wait until it has
 * given that up, which it does when asked.
 */
#include "controller/core/internal.h"

/* A mount hears of a file's last close a little after the program has gone. */
#define CLASH_NS 200000000

static bool is_copy(uint32_t kind)
{
	return kind == ARCKFS_PIN_COPY || kind == ARCKFS_PIN_WRITABLE_COPY;
}

static bool is_writable(uint32_t kind)
{
	return kind == ARCKFS_PIN_WRITABLE_MAPPING || kind == ARCKFS_PIN_WRITABLE_COPY;
}

bool arckfs_is_mapped(struct arckfs_core *core, uint32_t inode)
{
	struct pin_walk pin = {0};

	while (arckfs_next_file_pin(core, inode, &pin))
		if (!is_copy(pin.kind))
			return true;
	return false;
}

/* A holder cannot write its copy back while there is no verifier, so that time does not count. */
static bool has_kept_too_long(struct arckfs_core *core, const struct client *holder,
			      const struct asker *asker)
{
	if (!arckfs_verifier_present(core->platform))
		core->unverified_ns = arckfs_now_ns();
	return core->policy.enforcing && arckfs_uid_of(holder) &&
	       arckfs_waited_ns(asker) >= core->policy.term_ns &&
	       arckfs_now_ns() - core->unverified_ns >= core->policy.term_ns;
}

/*
 * Returns 0 once no other client has a copy that would be wrong, or could make the asker so. Their
 * holders are not put behind the asker, since they need leases to write them back. One that is
 * passed by is told so in its pin, and then merges its stores with what others have written.
 */
int arckfs_recall_copies(struct arckfs_core *core, const struct asker *asker, uint32_t inode,
			 bool to_write)
{
	struct pin_walk pin = {0};
	int result = 0;

	while (arckfs_next_file_pin(core, inode, &pin)) {
		uint64_t *listed = &pin.client->control->pins[pin.index];
		uint64_t word = LOAD_ONCE(*listed);
		const bool honoured = arckfs_test_bit(pin.client->copies_held, pin.index);

		if (!is_copy(pin.kind) || !(word & ARCKFS_COPY_HELD))
			continue;
		if (pin.client == asker->client || !honoured ||
		    !(to_write || is_writable(pin.kind)))
			continue;
		__atomic_compare_exchange_n(listed, &word, word | ARCKFS_COPY_WANTED, false,
					    __ATOMIC_SEQ_CST, __ATOMIC_RELAXED);
		if (has_kept_too_long(core, pin.client, asker)) {
			pin.client->copies_held[pin.index / 64] &= ~(1ULL << pin.index % 64);
			__atomic_fetch_and(listed, ~ARCKFS_COPY_HELD, __ATOMIC_SEQ_CST);
			continue;
		}
		core->contended = inode;
		core->holder = 1 + pin.client->number;
		result = ARCKFS_WAIT;
	}
	return result;
}

/* Nothing could keep a mapping and a copy the same, if either changes. */
static bool clashes(struct arckfs_core *core, uint32_t inode, uint32_t kind)
{
	struct pin_walk pin = {0};

	while (arckfs_next_file_pin(core, inode, &pin))
		if (is_copy(pin.kind) != is_copy(kind) &&
		    (is_writable(pin.kind) || is_writable(kind)))
			return true;
	return false;
}

static int clear_for_copy(struct arckfs_core *core, const struct asker *asker, uint32_t inode,
			  bool writable)
{
	const struct lease *own = arckfs_lease_of(core, asker->client, inode);
	const int error = arckfs_recall_copies(core, asker, inode, writable);

	return error ? error
		     : arckfs_clear_file(core, inode, own && !own->joint ? own : NULL, writable,
					 asker);
}

static int arrange(struct arckfs_core *core, const struct asker *asker,
		   const struct arckfs_map_request *request)
{
	const uint32_t inode = request->file.inode;
	const struct arckfs_inode_record *record = &core->tables->inodes[inode];
	struct arckfs_map_order order = {
		.kind = ARCKFS_ARRANGE,
		.inode = inode,
		.mode = record->mode,
		.pages = request->pages,
		.writable = is_writable(request->kind),
		.fill_holes = request->fill_holes,
	};
	int error;

	if (!arckfs_verifier_present(core->platform) ||
	    arckfs_clear_file(core, inode, NULL, true, asker))
		return ARCKFS_WAIT;
	if (order.writable)
		order.mode = arckfs_mode_after_write(&asker->client->identity.credentials,
						     record->mode, record->gid);
	order.room = arckfs_room_for(core, ARCKFS_TO_GROW, 0);
	order.may_move = !arckfs_is_mapped(core, inode);
	order.is_mapped_writable = arckfs_is_mapped_writable(core, inode, NULL);
	arckfs_find_stores(core);
	if (order.may_move)
		order.snapshots = arckfs_snapshots_of(core, inode);
	error = arckfs_verifier_map(core->platform, &order);
	/* The client tries again, when it has given up its own unused pages too. */
	if (error == -ENOSPC && arckfs_make_room(core, asker))
		return ARCKFS_WAIT;
	/* A verifier may die part of the way through. */
	if (!error && order.snapshots.count && arckfs_snapshots_of(core, inode).count)
		return arckfs_waited_ns(asker) < core->policy.term_ns ? ARCKFS_WAIT : -EIO;
	return error;
}

int arckfs_serve_map(struct arckfs_core *core, const struct asker *asker,
		     const struct arckfs_map_request *request)
{
	struct arckfs_handle file = request->file;
	const uint32_t kind = request->kind;
	const struct arckfs_inode_record *record;
	uint32_t access;
	int error;

	if (kind < ARCKFS_PIN_MAPPING || kind > ARCKFS_PIN_WRITABLE_COPY ||
	    request->pin > ARCKFS_MAX_PINS || request->pages.count > ARCKFS_MAX_MAP_PAGES)
		return -EINVAL;
	error = arckfs_resolve(core, asker, &file);
	if (error)
		return error;
	record = &core->tables->inodes[file.inode];
	access = arckfs_allowed_to(asker->client, record) | file.access;
	if (!arckfs_is_regular(record->mode))
		return -ENODEV;
	if (!arckfs_may_see(core, asker->client, record, access) ||
	    (is_writable(kind) && !(access & ARCKFS_MAY_WRITE)))
		return -EACCES;
	if (clashes(core, file.inode, kind))
		return arckfs_waited_ns(asker) < CLASH_NS ? ARCKFS_WAIT : -EBUSY;

	error = is_copy(kind) ? clear_for_copy(core, asker, file.inode, is_writable(kind))
			      : arrange(core, asker, request);
	if (error || request->pin == ARCKFS_MAX_PINS)
		return error;
	return arckfs_hold_file(core, asker->client, request->pin,
				arckfs_pin_word(kind, (struct arckfs_extent){file.inode, 0}) |
					(is_copy(kind) ? ARCKFS_COPY_HELD : 0))
		       ? 0
		       : -ENOMEM;
}
