/*
 * Leases: who may read or write each file. This part grants them, publishes them in their clients'
 * slots, and settles them. It waits for nobody, and reaps or evicts nobody: clients/ does that.
 */
#pragma once

#include "controller/core/pins/pins.h"

enum {
	LEASES_PER_CHUNK = 64,
	NO_RECORD = 0x7fffffff,
};

enum set_state {
	SET_UNUSED,
	SET_HELD,     /* its leases are published, and changes may start under them */
	SET_RECALLED, /* its slots are zero; it settles once no change under it is unfinished */
};

/*
 * Write leases and claims that settle as one. The leader's slot is the set's number.
 *
 * A trust group's lease is a set by itself, and is never joined to another. The rest of that set's
 * list is then the seats at it.
 */
struct set {
	enum set_state state;
	uint32_t members;
	struct lease *leader; /* the first of its list */
	uint64_t since_ns;    /* when it entered its state */
	uint64_t worked_ns;   /* when a rival last found its holder at work */
	uint32_t progress;    /* what the holder's workers showed then */
};

/*
 * What one slot of a client stands for: a lease of its own; or a seat, by which it uses a lease
 * that another member took for their trust group. A seat has no record and no checkpoint, and ends
 * no later than the group's lease does.
 */
struct lease {
	struct client *client;
	struct lease *same_bucket; /* or, when unused, the next unused */
	struct set *set;	   /* whose recall ends it; null for a client's own read lease */
	struct lease *next_in_set;
	uint64_t serial; /* zero if an earlier controller granted it */
	uint32_t inode;	 /* zero: unused */
	uint32_t record; /* of a write lease, in the pool; or NO_RECORD */
	uint16_t slot;
	bool regular; /* the file is a regular one */
	bool settled; /* it was last asked for with no writer allowed, not even the asker */
	enum arckfs_lease_mode mode;
	enum arckfs_page_access access;
	enum arckfs_data_policy policy;
	enum arckfs_holder holder;
	int64_t stamp_ns;    /* the change time that its client listed, or zero */
	uint64_t claimed_ns; /* when it stopped being a read lease */
};

/* One client's leases and sets, by slot. */
struct holdings {
	struct chunk {
		struct lease leases[LEASES_PER_CHUNK];
		struct set sets[LEASES_PER_CHUNK];
	} * chunks[ARCKFS_MAX_LEASES / LEASES_PER_CHUNK];
	struct lease *unused;
	uint32_t slots_used;
	uint32_t slot_hand; /* the last slot that was recalled for lack of another */
	uint32_t sets;
	uint32_t recalled_sets;
	uint64_t excused_ns; /* when its threads were last held up by a long verification */
	/* A call that has been given something, and must get the chance to use it. */
	struct priority_hold {
		uint32_t worker;
		uint64_t call;
		uint64_t rank;
		uint64_t until_ns;
	} priority;
};
static_assert(sizeof(struct chunk) <= 8192, "a larger one takes twice the kernel's memory");

struct leases {
	struct pool *pool;
	struct pins *pins;
	struct lease **buckets; /* by inode */
	uint32_t bucket_count;
	struct lease **writers; /* by lease record */
	uint32_t record_hand;
	uint32_t records_taken;
	uint32_t *scratch;    /* room for the number of every record */
	uint64_t settling_ns; /* how long the last settling took */
};

/* Null if the slot is unused. `slot` is less than ARCKFS_MAX_LEASES. */
static inline struct lease *arckfs_lease_at(const struct client *client, uint32_t slot)
{
	struct chunk *chunk = client->holdings->chunks[slot / LEASES_PER_CHUNK];
	struct lease *lease = chunk ? &chunk->leases[slot % LEASES_PER_CHUNK] : NULL;

	return lease && lease->inode ? lease : NULL;
}

/* The set of that number, which is less than the client's `slots_used`. It may be SET_UNUSED. */
static inline struct set *arckfs_set_at(const struct client *client, uint32_t slot)
{
	return &client->holdings->chunks[slot / LEASES_PER_CHUNK]->sets[slot % LEASES_PER_CHUNK];
}

/* The set that must settle for this lease to end; null for a reader, a reader's seat, or null. */
static inline struct set *arckfs_changing_set(const struct lease *lease)
{
	return lease && lease->mode != ARCKFS_READ ? lease->set : NULL;
}

static inline bool arckfs_is_seat(const struct lease *lease)
{
	return lease->holder == ARCKFS_TRUST_GROUP && lease != lease->set->leader;
}

/* Whether there is a lease, and it has not been recalled. */
static inline bool arckfs_is_live(const struct lease *lease)
{
	return lease && (!lease->set || lease->set->state == SET_HELD);
}

/* ---- table.c ---- */

/* Walk the leases on one file, to null. */
struct lease *arckfs_first_lease(const struct leases *leases, uint32_t inode);
struct lease *arckfs_next_lease(const struct lease *lease);
/* The client's lease on the file, or null. */
struct lease *arckfs_lease_of(const struct leases *leases, const struct client *of, uint32_t inode);
/* Null if the lease has ended, but not if it is only being recalled. */
struct lease *arckfs_lease_by_token(const struct client *client, uint64_t token);
/* Adds an unpublished read lease on the inode page alone. Null for lack of memory or of a slot. */
struct lease *arckfs_add_lease(struct leases *leases, struct client *client, uint32_t inode);
/*
 * Rebuilds the write lease of a record that an earlier controller left, as recalled. Its client has
 * been admitted, and its set's leader restored. -EUCLEAN if the record is damaged.
 */
