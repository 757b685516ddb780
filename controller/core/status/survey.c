/*
 * Tells a client how the pool is being used. A survey changes nothing and waits for nobody, so it
 * is answered while a holder is stuck.
 */
#include "controller/core/status/status.h"

/* A subject is a client, a lock, a region or a rollback. A survey resumes within one. */
enum {
	FACTS_PER_SUBJECT = ARCKFS_LISTED_LEASES
};

struct survey {
	const struct clients *clients;
	const struct client *asker;
	struct arckfs_survey_reply *reply;
	uint32_t from;
	uint32_t at; /* the position of the next fact, like `from` */
};

static bool may_know_of(const struct client *asker, uint32_t uid)
{
	return !asker->pool->policy.enforcing || arckfs_acts_as(&asker->identity.credentials, uid);
}

static struct arckfs_process shown_to(const struct client *asker, struct arckfs_process process)
{
	return may_know_of(asker, process.uid) ? process
					       : (struct arckfs_process){0, 0, ARCKFS_WITHHELD};
}

static struct arckfs_process process_of(const struct client *client)
{
	return (struct arckfs_process){client->identity.pid, client->identity.pid_space,
				       arckfs_shown_uid(&client->identity.credentials)};
}

/* Takes 1 + a client's number, or zero for none. */
static const struct client *client_at(const struct pool *pool, uint32_t which)
{
	return which && which <= pool->clients_used ? pool->clients[which - 1] : NULL;
}

/* Of another user's rollback, the file is told only to one who owns it or may read it. */
static bool rollback_for(const struct client *asker, uint32_t age, struct arckfs_fact *fact)
{
	const struct arckfs_inode_record *file;

	if (!arckfs_survey_rollback(asker->pool->tables, age, fact))
		return false;
	file = arckfs_inode(asker->pool->tables, fact->rollback.adopted);
	if (!may_know_of(asker, fact->who.uid) &&
	    !(file && arckfs_may_see(asker, file, arckfs_allowed_to(asker, file))))
		fact->inode = fact->rollback.adopted = 0;
	fact->who = shown_to(asker, fact->who);
	return true;
}

/* ---- Facts of the clients ---- */

/*
 * Returns the next fact to fill in; null if it comes before `from`, or the reply is full. The reply
 * is zeroed, and facts are filled in where they lie, so that no padding is disclosed.
 */
static struct arckfs_fact *add_fact(struct survey *survey, const struct client *about)
{
	struct arckfs_survey_reply *reply = survey->reply;
	struct arckfs_fact *fact;

	if (survey->at++ < survey->from || reply->next)
		return NULL;
	if (reply->count == ARCKFS_MAX_FACTS) {
		reply->next = survey->at - 1;
		return NULL;
	}
	fact = &reply->facts[reply->count++];
	if (about)
		fact->who = shown_to(survey->asker, process_of(about));
	return fact;
}

static bool is_shown(const struct survey *survey, const struct client *client)
{
	return client && client != survey->asker &&
	       may_know_of(survey->asker, arckfs_uid_of(client));
}

static void tell_of_client(struct survey *survey, const struct client *client)
{
	struct arckfs_fact *fact = client->control ? add_fact(survey, client) : NULL;

	if (fact)
		fact->client.is_protected = !!LOAD_ONCE(client->control->is_protected);
	for (uint32_t slot = 0; fact && slot < client->holdings->slots_used; slot++) {
		const struct lease *lease = arckfs_lease_at(client, slot);

		if (lease && lease->mode == ARCKFS_WRITE)
			fact->client.write_leases++;
		else if (lease)
			fact->client.read_leases++;
	}
}

static void tell_of_leases(struct survey *survey, const struct client *client)
{
	for (uint32_t slot = 0, told = 0;
	     told < FACTS_PER_SUBJECT && slot < client->holdings->slots_used; slot++) {
		const struct lease *lease = arckfs_lease_at(client, slot);
		struct arckfs_fact *fact;

		if (!lease || lease->mode != ARCKFS_WRITE)
			continue;
		told++;
		fact = add_fact(survey, client);
		if (!fact)
			continue;
		fact->inode = lease->inode;
		if (lease->set->state == SET_RECALLED)
			fact->lease.recalled_ns = (arckfs_now_ns() - lease->set->since_ns) | 1;
	}
}

