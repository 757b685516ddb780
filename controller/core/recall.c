/*
 * Takes leases away.
 *
 * A client's thread announces a slot, makes a full fence, and then checks its lease. A recall
 * zeroes the slots of a whole set, makes a full fence, and then looks for announcements. So either
 * the thread sees the recall or the recall sees the thread. Readers check after reading, and are
 * never waited for.
 */
#include "controller/core/internal.h"

/* Long enough for a thread that has been answered to be scheduled. */
#define SHIELD_NS 20000000
#define MIN_SLICE_NS 2000000
#define MIN_PAUSE_NS 5000

static bool reads_without_end(const struct arckfs_core *core, const struct client *client)
{
	const struct arckfs_worker *worker = &client->control->workers[client->shield.worker];

	return LOAD_ONCE(worker->announced) == ARCKFS_ENDLESS_READ &&
	       !(core->policy.enforcing && arckfs_uid_of(client));
}

static bool still_running(const struct arckfs_core *core, const struct client *client)
{
	const struct shield *shield = &client->shield;
	const struct arckfs_worker *worker = &client->control->workers[shield->worker];

	return LOAD_ONCE(worker->call) == shield->call &&
	       (arckfs_now_ns() < shield->until_ns || reads_without_end(core, client) ||
		(LOAD_ONCE(worker->announced) >= ARCKFS_ENDLESS_READ &&
		 arckfs_now_ns() < shield->until_ns + core->policy.term_ns));
}

/*
 * A call may need several requests. Until it ends, younger calls take nothing from its client, so
 * the oldest call always finishes.
 */
void arckfs_shield(const struct arckfs_core *core, const struct asker *asker)
{
	struct shield *shield = &asker->client->shield;
	const struct arckfs_origin *origin = asker->origin;

	if (origin->rank <= shield->rank || origin->call == shield->call ||
	    !still_running(core, asker->client))
		*shield = (struct shield){origin->worker, origin->call, origin->rank,
					  arckfs_now_ns() + SHIELD_NS};
}

/* A writer that can be evicted is shielded for a quarter of the term, and awaited for the rest. */
bool arckfs_shielded(const struct arckfs_core *core, const struct client *client, bool writer,
		     const struct asker *asker)
{
	const uint64_t patience_ns =
		core->policy.term_ns / (writer && core->policy.enforcing ? 4 : 1);

	return asker && !client->fallen && client->shield.rank < asker->origin->rank &&
	       still_running(core, client) &&
	       (arckfs_waited_ns(asker) < patience_ns ||
		(!writer && reads_without_end(core, client)));
}

/* Whether a change is unfinished under this set, or under any if `leader` is null. */
bool arckfs_announced(const struct client *client, const struct lease *leader)
{
	uint32_t workers;

	if (client->fallen)
		return true;
	workers = arckfs_min(LOAD_ONCE(client->control->workers_used), ARCKFS_MAX_WORKERS);
	for (uint32_t i = 0; i < workers; i++) {
		uint32_t slot = LOAD_ONCE(client->control->workers[i].announced) - 1;
		const struct lease *lease;

		if (slot >= ARCKFS_MAX_LEASES)
			continue;
		lease = arckfs_lease_at(client, slot);
		if (!leader || (lease && lease->leader == leader))
			return true;
	}
	return false;
}

/* A client with a change unfinished under this set, or null. */
struct client *arckfs_in_the_way(const struct arckfs_core *core, const struct lease *leader)
{
	if (!leader->joint)
		return arckfs_announced(leader->client, leader) ? leader->client : NULL;
	for (uint32_t i = 0; i < core->clients_used; i++) {
		struct client *member = core->clients[i];

		/* The slots of an earlier controller's seats are not known. */
		if (member && !member->replayed && arckfs_may_write_jointly(core, member, leader) &&
		    arckfs_announced(member, leader->serial ? leader : NULL))
			return member;
	}
	return NULL;
}

static bool is_overdue(const struct arckfs_core *core, const struct client *client,
		       const struct lease *leader, const struct asker *asker)
{
	const uint64_t term_ns = core->policy.term_ns;
	uint64_t since_ns = leader ? leader->since_ns : client->grant_recalled_ns;

	if (since_ns < client->excused_ns)
		since_ns = client->excused_ns;
	return core->policy.enforcing && arckfs_waited_ns(asker) >= term_ns &&
	       arckfs_now_ns() - since_ns >= term_ns - term_ns / 4;
}

