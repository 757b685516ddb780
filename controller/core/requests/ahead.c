/*
 * Leases the files that one directory page names, so that a client that goes through a directory
 * makes one request for many files.
 *
 * Each is a lease that the client could have asked for by name. A file is left out if granting it
 * would mean waiting, or taking anything from another client.
 */
#include "controller/core/requests/requests.h"

static bool is_free_to_read(struct clients *clients, const struct client *client, uint32_t inode)
{
	const struct lease *any = arckfs_first_lease(clients->leases, inode);

	return !any || (!any->set && !arckfs_lease_of(clients->leases, client, inode));
}

/* A file that has another reader may soon be wanted without this directory. */
static bool is_free_to_claim(struct clients *clients, const struct client *client, uint32_t inode)
{
	const struct arckfs_inode_record *record = &clients->pool->tables->inodes[inode];
	const struct lease *any = arckfs_first_lease(clients->leases, inode);

	return !arckfs_is_directory(record->mode) &&
	       (!any ||
		(any->client == client && !any->set && !any->settled && !arckfs_next_lease(any)));
}

/* A set's permits end all at once, and others' write leases need records too. */
#define MOST_MEMBERS ARCKFS_MAX_STAMPS

static bool may_have_permit(const struct clients *clients, const struct request *request,
			    const struct set *set, const struct arckfs_inode_record *file)
{
	return arckfs_acts_as(&request->client->identity.credentials, file->uid) && file->links &&
	       set->members < MOST_MEMBERS &&
	       clients->leases->records_taken + request->reply->ahead.count <
		       clients->pool->tables->lease_count / 2;
}

static bool is_undisturbed(struct clients *clients, uint32_t inode)
{
	struct pin_walk pin = {.inode = inode, .kinds = PINS_COPIES | PINS_MAPPINGS};

	return !arckfs_first_in(&clients->pool->queues, arckfs_turn_at(inode)) &&
	       !arckfs_next_pin(clients->pins, &pin);
}

/* Makes sure of an unused slot, if need be by ending a read lease on a regular file. */
static bool find_slot(struct clients *clients, struct client *client)
{
	struct holdings *held = client->holdings;

	if (held->unused ||
	    (held->slots_used < ARCKFS_SLOTS_FOR_AHEAD && arckfs_may_have_more_slots(client)))
		return true;
	for (uint32_t tries = 0; tries < ARCKFS_MOST_AHEAD && !held->unused; tries++) {
		struct lease *old;

		held->slot_hand = held->slot_hand % (held->slots_used - 1) + 1;
		old = arckfs_lease_at(client, held->slot_hand);
		if (old && !old->set && old->regular && old->asked_by != held->priority.call)
			arckfs_drop_lease(clients->leases, old);
	}
	return held->unused;
}

static void describe_briefly(const struct lease *lease, uint32_t access,
			     struct arckfs_short_lease *reply)
{
	const struct arckfs_inode_record *record =
		&lease->client->pool->tables->inodes[lease->inode];

	*reply = (struct arckfs_short_lease){
		.token = arckfs_lease_word(lease->serial, lease->slot, 0),
		.generation = record->generation,
		.proof = arckfs_make_handle(lease->client, lease->inode, access).proof,
		.ctime_ns = record->ctime_ns,
		.inode = lease->inode,
		.links = record->links,
		.uid = record->uid,
		.gid = record->gid,
		.data_pages = record->data_pages,
		.mode = record->mode,
		.access = access,
		.unflushed = record->unflushed,
	};
}

/* Null if the file is left out. */
static struct lease *lease_one(struct clients *clients, struct request *request,
			       const struct lease *parent, struct lease *joined, uint32_t inode)
{
	struct arckfs_ahead_reply *reply = &request->reply->ahead;
	struct client *client = request->client;
	const struct arckfs_inode_record *record = arckfs_inode(clients->pool->tables, inode);
	struct lease_order order = {
		.inode = inode, .mode = joined ? ARCKFS_CLAIM : ARCKFS_READ, .joined = joined};
	struct lease *lease;
	uint32_t access;

	if (!record || !(joined ? is_free_to_claim : is_free_to_read)(clients, client, inode) ||
	    !is_undisturbed(clients, inode))
		return NULL;
	if (request->message->ahead.kind == ARCKFS_AHEAD_PERMITS &&
	    !may_have_permit(clients, request, joined->set, record))
		return NULL;
	access = arckfs_allowed_to(client, record);
	/* The reply has one handle for the way up from every directory. */
	if (arckfs_is_directory(record->mode) &&
	    (record->parent != parent->inode || !(access & ARCKFS_MAY_EXECUTE)))
		return NULL;
	order.access = arckfs_may_see(client, record, access) ? ARCKFS_CONTENTS : ARCKFS_INODE_ONLY;
	order.mode_after = record->mode;
	if ((!arckfs_lease_of(clients->leases, client, inode) && !find_slot(clients, client)) ||
	    arckfs_issue(clients->leases, request, &order))
		return NULL;
	lease = arckfs_lease_of(clients->leases, client, inode);
	describe_briefly(lease, access, &reply->leases[reply->count++]);
	return lease;
}

int arckfs_serve_ahead(struct clients *clients, struct request *request)
{
	const struct arckfs_ahead_request *asked = &request->message->ahead;
	struct arckfs_ahead_reply *reply = &request->reply->ahead;
	const struct arckfs_tables *tables = clients->pool->tables;
	struct lease *parent = arckfs_lease_by_token(request->client, asked->parent);
	struct lease *joined = NULL;
	struct lease *granted[ARCKFS_MOST_AHEAD];
	const struct arckfs_name_line *lines;
	uint32_t inodes[ARCKFS_PAGE_LINES];

	TRY(arckfs_check_search(parent, asked->line));
	if (asked->kind > ARCKFS_AHEAD_PERMITS)
		return -EINVAL;
	if (asked->kind >= ARCKFS_AHEAD_CLAIMS) {
		joined = arckfs_live_writer(request->client, asked->join);
		if (!joined)
			return -EAGAIN;
	}
	lines = arckfs_verified_names(parent, asked->page);
	if (!lines)
		return 0;
	for (uint32_t i = 0; i < ARCKFS_PAGE_LINES; i++) {
		const uint64_t word = LOAD_ONCE(lines[(asked->line + i) % ARCKFS_PAGE_LINES].word);

		inodes[i] = asked->kind != ARCKFS_AHEAD_DIRECTORIES ||
					    arckfs_is_directory(arckfs_word_type(word))
				    ? arckfs_word_inode(word)
				    : 0;
		if (!arckfs_is_usable(tables, inodes[i]))
			continue;
		__builtin_prefetch(&tables->owners[inodes[i]]);
		__builtin_prefetch(&tables->inodes[inodes[i]]);
	}
	for (uint32_t i = 0; i < ARCKFS_PAGE_LINES && reply->count < ARCKFS_MOST_AHEAD; i++) {
		struct lease *lease = lease_one(clients, request, parent, joined, inodes[i]);

		if (lease && !i)
			arckfs_note_use(request, lease);
		if (lease)
			granted[reply->count - 1] = lease;
	}
	if (asked->kind == ARCKFS_AHEAD_PERMITS)
		arckfs_make_permits(clients->leases, granted, reply->count);
	reply->parent = arckfs_make_handle(request->client, parent->inode, 0);
	return 0;
}