static void tell_of_lock(struct survey *survey, const struct arckfs_lock_record *lock)
{
	struct pool *pool = survey->asker->pool;
	const uint32_t share = lock->share % ARCKFS_MAX_SHARES;
	const uint32_t uid = pool->sharing->shares[share].uid;
	const struct client *holder;
	struct arckfs_fact *fact;

	fact = share && may_know_of(survey->asker, uid) ? add_fact(survey, NULL) : NULL;
	if (!fact)
		return;
	holder = arckfs_holder_of_share(arckfs_share_at(pool, share));
	fact->who = holder ? shown_to(survey->asker, process_of(holder))
			   : (struct arckfs_process){0, 0, uid};
	fact->inode = lock->inode;
	fact->lock.first = lock->first;
	fact->lock.last = lock->last;
	fact->lock.type = lock->type;
	fact->lock.whole_file = lock->whole_file;
}

/* The kind is that of the root cause, which may be what a more senior request waits for. */
static enum arckfs_wait_kind kind_of_wait(const struct pool *pool,
					  const struct arckfs_standing *standing)
{
	if (standing->lock.inode)
		return ARCKFS_FOR_LOCK;
	if (!standing->holder && !arckfs_verifier_present(pool->platform))
		return ARCKFS_FOR_VERIFIER;
	if (standing->inode && !standing->job)
		return ARCKFS_FOR_LEASE;
	if (standing->wants_space)
		return ARCKFS_FOR_SPACE;
	return standing->wait == ARCKFS_WAIT_VERDICT ? ARCKFS_FOR_VERIFIER : ARCKFS_FOR_TURN;
}

/* Who the client waits for. One that waits behind another request has met no holder itself. */
static const struct client *holder_for(const struct clients *clients, const struct client *client,
				       const struct arckfs_standing *standing)
{
	const enum arckfs_wait_kind kind = kind_of_wait(clients->pool, standing);
	const struct lease *lease = arckfs_first_lease(clients->leases, standing->inode);

	if (kind == ARCKFS_FOR_LOCK) {
		const struct held_lock *lock =
			arckfs_find_conflict(clients->locks, &standing->lock);

		return lock ? arckfs_holder_of_share(lock->owner) : NULL;
	}
	if (standing->holder || kind != ARCKFS_FOR_LEASE)
		return client_at(clients->pool, standing->holder);
	while (lease && lease->client == client)
		lease = arckfs_next_lease(lease);
	return lease ? lease->client : NULL;
}

/* Tells of the client's oldest request. A user is told of a wait if either side is that user's. */
static void tell_of_wait(struct survey *survey, const struct client *client)
{
	const struct arckfs_pending *pending =
		CONTAINER(client->requests.first, arckfs_pending, standing.of_client);
	const struct client *holder;
	struct arckfs_fact *fact;

	if (!pending || !pending->standing.wait || client == survey->asker)
		return;
	holder = holder_for(survey->clients, client, &pending->standing);
	fact = is_shown(survey, client) || is_shown(survey, holder) ? add_fact(survey, client)
								    : NULL;
	if (!fact)
		return;
	fact->inode = pending->standing.inode;
	fact->wait.ns = arckfs_now_ns() - pending->origin.arrived_ns;
	fact->wait.kind = kind_of_wait(client->pool, &pending->standing);
	fact->wait.has_holder = holder != NULL;
	if (holder)
		fact->wait.holder = shown_to(survey->asker, process_of(holder));
}

