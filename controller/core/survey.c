/*
 * Tells a client how the pool is being used. A survey changes nothing and waits for nobody, so it
 * is answered while a holder is stuck. It comes after the waiting requests, in the same pass.
 */
#include "controller/core/internal.h"

/* Ten times as long as one who waits for a lock sleeps before it asks again. */
#define STILL_ASKING_NS 100000000

/* A subject is a client, a lock, a region or a rollback. A survey resumes within one. */
enum {
	FACTS_PER_SUBJECT = ARCKFS_LISTED_LEASES
};

struct survey {
	struct arckfs_core *core;
	const struct client *asker;
	struct arckfs_survey_reply *reply;
	uint32_t from;
	uint32_t at; /* the place of the next fact, like `from` */
};

static bool may_know_of(const struct arckfs_core *core, const struct client *asker, uint32_t uid)
{
	return !core->policy.enforcing || arckfs_acts_as(&asker->identity.credentials, uid);
}

static struct arckfs_process shown_to(const struct arckfs_core *core, const struct client *asker,
				      struct arckfs_process process)
{
	return may_know_of(core, asker, process.uid)
		       ? process
		       : (struct arckfs_process){0, 0, ARCKFS_WITHHELD};
}

static struct arckfs_process process_of(const struct client *client)
{
	return (struct arckfs_process){client->identity.pid, client->identity.pid_space,
				       arckfs_shown_uid(&client->identity.credentials)};
}

/* Takes 1 + its number, or zero. */
static const struct client *client_at(const struct arckfs_core *core, uint32_t place)
{
	return place && place <= ARCKFS_MAX_CLIENTS ? core->clients[place - 1] : NULL;
}

/* ---- What serving requests leaves behind ---- */

void arckfs_note_delay(struct arckfs_core *core, const struct asker *asker)
{
	struct delay delay = {core->pass, asker->origin->arrived_ns, ARCKFS_FOR_TURN,
			      core->contended, core->holder};

	if (asker->client->delay.pass == core->pass)
		return;
	if (!core->holder && !arckfs_verifier_present(core->platform))
		delay.kind = ARCKFS_FOR_VERIFIER;
	else if (core->contended)
		delay.kind = ARCKFS_FOR_LEASE;
	else if (core->space_wanted)
		delay.kind = ARCKFS_FOR_SPACE;
	asker->client->delay = delay;
}

void arckfs_note_refusal(struct client *client, const struct arckfs_lock_record *held)
{
	struct refusal *refusal = &client->refusal;
	const uint64_t now_ns = arckfs_now_ns();

	if (refusal->inode != held->inode || now_ns - refusal->last_ns > 10ULL * STILL_ASKING_NS)
		refusal->first_ns = now_ns;
	*refusal = (struct refusal){refusal->first_ns, now_ns, held->inode, held->share};
}

/* ---- Facts of the tables ---- */

bool arckfs_survey_region(const struct arckfs_tables *tables, uint32_t region,
			  struct arckfs_fact *fact)
{
	uint32_t start, end;

	if (region >= tables->geometry.region_count)
		return false;
	end = arckfs_min(tables->geometry.regions[region].end, tables->end);
	start = region ? arckfs_min(arckfs_region_start(&tables->geometry, region), end)
		       : tables->usable;
	fact->region.pages = end - start;
	fact->region.free_pages =
		end - start - arckfs_count_bits(tables->bitmaps[ARCKFS_MAP_USED], start, end);
	return true;
}

bool arckfs_survey_rollback(const struct arckfs_tables *tables, uint32_t age,
			    struct arckfs_fact *fact)
{
	const struct arckfs_rollback_record record = *arckfs_rollback_of_age(tables->state, age);
	const struct arckfs_inode_record *file = arckfs_inode(tables, record.adopted);

	if (age >= ARCKFS_RECENT_ROLLBACKS || age >= tables->state->rollbacks)
		return false;
	fact->who = (struct arckfs_process){record.pid, 0, record.uid};
	fact->inode = record.inode;
	fact->rollback.time_ns = record.time_ns;
	fact->rollback.rule = record.rule;
	fact->rollback.adopted = file && file->generation == record.generation ? record.adopted : 0;
	return true;
}

