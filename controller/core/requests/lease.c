/* Decides requests for leases: one writer or many readers, and only ever of verified state. */
#include "controller/core/requests/requests.h"

/* A client may have this many, however many its user has. */
#define ASSURED_LEASES 4096

struct lease *arckfs_live_writer(const struct client *client, uint64_t token)
{
	struct lease *lease = arckfs_lease_by_token(client, token);

	if (!arckfs_is_live(lease) || lease->mode != ARCKFS_WRITE)
		return NULL;
	return lease->holder == ARCKFS_ONE_CLIENT ? lease : NULL;
}

const struct arckfs_name_line *arckfs_verified_names(const struct lease *directory, uint32_t page)
{
	const struct arckfs_tables *tables = directory->client->pool->tables;

	if (!arckfs_owns(tables, directory->inode, ARCKFS_DIRECTORY, page))
		return NULL;
	return (void *)arckfs_page(tables, arckfs_verified_page(tables, page));
}

int arckfs_check_search(const struct lease *directory, uint32_t line)
{
	const struct client *client;

	if (!arckfs_is_live(directory))
		return -EAGAIN;
	if (line >= ARCKFS_PAGE_LINES)
		return -EINVAL;
	client = directory->client;
	return directory->access == ARCKFS_CONTENTS &&
			       arckfs_allowed_to(client,
						 &client->pool->tables->inodes[directory->inode]) &
				       ARCKFS_MAY_EXECUTE
		       ? 0
		       : -EACCES;
}

/*
 * For a request by name: checks the record that the client points to, in the directory's verified
 * state. If the name is newer than that, the directory is settled, and the client asks again.
 */
static ARCKFS_RESULT check_name(struct clients *clients, struct request *request)
{
	const struct arckfs_lease_request *asked = &request->message->lease;
	struct lease *parent = arckfs_lease_by_token(request->client, asked->parent);
	const struct arckfs_name_line *lines;

	TRY(arckfs_check_search(parent, asked->line));
	lines = arckfs_verified_names(parent, asked->page);
	if (lines && arckfs_word_inode(LOAD_ONCE(lines[asked->line].word)) == asked->file.inode &&
	    arckfs_inode(clients->pool->tables, asked->file.inode))
		return arckfs_settle_permit(clients, request, asked->file.inode);
	if (parent->mode != ARCKFS_WRITE)
		return -EIO;
	TRY(arckfs_recall(clients, parent, request));
	return -EAGAIN;
}

/* A writer must also be allowed to see the file: an MMU cannot let it write what it cannot read. */
static ARCKFS_RESULT check_write(const struct client *client,
				 const struct arckfs_inode_record *record, uint32_t access)
{
	bool allowed = arckfs_is_regular(record->mode) && access & ARCKFS_MAY_WRITE;

	if (arckfs_is_directory(record->mode)) {
		if (!record->links)
			return -ENOENT;
		allowed = arckfs_may_change_names(arckfs_allowed_to(client, record));
	}
	return allowed && arckfs_may_see(client, record, access) ? 0 : -EACCES;
}

/*
 * Only the writer of a directory's parent may claim it. Any other file's record does not say where
 * it is named, so anyone may claim that.
 */
static bool may_claim(const struct clients *clients, const struct client *client, uint32_t inode)
{
	const struct arckfs_inode_record *record = &clients->pool->tables->inodes[inode];
	const struct lease *parent = arckfs_lease_of(clients->leases, client, record->parent);

	return !arckfs_is_directory(record->mode) ||
	       (inode != clients->pool->tables->root && parent && parent->mode == ARCKFS_WRITE);
}

bool arckfs_may_have_more_slots(const struct client *client)
{
	const uint32_t own = client->holdings->slots_used;
	uint32_t users = 0;

	if (own < ASSURED_LEASES || !arckfs_uid_of(client))
		return own < ARCKFS_MAX_LEASES;
	for_each_client(other, client->pool)
		if (arckfs_uid_of(other) == arckfs_uid_of(client))
			users += other->holdings->slots_used;
	return own < ARCKFS_MAX_LEASES && users < client->pool->policy.most_leases;
}

/* Null stands for a slot or a record that has been set aside; another is then tried. */
static ARCKFS_RESULT end_old_lease(struct clients *clients, struct request *request,
				   struct lease *lease)
{
	return lease ? arckfs_recall(clients, lease, request)
		     : arckfs_yield(&clients->pool->queues);
}

/* Makes sure of an unused slot and, for a writer, an unused lease record, by ending old leases. */
static ARCKFS_RESULT free_slot(struct clients *clients, struct request *request, uint32_t mode)
{
	struct holdings *held = request->client->holdings;
	struct leases *leases = clients->leases;

	if (!held->unused && !arckfs_may_have_more_slots(request->client)) {
		held->slot_hand = held->slot_hand % (held->slots_used - 1) + 1;
		TRY(end_old_lease(clients, request,
				  arckfs_lease_at(request->client, held->slot_hand)));
	}
	if (mode != ARCKFS_WRITE || leases->records_taken < clients->pool->tables->lease_count)
		return 0;
	leases->record_hand = (leases->record_hand + 1) % clients->pool->tables->lease_count;
	return end_old_lease(clients, request, leases->writers[leases->record_hand]);
}

