/* Decides requests for leases: one writer or many readers, and only ever of verified state. */
#include "controller/core/internal.h"

static bool is_live(const struct lease *lease)
{
	return lease && !(arckfs_set_of(lease) && arckfs_set_of(lease)->recalled);
}

/* One that may be joined to another. */
static struct lease *live_writer(const struct client *client, uint64_t token)
{
	struct lease *lease = arckfs_lease_by_token(client, token);

	return is_live(lease) && lease->mode == ARCKFS_WRITE && !lease->joint ? lease : NULL;
}

/* Its owner could make it readable. */
bool arckfs_may_see(const struct arckfs_core *core, const struct client *client,
		    const struct arckfs_inode_record *record, uint32_t access)
{
	return !core->policy.enforcing || access & ARCKFS_MAY_READ ||
	       arckfs_uid_of(client) == record->uid;
}

/* Checks the record that the client points to, in the directory's verified state. */
static int check_name(struct arckfs_core *core, const struct asker *asker,
		      const struct arckfs_lease_request *request)
{
	const struct arckfs_tables *tables = core->tables;
	struct lease *parent = arckfs_lease_by_token(asker->client, request->parent);
	const struct arckfs_name_line *lines;
	uint32_t page = request->page;

	if (!is_live(parent))
		return -EAGAIN;
	if (request->line >= ARCKFS_PAGE_LINES)
		return -EINVAL;
	if (parent->blind || !(arckfs_allowed_to(asker->client, &tables->inodes[parent->inode]) &
			       ARCKFS_MAY_EXECUTE))
		return -EACCES;
	if (!arckfs_owns(tables, parent->inode, ARCKFS_DIRECTORY, page))
		page = 0;
	else if (parent->mode == ARCKFS_WRITE)
		page = arckfs_checkpoint_of(tables, page);

	lines = (void *)arckfs_page(tables, page);
	if (page &&
	    arckfs_word_inode(LOAD_ONCE(lines[request->line].word)) == request->file.inode &&
	    arckfs_inode(tables, request->file.inode))
		return 0;
	if (parent->mode != ARCKFS_WRITE)
		return -EIO;
	return arckfs_recall(core, parent, asker) ? ARCKFS_WAIT : -EAGAIN;
}

/* An MMU cannot let a client write what it cannot read. */
static int check_write(const struct arckfs_core *core, const struct client *client,
		       const struct arckfs_inode_record *record, uint32_t access)
{
	bool allowed = arckfs_is_regular(record->mode) && access & ARCKFS_MAY_WRITE;

	if (arckfs_is_directory(record->mode)) {
		if (!record->links)
			return -ENOENT;
		allowed = arckfs_may_change_names(arckfs_allowed_to(client, record));
	}
	return allowed && arckfs_may_see(core, client, record, access) ? 0 : -EACCES;
}

static bool may_have_more_slots(const struct arckfs_core *core, const struct client *client)
{
	uint32_t slots = 0;

	if (client->slots_used < ASSURED_LEASES || !arckfs_uid_of(client))
		return client->slots_used < ARCKFS_MAX_LEASES;
	for (uint32_t i = 0; i < core->clients_used; i++)
		if (core->clients[i] && arckfs_uid_of(core->clients[i]) == arckfs_uid_of(client))
			slots += core->clients[i]->slots_used;
	return client->slots_used < ARCKFS_MAX_LEASES && slots < core->policy.most_leases;
}

/* Makes sure of an unused slot and, for a writer, an unused lease record, by ending old leases. */
static int make_place(struct arckfs_core *core, const struct asker *asker, uint32_t mode)
{
	struct client *client = asker->client;

	if (!client->unused && !may_have_more_slots(core, client)) {
		client->eviction_hand = client->eviction_hand % (client->slots_used - 1) + 1;
		if (arckfs_recall(core, arckfs_lease_at(client, client->eviction_hand), asker))
			return ARCKFS_WAIT;
	}
	if (mode == ARCKFS_WRITE && core->records_taken == core->tables->lease_count) {
		core->record_hand = (core->record_hand + 1) % core->tables->lease_count;
		if (arckfs_recall(core, core->writers[core->record_hand], asker))
			return ARCKFS_WAIT;
	}
	return 0;
}