/* Adds the facts of one subject. False past the last. */
static bool tell_of(struct survey *survey, uint32_t topic, uint32_t subject)
{
	const struct pool *pool = survey->asker->pool;
	const struct client *client = client_at(pool, 1 + subject);
	struct arckfs_fact *fact;

	switch (topic) {
	case ARCKFS_ABOUT_CLIENTS:
		if (is_shown(survey, client))
			tell_of_client(survey, client);
		return subject < pool->clients_used;
	case ARCKFS_ABOUT_LEASES:
		if (is_shown(survey, client))
			tell_of_leases(survey, client);
		return subject < pool->clients_used;
	case ARCKFS_ABOUT_WAITS:
		if (client && client->control)
			tell_of_wait(survey, client);
		return subject < pool->clients_used;
	case ARCKFS_ABOUT_LOCKS:
		if (subject >= survey->clients->locks->locks_end)
			return false;
		tell_of_lock(survey, &pool->sharing->locks[subject]);
		return true;
	case ARCKFS_ABOUT_REGIONS:
		fact = subject < pool->tables->geometry.region_count ? add_fact(survey, NULL)
								     : NULL;
		return fact && arckfs_survey_region(pool->tables, subject, fact);
	default:
		fact = subject < ARCKFS_RECENT_ROLLBACKS && subject < pool->tables->state->rollbacks
			       ? add_fact(survey, NULL)
			       : NULL;
		return fact && rollback_for(survey->asker, subject, fact);
	}
}

int arckfs_serve_survey(const struct clients *clients, struct request *request)
{
	const struct arckfs_survey_request *asked = &request->message->survey;
	struct survey survey = {clients, request->client, &request->reply->survey, asked->from, 0};

	if (asked->topic > ARCKFS_ABOUT_ROLLBACKS)
		return -EINVAL;
	TRY(arckfs_need_time(clients->pool));
	if (asked->topic == ARCKFS_ABOUT_LOCKS)
		arckfs_end_delegations(clients->locks, NULL, 0);
	for (uint32_t subject = asked->from / FACTS_PER_SUBJECT; !survey.reply->next; subject++) {
		arckfs_may_block(request->client->pool->platform);
		survey.at = subject * FACTS_PER_SUBJECT;
		if (!tell_of(&survey, asked->topic, subject))
			break;
	}
	return 0;
}

/* A process that holds some request up; zero if none does, or it is withheld. */
static uint32_t pid_in_the_way(const struct client *asker)
{
	/* Whoever waits for a holder also has a time at which to look again. */
	for_each_in(waiter, &asker->pool->queues.timed, arckfs_waiter, timed) {
		const struct client *holder =
			waiter->rank == CHORE_RANK
				? NULL
				: client_at(asker->pool,
					    CONTAINER(waiter, arckfs_standing, waiter)->holder);

		if (holder)
			return arckfs_pid_in(shown_to(asker, process_of(holder)),
					     asker->identity.pid_space);
	}
	return 0;
}

static void count_use(const struct client *asker, struct arckfs_status_reply *reply)
{
	const struct arckfs_tables *tables = asker->pool->tables;
	struct arckfs_fact last;

	reply->pages = tables->end - tables->usable;
	reply->free_pages = arckfs_free_pages(tables);
	reply->reserved_pages = arckfs_reserve(tables);
	reply->handoffs = tables->state->handoffs;
	reply->verifications = tables->state->verifications;
	reply->rollbacks = tables->state->rollbacks;
	if (rollback_for(asker, 0, &last)) {
		reply->last_rollback.rule = last.rollback.rule;
		reply->last_rollback.inode = last.inode;
		reply->last_rollback.pid = last.who.pid;
		reply->last_rollback.uid = last.who.uid;
	}
	reply->clients = asker->pool->living - 1;
	reply->waiting_for_pid = pid_in_the_way(asker);
}

/* It is for diagnosing a verifier that hangs too, so it waits for half a term at most. */
int arckfs_serve_status(struct clients *clients, struct request *request)
{
	TRY(arckfs_need_time(clients->pool));
	if (arckfs_may_wait(request, clients->pool->policy.term_ns / 2))
		TRY(arckfs_free_unneeded(clients, request));
	count_use(request->client, &request->reply->status);
	return 0;
}