/* Seats the asker at its trust group's lease on the file, unless finding a slot ends that. */
static ARCKFS_RESULT take_seat(struct clients *clients, struct request *request,
			       const struct lease_order *order)
{
	const struct lease *at;

	if (!arckfs_lease_of(clients->leases, request->client, order->inode))
		TRY(free_slot(clients, request, ARCKFS_READ));
	at = arckfs_group_lease(clients->leases, request->client, order->inode);
	if (!at)
		return arckfs_yield(&clients->pool->queues);
	return arckfs_seat(clients->leases, request->client, at, order->mode);
}

/* Makes sure that the file can be checkpointed. Its readers keep their leases until it can. */
static ARCKFS_RESULT ready_checkpoint(struct clients *clients, struct request *request,
				      uint32_t inode)
{
	const struct arckfs_tables *tables = clients->pool->tables;
	const struct arckfs_inode_record *record = &tables->inodes[inode];
	const uint64_t generation = record->generation;

	TRY(arckfs_need_verifier(clients->pool));
	/* A checkpoint would take what is being freed for a more senior request. */
	TRY(arckfs_await_space_turn(request));
	if (arckfs_free_pages(tables) >= (arckfs_is_large(record) ? 1 : record->metadata_pages))
		return 0;
	TRY(arckfs_make_room(clients, request));
	/* Making room may have freed the file itself, so that its handle must be checked again. */
	if (!arckfs_inode(tables, inode) || record->generation != generation)
		return arckfs_yield(&clients->pool->queues);
	return 0;
}

/*
 * Grants a lease of the asker's own, in three steps: make sure of a checkpoint's room and a slot,
 * end the leases that are in the way, and issue. The first can end the asker's lease on the file,
 * so that is looked up afresh.
 */
static ARCKFS_RESULT take_turn(struct clients *clients, struct request *request,
			       struct lease_order *order)
{
	struct client *client = request->client;
	const uint32_t inode = order->inode;
	const uint64_t join = request->message->lease.join;
	const struct lease *held = arckfs_lease_of(clients->leases, client, inode);
	/*
	 * The last mapping has ended, and what was cut from the file is yet to be freed. That comes
	 * first, or it would also free pages that the new writer has allocated there.
	 */
	const bool cuts_first =
		order->mode == ARCKFS_WRITE && arckfs_has_cuts_due(clients->pins, inode);

	/* An older call of this client needs the file settled, and finishes first. */
	if (held && held->settled && order->mode != ARCKFS_READ)
		TRY(arckfs_await_priority(client, held, request));
	if (!held || held->mode < order->mode || held->holder == ARCKFS_TRUST_GROUP) {
		if (order->mode == ARCKFS_WRITE)
			TRY(ready_checkpoint(clients, request, inode));
		TRY(free_slot(clients, request, order->mode));
	}
	/*
	 * The asker's own lease is strengthened if it can be. But the client keeps what it has
	 * cached under a lease, so a change to the file's mode or pages needs a new one.
	 */
	held = arckfs_lease_of(clients->leases, client, inode);
	if (!arckfs_is_live(held) || held->holder == ARCKFS_TRUST_GROUP || cuts_first ||
	    order->mode_after != clients->pool->tables->inodes[inode].mode ||
	    (order->settled && held->set))
		held = NULL;
	TRY(arckfs_clear_file(clients, inode, held, order->mode != ARCKFS_READ, request));
	if (cuts_first) {
		arckfs_carry_out_cuts(clients->pins, inode);
		TRY(arckfs_await_turn(&clients->pool->queues, arckfs_turn_at(inode)));
	}
	order->joined = join ? arckfs_live_writer(client, join) : NULL;
	return join && !order->joined ? -EAGAIN : arckfs_issue(clients->leases, request, order);
}

/*
 * Refuses a call that will fail anyway, if a writer would be recalled for it. Otherwise the asker
 * gets its lease, and can refuse the next such call by itself.
 */
static ARCKFS_RESULT check_needs(const struct clients *clients, const struct request *request,
				 const struct arckfs_inode_record *record, uint32_t access)
{
	const struct arckfs_lease_request *asked = &request->message->lease;
	const struct lease *lease = arckfs_first_lease(clients->leases, asked->file.inode);
	uint32_t needed;

	if (!lease || !lease->set || lease->client == request->client)
		return 0;
	if (arckfs_is_directory(record->mode))
		needed = (asked->needs & ARCKFS_TO_SEARCH) |
			 (asked->needs & ARCKFS_TO_LIST ? ARCKFS_MAY_READ : 0);
	else if (arckfs_is_regular(record->mode) && !(asked->needs & ARCKFS_IF_DIRECTORY))
		needed = asked->needs & (ARCKFS_TO_READ_FILE | ARCKFS_TO_WRITE_FILE);
	else
		return 0;
	if (needed & ~access)
		return -EACCES;
	return asked->needs & ARCKFS_TO_OWN &&
			       !arckfs_acts_as(&request->client->identity.credentials, record->uid)
		       ? -EPERM
		       : 0;
}