/* A frozen file's writer must know which pages are new, so it cannot be a trust group. */
static uint16_t terms_for(struct arckfs_core *core, const struct lease *lease, bool alone)
{
	const uint16_t joint =
		alone && arckfs_group_of(core, lease->client) ? ARCKFS_TERM_JOINT : 0;

	if (!lease->regular)
		return 0;
	/* If cuts are due, the last mapping has ended only while this lease was being granted. */
	if (arckfs_is_mapped(core, lease->inode) || arckfs_has_cuts_due(core, lease->inode))
		return ARCKFS_TERM_MAPPED | joint;
	return arckfs_snapshots_of(core, lease->inode).count ? ARCKFS_TERM_FROZEN : joint;
}

/* Checkpoints the file, so that it can be rolled back. */
static int start_writing(struct arckfs_core *core, struct lease *lease, struct lease *leader,
			 uint32_t mode_after)
{
	const struct arckfs_lease_record record = {
		.inode = lease->inode,
		.client = lease->client->number,
		.slot = lease->slot,
		.set = leader->slot,
		.terms = terms_for(core, lease, leader == lease && !lease->leader),
	};
	int error;

	/* Before the verifier forgets a file whose last mapping has ended. */
	arckfs_find_stores(core);
	while (core->writers[core->record_hand])
		core->record_hand = (core->record_hand + 1) % core->tables->lease_count;
	error = arckfs_verifier_checkpoint(core->platform, core->record_hand, &record, mode_after);
	if (error)
		return error;
	lease->terms = record.terms;
	lease->joint = record.terms & ARCKFS_TERM_JOINT ? lease : NULL;
	lease->record = core->record_hand;
	core->writers[lease->record] = lease;
	core->records_taken++;
	return 0;
}

static bool put_in_reach(const struct arckfs_core *core, const struct lease *lease)
{
	enum arckfs_reach reach = lease->blind ? ARCKFS_REACH_INODE : ARCKFS_REACH_READ;

	/* A directory's one data page, of attributes, is replaced and never changed. */
	if (lease->mode == ARCKFS_WRITE)
		reach = lease->terms & ARCKFS_TERM_FROZEN || !lease->regular ? ARCKFS_REACH_FROZEN
									     : ARCKFS_REACH_WRITE;
	return arckfs_set_reach(core->platform, lease->client->number, lease->inode, reach);
}

/* No other client's lease is in the way, and nothing from here on ends one. */
static int grant(struct arckfs_core *core, struct client *client, uint32_t inode, uint32_t mode,
		 bool blind, struct lease *joined, uint32_t mode_after)
{
	struct lease *held = arckfs_lease_of(core, client, inode);
	struct lease *lease = held ? held : arckfs_add_lease(core, client, inode);
	struct lease *leader;
	int error;

	if (!lease)
		return -ENOMEM;
	leader = lease->leader ? lease->leader : joined ? joined->leader : lease;
	lease->regular = arckfs_is_regular(mode_after);
	if (mode != ARCKFS_READ)
		arckfs_stop_snapshots(core, lease);
	else if (!held && lease->regular && arckfs_is_mapped(core, inode))
		lease->terms = ARCKFS_TERM_MAPPED;
	/* What can fail for lack of memory does so before there is a checkpoint. */
	error = held || put_in_reach(core, lease) ? 0 : -ENOMEM;
	if (!error && mode == ARCKFS_WRITE && lease->mode != ARCKFS_WRITE)
		error = start_writing(core, lease, leader, mode_after);
	if (error) {
		if (held)
			arckfs_publish(lease);
		else
			arckfs_drop_lease(core, lease);
		return error;
	}
	if (mode > lease->mode)
		lease->mode = mode;
	lease->blind &= blind;
	lease->exposed = lease->terms & ARCKFS_TERM_MAPPED &&
			 arckfs_is_mapped_writable(core, inode, lease->joint ? NULL : client);
	put_in_reach(core, lease);
	if (mode != ARCKFS_READ && !lease->leader) {
		lease->claimed_ns = arckfs_now_ns();
		arckfs_enter_set(lease, leader);
	}
	if (joined)
		arckfs_join_sets(core, joined, lease);
	arckfs_publish(lease);
	return 0;
}