/* A file that one of the client's threads says that it is changing, or 0. */
static uint32_t announced_file(const struct client *client)
{
	const uint32_t workers =
		arckfs_min(LOAD_ONCE(client->control->workers_used), ARCKFS_MAX_WORKERS);

	for (uint32_t i = 0; i < workers; i++) {
		const uint32_t slot = LOAD_ONCE(client->control->workers[i].announced) - 1;
		const struct lease *lease =
			slot < ARCKFS_MAX_LEASES ? arckfs_lease_at(client, slot) : NULL;

		if (lease)
			return lease->inode;
	}
	return 0;
}

static void evict(struct arckfs_core *core, struct client *client, const struct lease *leader)
{
	/* One that has fallen was evicted before, and is only being wound up. */
	if (!client->fallen)
		arckfs_note_eviction(core->platform, client->number,
				     leader ? leader->inode : announced_file(client));
	arckfs_evict(core, client);
}

/*
 * Returns 0 if no thread is in the way. A client that is dead or stuck in the way loses all its
 * leases; so ARCKFS_WAIT means that the caller must touch neither again in this pass.
 */
int arckfs_await(struct arckfs_core *core, struct client *client, const struct lease *leader,
		 const struct asker *asker)
{
	bool own;

	if (leader)
		client = arckfs_in_the_way(core, leader);
	if (!client || (!leader && !arckfs_announced(client, NULL)))
		return 0;
	own = asker && asker->client == client;
	if (!own && !(client->control && arckfs_client_alive(core->platform, client->number)))
		arckfs_bury(core, client);
	else if (client->fallen || (asker && !own && is_overdue(core, client, leader, asker)))
		evict(core, client, leader);
	else if (asker && !own)
		core->holder = 1 + client->number;
	return ARCKFS_WAIT;
}

/* A set's leases, or a joint lease and its seats, one after another; and then null. */
static struct lease *first_in(const struct arckfs_core *core, struct lease *leader)
{
	return leader->joint ? arckfs_first_lease(core, leader->inode) : leader;
}

static struct lease *next_in(const struct lease *leader, const struct lease *lease)
{
	if (lease->joint)
		return arckfs_next_lease(lease);
	return lease->ring != leader ? lease->ring : NULL;
}

void arckfs_start_recall(const struct arckfs_core *core, struct lease *leader)
{
	if (leader->recalled)
		return;
	leader->recalled = true;
	leader->since_ns = arckfs_now_ns();
	leader->client->recalled_sets++;
	for (const struct lease *lease = first_in(core, leader); lease;
	     lease = next_in(leader, lease))
		if (lease->client->control)
			STORE_ONCE(lease->client->control->leases[lease->slot], 0);
	arckfs_full_fence();
}

/*
 * No thread of a client or its trust group can touch their granted pages while a set of its own is
 * verified, and none must be evicted for that. The excuse is rationed, or it could put eviction off
 * for ever.
 */
static void note_duration(struct arckfs_core *core, const struct client *client, uint64_t start_ns)
{
	const uint64_t now_ns = arckfs_now_ns();

	core->settling_ns = now_ns - start_ns;
	if (now_ns - start_ns <= core->policy.term_ns / 4)
		return;
	for (uint32_t i = 0; i < core->clients_used; i++) {
		struct client *member = core->clients[i];

		if (member && arckfs_trusts(core->tables, client->number, i) &&
		    now_ns - member->excused_ns > 2 * core->policy.term_ns)
			member->excused_ns = now_ns;
	}
}

/* The set has been recalled, and no thread is in it. It stays so if the verifier is away. */
int arckfs_settle(struct arckfs_core *core, struct lease *leader, bool handoff)
{
	struct client *client = leader->client;
	struct lease *lease;
	uint64_t start_ns = arckfs_now_ns();
	uint32_t count = 0;
	int error;

	for (lease = first_in(core, leader); lease; lease = next_in(leader, lease)) {
		arckfs_set_reach(core->platform, lease->client->number, lease->inode,
				 ARCKFS_REACH_NONE);
		arckfs_take_stamp(core, lease);
		if (lease->record != NO_RECORD)
			core->scratch[count++] = lease->record;
	}
	error = arckfs_verifier_settle(core->platform, client->number,
				       &client->identity.credentials, core->scratch, count,
				       handoff);
	note_duration(core, client, start_ns);
	if (error)
		return ARCKFS_WAIT;
	arckfs_apply_stamps(core, leader);
	for (lease = first_in(core, leader); lease;) {
		struct lease *next = next_in(leader, lease);

		arckfs_drop_lease(core, lease);
		lease = next;
	}
	return 0;
}

