/*
 * Tells a client how the pool is being used. A survey changes nothing and waits for nobody, so it
 * is answered while a holder is stuck. It comes after the waiting requests, in the same pass.
 */
#include "controller/core/status/status.h"

/* Ten times as long as one who waits for a lock sleeps before it asks again. */
#define STILL_ASKING_NS 100000000

/* A subject is a client, a lock, a region or a rollback. A survey resumes within one. */
enum {
	FACTS_PER_SUBJECT = ARCKFS_LISTED_LEASES
};

struct survey {
	const struct status *status;
	const struct pass *pass;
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
	return which && which <= ARCKFS_MAX_CLIENTS ? pool->clients[which - 1] : NULL;
}

void arckfs_note_delay(const struct request *request)
{
	struct client *client = request->client;
	struct delay delay = {request->pass->number, request->origin->arrived_ns, ARCKFS_FOR_TURN,
			      request->contended, request->holder};

	if (client->delay.pass == delay.pass)
		return;
	/* The kind is that of the root cause, which may be what a more senior request waits for. */
	if (!request->holder && !arckfs_verifier_present(client->pool->platform))
		delay.kind = ARCKFS_FOR_VERIFIER;
	else if (request->contended)
		delay.kind = ARCKFS_FOR_LEASE;
	else if (request->pass->space_wanted)
		delay.kind = ARCKFS_FOR_SPACE;
	client->delay = delay;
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

/* One of the clients that have the share; null while it is on its way to another. */
static const struct client *holder_of_share(const struct pool *pool, uint32_t share)
{
	struct arckfs_opened open;

	for_each_client(client, pool) {
		if (!arckfs_share_given(pool->platform, client->number, share))
			continue;
		arckfs_may_block(pool->platform);
		for (uint32_t i = 0; arckfs_read_open(client, i, &open); i++)
			if (open.share == share)
				return client;
	}
	return NULL;
}

static void tell_of_lock(struct survey *survey, const struct arckfs_lock_record *lock)
{
	const struct pool *pool = survey->asker->pool;
	const uint32_t share = lock->share % ARCKFS_MAX_SHARES;
	const uint32_t uid = pool->sharing->shares[share].uid;
	const struct client *holder;
	struct arckfs_fact *fact;

	fact = share && may_know_of(survey->asker, uid) ? add_fact(survey, NULL) : NULL;
	if (!fact)
		return;
	holder = holder_of_share(pool, share);
	fact->who = holder ? shown_to(survey->asker, process_of(holder))
			   : (struct arckfs_process){0, 0, uid};
	fact->inode = lock->inode;
	fact->lock.first = lock->first;
	fact->lock.last = lock->last;
	fact->lock.type = lock->type;
	fact->lock.whole_file = lock->whole_file;
}

/* A user is told of a wait if either side of it is that user's. */
static void tell_of_wait(struct survey *survey, const struct client *client,
			 const struct client *holder, struct delay delay)
{
	struct arckfs_fact *fact = is_shown(survey, client) || is_shown(survey, holder)
					   ? add_fact(survey, client)
					   : NULL;

	if (!fact)
		return;
	fact->inode = delay.inode;
	fact->wait.ns = arckfs_now_ns() - delay.since_ns;
	fact->wait.kind = delay.kind;
	fact->wait.has_holder = holder != NULL;
	if (holder)
		fact->wait.holder = shown_to(survey->asker, process_of(holder));
}

/* Who the client waits for. One that waits behind another request has met no holder itself. */
static const struct client *holder_for(const struct leases *leases, const struct client *client)
{
	const struct lease *lease = arckfs_first_lease(leases, client->delay.inode);

	if (client->delay.holder || client->delay.kind != ARCKFS_FOR_LEASE)
		return client_at(leases->pool, client->delay.holder);
	while (lease && lease->client == client)
		lease = arckfs_next_lease(lease);
	return lease ? lease->client : NULL;
}

static void tell_of_waits(struct survey *survey, const struct client *client)
{
	const struct refusal *refusal = &client->refusal;

	if (client->delay.pass == survey->pass->number)
		tell_of_wait(survey, client, holder_for(survey->status->leases, client),
			     client->delay);
	else if (refusal->inode && refusal->last_ns != refusal->first_ns &&
		 arckfs_now_ns() - refusal->last_ns < STILL_ASKING_NS)
		tell_of_wait(
			survey, client, holder_of_share(client->pool, refusal->share),
			(struct delay){0, refusal->first_ns, ARCKFS_FOR_LOCK, refusal->inode, 0});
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
			tell_of_waits(survey, client);
		return subject < pool->clients_used;
	case ARCKFS_ABOUT_LOCKS:
		if (subject >= arckfs_locks_used(survey->status->locks))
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

int arckfs_serve_survey(const struct status *status, struct request *request)
{
	const struct arckfs_survey_request *asked = &request->message->survey;
	struct survey survey = {
		status, request->pass, request->client, &request->reply->survey, asked->from, 0};

	if (asked->topic > ARCKFS_ABOUT_ROLLBACKS)
		return -EINVAL;
	if (asked->topic == ARCKFS_ABOUT_LOCKS)
		arckfs_end_delegations(status->locks, NULL, 0);
	for (uint32_t subject = asked->from / FACTS_PER_SUBJECT; !survey.reply->next; subject++) {
		arckfs_may_block(request->client->pool->platform);
		survey.at = subject * FACTS_PER_SUBJECT;
		if (!tell_of(&survey, asked->topic, subject))
			break;
	}
	return 0;
}

uint32_t arckfs_pid_in_the_way(const struct request *request)
{
	const struct client *asker = request->client;
	const struct client *holder = client_at(asker->pool, request->pass->holder);

	return holder ? arckfs_pid_in(shown_to(asker, process_of(holder)),
				      asker->identity.pid_space)
		      : 0;
}

void arckfs_count_use(const struct client *asker, struct arckfs_status_reply *reply)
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
	for_each_client(client, asker->pool)
		reply->clients += client->control && client != asker;
}