/* Of another user's rollback, the file is told only to one who owns it or may read it. */
static bool rollback_for(const struct arckfs_core *core, const struct client *asker, uint32_t age,
			 struct arckfs_fact *fact)
{
	const struct arckfs_inode_record *file;

	if (!arckfs_survey_rollback(core->tables, age, fact))
		return false;
	file = arckfs_inode(core->tables, fact->rollback.adopted);
	if (!may_know_of(core, asker, fact->who.uid) &&
	    !(file && arckfs_may_see(core, asker, file, arckfs_allowed_to(asker, file))))
		fact->inode = fact->rollback.adopted = 0;
	fact->who = shown_to(core, asker, fact->who);
	return true;
}

/* ---- Facts of the clients ---- */

/* The reply is zeroed, and facts are filled in where they lie, so that no padding is disclosed. */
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
		fact->who = shown_to(survey->core, survey->asker, process_of(about));
	return fact;
}

static bool is_shown(const struct survey *survey, const struct client *client)
{
	return client && client != survey->asker &&
	       may_know_of(survey->core, survey->asker, arckfs_uid_of(client));
}

static void tell_of_client(struct survey *survey, const struct client *client)
{
	struct arckfs_fact *fact = client->control ? add_fact(survey, client) : NULL;

	if (fact)
		fact->client.is_protected = !!LOAD_ONCE(client->control->is_protected);
	for (uint32_t slot = 0; fact && slot < client->slots_used; slot++) {
		const struct lease *lease = arckfs_lease_at(client, slot);

		if (lease && lease->mode == ARCKFS_WRITE)
			fact->client.write_leases++;
		else if (lease)
			fact->client.read_leases++;
	}
}

static void tell_of_leases(struct survey *survey, const struct client *client)
{
	for (uint32_t slot = 0, told = 0; told < FACTS_PER_SUBJECT && slot < client->slots_used;
	     slot++) {
		const struct lease *lease = arckfs_lease_at(client, slot);
		struct arckfs_fact *fact;

		if (!lease || lease->mode != ARCKFS_WRITE)
			continue;
		told++;
		fact = add_fact(survey, client);
		if (!fact)
			continue;
		fact->inode = lease->inode;
		if (lease->leader->recalled)
			fact->lease.recalled_ns = (arckfs_now_ns() - lease->leader->since_ns) | 1;
	}
}

/* One of the clients that have the share; null while it is on its way to another. */
static const struct client *holder_of_share(struct arckfs_core *core, uint32_t share)
{
	struct arckfs_opened open;

	for (uint32_t i = 0; i < core->clients_used; i++) {
		if (!core->clients[i] || !arckfs_share_given(core->platform, i, share))
			continue;
		arckfs_may_block(core->platform);
		for (uint32_t j = 0; arckfs_read_open(core->clients[i], j, &open); j++)
			if (open.share == share)
				return core->clients[i];
	}
	return NULL;
}

static void tell_of_lock(struct survey *survey, const struct arckfs_lock_record *lock)
{
	struct arckfs_core *core = survey->core;
	const uint32_t share = lock->share % ARCKFS_MAX_SHARES;
	const uint32_t uid = core->sharing->shares[share].uid;
	const struct client *holder;
	struct arckfs_fact *fact;

	fact = share && may_know_of(core, survey->asker, uid) ? add_fact(survey, NULL) : NULL;
	if (!fact)
		return;
	holder = holder_of_share(core, share);
	fact->who = holder ? shown_to(core, survey->asker, process_of(holder))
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
		fact->wait.holder = shown_to(survey->core, survey->asker, process_of(holder));
}

/* One that waits behind another request has met no holder itself. */
static const struct client *holder_for(const struct arckfs_core *core, const struct client *client)
{
	const struct lease *lease = arckfs_first_lease(core, client->delay.inode);

	if (client->delay.holder || client->delay.kind != ARCKFS_FOR_LEASE)
		return client_at(core, client->delay.holder);
	while (lease && lease->client == client)
		lease = arckfs_next_lease(lease);
	return lease ? lease->client : NULL;
}