/* The file's joint lease, if the client may have a seat at it. */
static struct lease *open_to(const struct arckfs_core *core, const struct client *client,
			     uint32_t inode)
{
	const struct lease *any = arckfs_first_lease(core, inode);
	struct lease *joint = is_live(any) ? any->joint : NULL;

	return joint && arckfs_trusts(core->tables, client->number, joint->client->number) ? joint
											   : NULL;
}

static int take_seat(struct arckfs_core *core, const struct asker *asker, uint32_t inode,
		     uint32_t mode)
{
	struct lease *seat = arckfs_lease_of(core, asker->client, inode);
	struct lease *joint;

	if (!seat && make_place(core, asker, ARCKFS_READ))
		return ARCKFS_WAIT;
	joint = open_to(core, asker->client, inode);
	if (!joint)
		return ARCKFS_WAIT;
	if (!seat) {
		seat = arckfs_add_lease(core, asker->client, inode);
		if (!seat)
			return -ENOMEM;
		seat->joint = joint;
		seat->terms = joint->terms;
		seat->exposed = joint->exposed;
		seat->regular = true;
		seat->blind = false;
		if (!put_in_reach(core, seat)) {
			arckfs_drop_lease(core, seat);
			return -ENOMEM;
		}
	}
	if (mode == ARCKFS_WRITE) {
		seat->mode = mode;
		seat->leader = joint;
		put_in_reach(core, seat);
	}
	arckfs_publish(seat);
	return 0;
}

static void describe(const struct arckfs_core *core, const struct lease *lease, uint32_t access,
		     struct arckfs_lease_reply *reply)
{
	const bool may_go_up =
		!core->policy.enforcing ||
		arckfs_allowed_to(lease->client, &core->tables->inodes[lease->inode]) &
			ARCKFS_MAY_EXECUTE;

	reply->token = arckfs_lease_word(lease->serial, lease->slot, 0);
	reply->record = core->tables->inodes[lease->inode];
	reply->file = arckfs_make_handle(core, lease->client, lease->inode, access);
	if (arckfs_is_directory(reply->record.mode) && reply->record.links &&
	    arckfs_inode(core->tables, reply->record.parent))
		reply->parent = arckfs_make_handle(core, lease->client, reply->record.parent,
						   may_go_up ? 0 : ARCKFS_ONLY_NAME);
}

/* A file's record does not say where it is named, so only a directory's claim can be checked. */
static bool may_claim(const struct arckfs_core *core, const struct client *client, uint32_t inode)
{
	const struct arckfs_inode_record *record = &core->tables->inodes[inode];
	const struct lease *parent = arckfs_lease_of(core, client, record->parent);

	return !arckfs_is_directory(record->mode) ||
	       (inode != core->tables->root && parent && parent->mode == ARCKFS_WRITE);
}

/* Ends the leases that are in the way, and then grants one. */
static int take_turn(struct arckfs_core *core, const struct asker *asker,
		     const struct arckfs_lease_request *request, uint32_t mode_after, bool blind)
{
	struct client *client = asker->client;
	const uint32_t inode = request->file.inode;
	const uint32_t mode = request->mode;
	const struct arckfs_inode_record *record = &core->tables->inodes[inode];
	const uint64_t generation = record->generation;
	struct lease *held = arckfs_lease_of(core, client, inode);
	/* They must not take what the new writer allocates, which it will not report. */
	const bool cuts_first = mode == ARCKFS_WRITE && arckfs_has_cuts_due(core, inode);
	struct lease *joined = NULL;
	int error;

	/* Another thread of the client has yet to read what it had settled. */
	if (held && held->settled && mode != ARCKFS_READ &&
	    arckfs_shielded(core, client, false, asker))
		return ARCKFS_WAIT;
	if (!held || held->mode < mode || held->joint) {
		/* Readers keep their leases until there can be a checkpoint. */
		if (mode == ARCKFS_WRITE && !arckfs_verifier_present(core->platform))
			return ARCKFS_WAIT;
		/* Making room may free the file itself, so its handle is then checked again. */
		if (mode == ARCKFS_WRITE &&
		    arckfs_free_pages(core->tables) < record->metadata_pages &&
		    (arckfs_make_room(core, asker) || !arckfs_inode(core->tables, inode) ||
		     record->generation != generation))
			return ARCKFS_WAIT;
		if (make_place(core, asker, mode))
			return ARCKFS_WAIT;
	}
	/* The client keeps what it has cached under its lease, so a new mode needs a new lease. */
	held = arckfs_lease_of(core, client, inode);
	if (!is_live(held) || mode_after != record->mode || held->joint || cuts_first ||
	    (request->settled && held->leader))
		held = NULL;
	if (arckfs_clear_file(core, inode, held, mode != ARCKFS_READ, asker) ||
	    (cuts_first && arckfs_carry_out_cuts(core, inode)))
		return ARCKFS_WAIT;
	/* Settling others can have recalled the client's own lease on the file. */
	held = arckfs_lease_of(core, client, inode);
	if (held && !is_live(held))
		return ARCKFS_WAIT;
	/* The file may no longer be mapped. */
	if (held && request->settled && !arckfs_is_mapped(core, inode))
		held->terms = 0;
	if (request->join) {
		joined = live_writer(client, request->join);
		if (!joined)
			return -EAGAIN;
	}
	error = grant(core, client, inode, mode, blind, joined, mode_after);
	if (!error)
		arckfs_lease_of(core, client, inode)->settled = request->settled;
	return error;
}