/* Fills in the reply for a lease that has been granted to a client with that access to its file. */
static void describe(const struct lease *lease, uint32_t access, struct arckfs_lease_reply *reply)
{
	const struct pool *pool = lease->client->pool;
	const struct arckfs_inode_record *record = &pool->tables->inodes[lease->inode];
	const bool may_go_up = !pool->policy.enforcing ||
			       arckfs_allowed_to(lease->client, record) & ARCKFS_MAY_EXECUTE;

	reply->token = arckfs_lease_word(lease->serial, lease->slot, 0);
	reply->record = *record;
	reply->file = arckfs_make_handle(lease->client, lease->inode, access);
	if (arckfs_is_directory(reply->record.mode) && reply->record.links &&
	    arckfs_inode(pool->tables, reply->record.parent))
		reply->parent = arckfs_make_handle(lease->client, reply->record.parent,
						   may_go_up ? 0 : ARCKFS_ONLY_NAME);
}

int arckfs_serve_lease(struct clients *clients, struct request *request)
{
	const struct arckfs_lease_request *asked = &request->message->lease;
	const struct client *client = request->client;
	struct arckfs_handle file = asked->file;
	const uint32_t mode = asked->mode;
	struct lease_order order = {.inode = file.inode, .mode = mode, .settled = asked->settled};
	const struct arckfs_inode_record *record;
	struct lease *lease;
	uint32_t access;

	if (mode < ARCKFS_READ || mode > ARCKFS_WRITE || (mode == ARCKFS_READ && asked->join) ||
	    (mode == ARCKFS_CLAIM && !asked->join) ||
	    ((asked->parent || asked->settled) && mode != ARCKFS_READ))
		return -EINVAL;
	TRY(asked->parent ? check_name(clients, request) : arckfs_resolve(clients, request, &file));
	record = &clients->pool->tables->inodes[file.inode];
	access = arckfs_allowed_to(client, record) | (asked->parent ? 0 : file.access);
	TRY(check_needs(clients, request, record, access));
	order.access = arckfs_may_see(client, record, access) ? ARCKFS_CONTENTS : ARCKFS_INODE_ONLY;
	order.mode_after = record->mode;
	if (mode == ARCKFS_WRITE) {
		TRY(check_write(client, record, access));
		order.mode_after = arckfs_mode_after_write(&client->identity.credentials,
							   record->mode, record->gid);
	}
	if ((asked->join && !arckfs_live_writer(client, asked->join)) ||
	    (mode == ARCKFS_CLAIM && !may_claim(clients, client, file.inode)))
		return -EAGAIN;
	TRY(arckfs_recall_copies(clients->pins, request, file.inode, mode == ARCKFS_WRITE));

	/* A seat needs no settling, but serves only a plain request that changes no mode. */
	if (!asked->join && !asked->settled && order.access == ARCKFS_CONTENTS &&
	    order.mode_after == record->mode &&
	    arckfs_group_lease(clients->leases, client, file.inode))
		TRY(take_seat(clients, request, &order));
	else
		TRY(take_turn(clients, request, &order));
	lease = arckfs_lease_of(clients->leases, client, file.inode);
	arckfs_note_use(request, lease);
	describe(lease, access, &request->reply->lease);
	return 0;
}

int arckfs_serve_join(struct clients *clients, struct request *request)
{
	const uint64_t *tokens = request->message->tokens;
	struct lease *one = arckfs_live_writer(request->client, tokens[0]);
	struct lease *other = arckfs_lease_by_token(request->client, tokens[1]);

	/* A trust group's lease cannot be joined. It ends, so that the client asks for its own. */
	if (one && other && other->holder == ARCKFS_TRUST_GROUP)
		TRY(arckfs_recall(clients, other, request));
	one = arckfs_live_writer(request->client, tokens[0]);
	other = arckfs_live_writer(request->client, tokens[1]);
	if (!one || !other)
		return -EAGAIN;
	arckfs_note_use(request, one);
	arckfs_note_use(request, other);
	return arckfs_join_sets(clients->leases, one->set, other->set);
}

/* Whoever has had a rollback finds what was salvaged in lost+found. Else, freeing can follow. */
static ARCKFS_RESULT tidy_up(struct clients *clients, struct request *request)
{
	if (clients->pool->tables->state->pending_salvage)
		return arckfs_free_unneeded(clients, request);
	arckfs_start_sweeper(clients);
	return 0;
}

int arckfs_serve_commit(struct clients *clients, struct request *request)
{
	struct lease *lease = arckfs_lease_by_token(request->client, request->message->tokens[0]);

	if (arckfs_changing_set(lease))
		TRY(arckfs_recall(clients, lease, request));
	return tidy_up(clients, request);
}

int arckfs_serve_surrender(struct clients *clients, struct request *request)
{
	if (!request->standing->surrendered)
		TRY(arckfs_surrender(clients, request, request->message->forget));
	request->standing->surrendered = true;
	return tidy_up(clients, request);
}