static void tell_of_waits(struct survey *survey, const struct client *client)
{
	struct arckfs_core *core = survey->core;
	const struct refusal *refusal = &client->refusal;

	if (client->delay.pass == core->pass)
		tell_of_wait(survey, client, holder_for(core, client), client->delay);
	else if (refusal->inode && refusal->last_ns != refusal->first_ns &&
		 arckfs_now_ns() - refusal->last_ns < STILL_ASKING_NS)
		tell_of_wait(
			survey, client, holder_of_share(core, refusal->share),
			(struct delay){0, refusal->first_ns, ARCKFS_FOR_LOCK, refusal->inode, 0});
}

/* False past the last subject. */
static bool tell_of(struct survey *survey, uint32_t topic, uint32_t subject)
{
	struct arckfs_core *core = survey->core;
	const struct client *client = client_at(core, 1 + subject);
	struct arckfs_fact *fact;

	switch (topic) {
	case ARCKFS_ABOUT_CLIENTS:
		if (is_shown(survey, client))
			tell_of_client(survey, client);
		return subject < core->clients_used;
	case ARCKFS_ABOUT_LEASES:
		if (is_shown(survey, client))
			tell_of_leases(survey, client);
		return subject < core->clients_used;
	case ARCKFS_ABOUT_WAITS:
		if (client && client->control)
			tell_of_waits(survey, client);
		return subject < core->clients_used;
	case ARCKFS_ABOUT_LOCKS:
		if (subject >= arckfs_min(core->sharing->locks_used, ARCKFS_MAX_LOCKS))
			return false;
		tell_of_lock(survey, &core->sharing->locks[subject]);
		return true;
	case ARCKFS_ABOUT_REGIONS:
		fact = subject < core->tables->geometry.region_count ? add_fact(survey, NULL)
								     : NULL;
		return fact && arckfs_survey_region(core->tables, subject, fact);
	default:
		fact = subject < ARCKFS_RECENT_ROLLBACKS && subject < core->tables->state->rollbacks
			       ? add_fact(survey, NULL)
			       : NULL;
		return fact && rollback_for(core, survey->asker, subject, fact);
	}
}

int arckfs_serve_survey(struct arckfs_core *core, const struct asker *asker,
			const struct arckfs_survey_request *request,
			struct arckfs_survey_reply *reply)
{
	struct survey survey = {core, asker->client, reply, request->from, 0};

	if (request->topic > ARCKFS_ABOUT_ROLLBACKS)
		return -EINVAL;
	if (request->topic == ARCKFS_ABOUT_LOCKS)
		arckfs_end_lock_delegations(core, NULL, 0);
	for (uint32_t subject = request->from / FACTS_PER_SUBJECT; !reply->next; subject++) {
		arckfs_may_block(core->platform);
		survey.at = subject * FACTS_PER_SUBJECT;
		if (!tell_of(&survey, request->topic, subject))
			break;
	}
	return 0;
}

int arckfs_serve_status(struct arckfs_core *core, const struct asker *asker,
			struct arckfs_status_reply *reply)
{
	const struct arckfs_tables *tables = core->tables;
	const struct client *holder = client_at(core, core->holding_up);
	struct arckfs_fact last;

	if (holder)
		reply->waiting_for_pid =
			arckfs_pid_in(shown_to(core, asker->client, process_of(holder)),
				      asker->client->identity.pid_space);
	arckfs_bury_the_dead(core, asker);
	arckfs_reap_orphans(core);
	reply->pages = tables->end - tables->usable;
	reply->free_pages = arckfs_free_pages(tables);
	reply->reserved_pages = arckfs_reserve(core);
	reply->handoffs = tables->state->handoffs;
	reply->verifications = tables->state->verifications;
	reply->rollbacks = tables->state->rollbacks;
	if (rollback_for(core, asker->client, 0, &last)) {
		reply->last_rollback.rule = last.rollback.rule;
		reply->last_rollback.inode = last.inode;
		reply->last_rollback.pid = last.who.pid;
		reply->last_rollback.uid = last.who.uid;
	}
	for (uint32_t i = 0; i < core->clients_used; i++)
		reply->clients += core->clients[i] && core->clients[i]->control &&
				  core->clients[i] != asker->client;
	return 0;
}