int arckfs_serve_lease(struct arckfs_core *core, const struct asker *asker,
		       const struct arckfs_lease_request *request, struct arckfs_lease_reply *reply)
{
	struct client *client = asker->client;
	struct arckfs_handle file = request->file;
	const uint32_t mode = request->mode;
	const struct arckfs_inode_record *record;
	uint32_t mode_after;
	uint32_t access;
	bool blind;
	int error;

	if (mode < ARCKFS_READ || mode > ARCKFS_WRITE || (mode == ARCKFS_READ && request->join) ||
	    (mode == ARCKFS_CLAIM && !request->join) ||
	    ((request->parent || request->settled) && mode != ARCKFS_READ))
		return -EINVAL;
	error = request->parent ? check_name(core, asker, request)
				: arckfs_resolve(core, asker, &file);
	if (error)
		return error;
	record = &core->tables->inodes[file.inode];
	access = arckfs_allowed_to(client, record) | (request->parent ? 0 : file.access);
	blind = !arckfs_may_see(core, client, record, access);
	mode_after = record->mode;
	if (mode == ARCKFS_WRITE) {
		error = check_write(core, client, record, access);
		if (error)
			return error;
		mode_after = arckfs_mode_after_write(&client->identity.credentials, record->mode,
						     record->gid);
	}
	if ((request->join && !live_writer(client, request->join)) ||
	    (mode == ARCKFS_CLAIM && !may_claim(core, client, file.inode)))
		return -EAGAIN;
	error = arckfs_recall_copies(core, asker, file.inode, mode == ARCKFS_WRITE);
	if (error)
		return error;

	if (!request->join && !request->settled && !blind && mode_after == record->mode &&
	    open_to(core, client, file.inode))
		error = take_seat(core, asker, file.inode, mode);
	else
		error = take_turn(core, asker, request, mode_after, blind);
	if (!error)
		describe(core, arckfs_lease_of(core, client, file.inode), access, reply);
	return error;
}

int arckfs_serve_join(struct arckfs_core *core, const struct asker *asker, const uint64_t tokens[2])
{
	struct lease *one = live_writer(asker->client, tokens[0]);
	struct lease *other = arckfs_lease_by_token(asker->client, tokens[1]);

	if (one && other && other->joint && arckfs_recall(core, other, asker))
		return ARCKFS_WAIT;
	one = live_writer(asker->client, tokens[0]);
	other = live_writer(asker->client, tokens[1]);
	if (!one || !other)
		return -EAGAIN;
	arckfs_join_sets(core, one, other);
	return 0;
}

int arckfs_serve_commit(struct arckfs_core *core, const struct asker *asker, uint64_t token)
{
	struct lease *lease = arckfs_lease_by_token(asker->client, token);

	if (lease && lease->leader && arckfs_recall(core, lease, asker))
		return ARCKFS_WAIT;
	arckfs_reap_orphans(core);
	return 0;
}