/* Moves whenever the holder starts a change under this set. */
static uint32_t progress_under(const struct lease *leader)
{
	const struct arckfs_control *control = leader->client->control;
	const uint32_t workers = arckfs_min(LOAD_ONCE(control->workers_used), ARCKFS_MAX_WORKERS);
	uint32_t sum = 0;

	for (uint32_t i = 0; i < workers; i++) {
		const uint32_t progress = LOAD_ONCE(control->workers[i].progress);
		const struct lease *lease = arckfs_lease_at(leader->client, progress & 0xffff);

		sum += lease && lease->leader == leader ? progress : 0;
	}
	return sum;
}

/*
 * A holder keeps its lease for many hand-offs' time, so that rivals both advance; but only until it
 * pauses for a small part of one.
 */
static bool keeps_slice(const struct arckfs_core *core, struct lease *leader)
{
	const struct client *holder = leader->client;
	const uint64_t now_ns = arckfs_now_ns();
	const uint64_t held_ns = now_ns - leader->since_ns;
	uint32_t progress;

	if (holder->fallen || held_ns >= MIN_SLICE_NS + 16 * core->settling_ns ||
	    held_ns >= ARCKFS_MAX_SLICE_NS || held_ns >= core->policy.term_ns / 8)
		return false;
	progress = progress_under(leader);
	if (progress != leader->progress || arckfs_in_the_way(core, leader) ||
	    (core->pass - holder->delay.pass > 1 && still_running(core, holder))) {
		leader->progress = progress;
		leader->worked_ns = now_ns;
	}
	return now_ns - leader->worked_ns < MIN_PAUSE_NS + core->settling_ns / 8;
}

/* Returns 0 when the lease, and any joined to it, has ended. */
int arckfs_recall(struct arckfs_core *core, struct lease *lease, const struct asker *asker)
{
	struct lease *leader = lease->leader;
	struct client *client = lease->client;
	bool rival = asker && asker->client != client;

	/* A writer keeps working for as long as nobody could verify its work. */
	if (leader && !arckfs_verifier_present(core->platform))
		return ARCKFS_WAIT;
	if (!(leader && leader->recalled) && arckfs_shielded(core, client, leader, asker))
		return ARCKFS_WAIT;
	if (!leader) {
		arckfs_drop_lease(core, lease);
		arckfs_full_fence();
		return 0;
	}
	if (!leader->recalled && rival && keeps_slice(core, leader))
		return ARCKFS_WAIT;
	arckfs_start_recall(core, leader);
	if (arckfs_await(core, client, leader, asker))
		return ARCKFS_WAIT;
	return arckfs_settle(core, leader, rival);
}

void arckfs_want(struct arckfs_core *core, uint32_t inode)
{
	if (inode && core->wanted_count < MAX_WANTED)
		core->wanted[core->wanted_count++] = inode;
}

/*
 * Ends the leases on a file. While it waits for another client, junior requests for the file wait
 * behind it; not while it waits for its own, which nothing would evict.
 */
int arckfs_clear_file(struct arckfs_core *core, uint32_t inode, const struct lease *spared,
		      bool readers_too, const struct asker *asker)
{
	struct lease *lease = arckfs_first_lease(core, inode);

	for (uint32_t i = 0; asker && i < core->wanted_count; i++) {
		if (core->wanted[i] == inode) {
			core->contended = inode;
			return ARCKFS_WAIT;
		}
	}
	while (lease) {
		const bool rival = asker && asker->client != lease->client;

		if (lease == spared || (!readers_too && lease->mode == ARCKFS_READ)) {
			lease = arckfs_next_lease(lease);
			continue;
		}
		if (rival)
			core->contended = inode;
		if (arckfs_recall(core, lease, asker)) {
			if (rival)
				arckfs_want(core, inode);
			return ARCKFS_WAIT;
		}
		lease = arckfs_first_lease(core, inode);
	}
	return 0;
}

int arckfs_finish_recalls(struct arckfs_core *core, struct client *client,
			  const struct asker *asker)
{
	for (uint32_t slot = 0; client->recalled_sets && slot < client->slots_used; slot++) {
		struct lease *lease = arckfs_lease_at(client, slot);

		if (lease && lease->leader == lease && lease->recalled &&
		    arckfs_recall(core, lease, asker))
			return ARCKFS_WAIT;
	}
	return 0;
}