ARCKFS_RESULT arckfs_restore_writer(struct leases *leases, uint32_t index);
/*
 * Ends a read lease, a reader's seat, or a lease that has settled. The caller fences, if need be.
 */
void arckfs_drop_lease(struct leases *leases, struct lease *lease);
/* Shows the lease, as it now is, in its living client's slot. */
void arckfs_publish(const struct lease *lease);
/* Accepts the snapshots that were taken under the lease, and allows none until it is published. */
void arckfs_stop_snapshots(struct leases *leases, const struct lease *lease);
/*
 * Voids the client's path cache. Call it after zeroing the slots, so that no path is cached under
 * the new count and an old lease.
 */
void arckfs_void_path_cache(struct client *client);

/* ---- issue.c ---- */

/* What a request has been found to be entitled to. */
struct lease_order {
	uint32_t inode;
	enum arckfs_lease_mode mode;
	enum arckfs_page_access access;
	uint32_t mode_after;  /* the file's: a write may cost it its set-user-ID bit */
	bool settled;	      /* as in struct lease */
	struct lease *joined; /* a live write lease that it is to settle with, or null */
};

/*
 * Grants the client a lease, or strengthens the live one that it has, and publishes it. No other
 * client's lease is in the way; a slot is free, and for a writer a record. It ends no lease.
 */
ARCKFS_RESULT arckfs_issue(struct leases *leases, struct client *to,
			   const struct lease_order *order);
/* The live lease on the file that the client's trust group holds, or null. */
struct lease *arckfs_group_lease(const struct leases *leases, const struct client *member,
				 uint32_t inode);
/*
 * Seats a member at its group's lease, to read or to write. It has a seat already, or a free slot.
 */
ARCKFS_RESULT arckfs_seat(struct leases *leases, struct client *member, const struct lease *at,
			  enum arckfs_lease_mode mode);
/* For a mapped file, whether its data policy is now ARCKFS_EXPOSED or only ARCKFS_IN_PLACE. */
enum arckfs_data_policy arckfs_mapped_policy(struct leases *leases, const struct lease *lease);

/* ---- set.c ---- */

/* Puts a lease that is in no list into a set; or, if `set` is null, makes it a new set's leader. */
void arckfs_enter_set(struct lease *lease, struct set *set);
/*
 * Makes one set of two that are held by the same client. The pool learns of it before the client.
 */
void arckfs_join_sets(struct leases *leases, struct set *one, struct set *other);
/* Zeroes the set's slots and makes a full fence, unless it has been recalled already. */
void arckfs_start_recall(struct set *set);
/* Whether the client has a change unfinished under this set, or under any if `set` is null. */
bool arckfs_announced(const struct client *client, const struct set *set);
/* A file that one of the living client's threads says that it is changing, or zero. */
uint32_t arckfs_announced_file(const struct client *client);
/* A client that has a change unfinished under this set, or null. */
struct client *arckfs_in_the_way(const struct leases *leases, const struct set *set);
/* The next trust group's set under which the member may write, from that record on; or null. */
struct set *arckfs_next_group_set(const struct leases *leases, const struct client *member,
				  uint32_t *record);
/*
 * Has the verifier accept or roll back a recalled set that nobody is in the way of, and ends its
 * leases. The set stays recalled if the verifier is away. `handoff` says that a rival is waiting,
 * and is only counted.
 */
ARCKFS_RESULT arckfs_settle(struct leases *leases, struct set *set, bool handoff);
/*
 * The journal calls this when it changes a file's link count. Clients keep the count that came with
 * their lease, so it ends the file's read leases, and recalls its other ones.
 */
void arckfs_end_stale_leases(void *leases, uint32_t inode);

/* ---- fairness.c ---- */

/* Gives the call that has just been answered a priority hold, unless a more senior one has it. */
void arckfs_hold_priority(const struct request *request);
/*
 * Whether the client's priority hold keeps this request, or none, from a writer's or reader's
 * lease.
 */
bool arckfs_has_priority(const struct client *client, bool writer, const struct request *request);
/* Whether the holder of a set may keep it from a rival's request for a while yet. */
bool arckfs_keeps_slice(const struct leases *leases, struct set *set, const struct request *rival);

/* ---- stamp.c ---- */

/* Moves the lease's stamp, if it has one, out of the control area, if that is still there. */
void arckfs_take_stamp(struct lease *lease);
/* Makes the believable stamps of a set that has just settled its files' change times. */
void arckfs_apply_stamps(struct pool *pool, const struct set *set);

/* How many entries of a living client's `workers` may be in use. */
static inline uint32_t arckfs_workers_of(const struct client *client)
{
	return arckfs_min(LOAD_ONCE(client->control->workers_used), ARCKFS_MAX_WORKERS);
}
