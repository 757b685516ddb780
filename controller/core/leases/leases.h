/*
 * Leases: who may read or write each file. This part grants them, publishes them in their clients'
 * slots, and settles them. It waits for nobody, and reaps or evicts nobody: clients/ does that.
 */
#pragma once

#include "controller/core/pins/pins.h"

enum {
	NO_RECORD = 0x7fffffff,
};

enum set_state {
	SET_HELD,      /* its leases are published, and changes may start under them */
	SET_RECALLED,  /* its slots are zero; it is quiet once no change under it is unfinished */
	SET_VERIFYING, /* it was quiet, and a job has been posted to settle it */
	SET_DONE,      /* its leases are being dropped */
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
	uint32_t starting;	/* those that are being checkpointed, which it waits for */
	bool handoff;		/* a rival has asked for it */
	bool must_be_whole;	/* it cannot be settled around the changes that are unfinished */
	struct lease *leader;	/* the first of its list */
	struct arckfs_job *job; /* that settles it, while it is being verified */
	struct arckfs_item of_client;
	struct arckfs_item of_groups;
	uint64_t asked_by;  /* the last call that was given any of it */
	uint64_t since_ns;  /* when it entered its state */
	uint64_t worked_ns; /* when a rival last found its holder at work */
	uint32_t progress;  /* what the holder's workers showed then */
};

/*
 * What one slot of a client stands for: a lease of its own; or a seat, by which it uses a lease
 * that another member took for their trust group. A seat has no record and no checkpoint, and ends
 * no later than the group's lease does.
 */
struct lease {
	struct client *client;
	struct arckfs_item by_file;
	struct lease *same_bucket; /* by client and file; or, when unused, the next unused */
	struct set *set;	   /* whose recall ends it; null for a client's own read lease */
	struct lease *next_in_set;
	uint64_t serial; /* zero if it was rebuilt from its record */
	uint32_t inode;	 /* zero: unused */
	uint32_t record; /* of a write lease or a permit, in the pool; or NO_RECORD */
	uint16_t slot;
	bool regular;	    /* the file is a regular one */
	bool settled;	    /* it was last asked for with no writer allowed, not even the asker */
	bool copy_on_write; /* its checkpoint has only the inode page */
	bool starting;	/* its file is being checkpointed, and its slot shows what it was before */
	uint8_t mode;	/* enum arckfs_lease_mode */
	uint8_t access; /* enum arckfs_page_access */
	uint8_t policy; /* enum arckfs_data_policy */
	uint8_t holder; /* enum arckfs_holder */
	uint64_t asked_by;   /* the last call that was given it */
	int64_t stamp_ns;    /* the change time that its client listed, or zero */
	uint64_t claimed_ns; /* when it stopped being a read lease */
};

/* One client's leases and sets, by slot. */
struct holdings {
	struct sparse slots; /* of struct lease */
	struct lease *unused;
	uint32_t slots_used;
	uint32_t slot_hand;		   /* the last slot that was recalled for lack of another */
	struct arckfs_list sets[SET_DONE]; /* that it leads, by state */
	uint64_t settling_ns;		   /* how long the last of them took to settle */
	uint64_t excused_ns; /* when its threads were last held up by a long verification */
	/* A call that has been given something, and must get the chance to use it. */
	struct priority_hold {
		uint32_t worker;
		uint64_t call;
		uint64_t rank;
		uint64_t until_ns;
		uint64_t reading_ns; /* how much longer it lasts in a long read */
	} priority;
};
static_assert(SPARSE_CHUNK * sizeof(struct lease) <= 8192, "more takes twice the kernel's memory");

struct leases {
	struct pool *pool;
	struct pins *pins;
	struct arckfs_list *by_file;
	struct lease **by_holder;
	uint32_t bucket_count;	/* of each */
	struct lease **writers; /* by lease record */
	uint64_t *records_used; /* a bit for each; one may have no writer yet */
	uint32_t record_hand;
	uint32_t records_taken;
	struct arckfs_list group_sets;
};

/* Null if the slot is unused. */
static inline struct lease *arckfs_lease_at(const struct client *client, uint32_t slot)
{
	struct lease *lease =
		slot < client->holdings->slots_used
			? arckfs_sparse_at(&client->holdings->slots, slot, sizeof(struct lease))
			: NULL;

	return lease && lease->inode ? lease : NULL;
}

static inline bool arckfs_has_sets(const struct client *client)
{
	const struct arckfs_list *sets = client->holdings->sets;

	return sets[SET_HELD].first || sets[SET_RECALLED].first || sets[SET_VERIFYING].first;
}

/* The set that must settle for this lease to end; null for a reader, a reader's seat, or null. */
static inline struct set *arckfs_changing_set(const struct lease *lease)
{
	return lease && lease->mode != ARCKFS_READ ? lease->set : NULL;
}

/* If so, the file's record may be out of date until the lease's set has settled. */
static inline bool arckfs_is_permit(const struct lease *lease)
{
	return lease && lease->mode == ARCKFS_CLAIM && lease->record != NO_RECORD;
}

static inline bool arckfs_is_seat(const struct lease *lease)
{
	return lease->holder == ARCKFS_TRUST_GROUP && lease != lease->set->leader;
}

/* Whether there is a lease, and it is in force. */
static inline bool arckfs_is_live(const struct lease *lease)
{
	return lease && !lease->starting && (!lease->set || lease->set->state == SET_HELD);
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
/* Takes an unused slot out of use, or returns null; and puts it back. */
struct lease *arckfs_borrow_slot(struct client *client);
void arckfs_return_slot(struct client *client, struct lease *slot);
/* Takes a lease record, of which one is unused; and gives it back. */
uint32_t arckfs_take_record(struct leases *leases);
void arckfs_free_record(struct leases *leases, uint32_t record);
/*
 * Makes a write lease or a permit, in no set yet, of a record that the pool has. Its client has
 * been admitted. -EUCLEAN if the record is damaged.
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
 * client's lease is in the way; a slot is free, and for a writer a record. It ends no lease. A new
 * writer's request waits for its checkpoint, and finds the lease when it is offered again.
 */
ARCKFS_RESULT arckfs_issue(struct leases *leases, struct request *request,
			   const struct lease_order *order);
/* Makes permits of these live claims, of one client, durably. A record is free for each. */
void arckfs_make_permits(struct leases *leases, struct lease *const *claims, uint32_t count);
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
void arckfs_enter_set(struct leases *leases, struct lease *lease, struct set *set);
/* Puts a restored writer in the set that its record leads to, as recalled. May be -EUCLEAN. */
ARCKFS_RESULT arckfs_restore_set(struct leases *leases, struct lease *lease);
/* Drops all the set's leases, and frees it. */
void arckfs_end_set(struct leases *leases, struct set *set);
void arckfs_move_set(struct set *set, enum set_state state);
/*
 * Makes one set of two that are held by the same client, once neither is being checkpointed. The
 * pool learns of it before the client.
 */
ARCKFS_RESULT arckfs_join_sets(struct leases *leases, struct set *one, struct set *other);
/*
 * Zeroes the set's slots and makes a full fence, unless it has been recalled already. Its holder's
 * chore will settle it, if nobody else does.
 */
void arckfs_start_recall(struct set *set);
/* Whether the client has a change unfinished under this set, or under any if `set` is null. */
bool arckfs_announced(const struct client *client, const struct set *set);
/* Asks each thread that has such a change for a nudge when it ends. */
void arckfs_ask_for_nudges(const struct client *client, const struct set *set);
/* A file that one of the living client's threads says that it is changing, or zero. */
uint32_t arckfs_announced_file(const struct client *client);
/* A client that has a change unfinished under this set, or null. */
struct client *arckfs_in_the_way(const struct leases *leases, const struct set *set);
/* The next trust group's set under which the member may write, or with null the first; or null. */
struct set *arckfs_next_group_set(const struct leases *leases, const struct client *member,
				  const struct set *after);
/*
 * The journal calls this when it changes a file's link count. Clients keep the count that came with
 * their lease, so it ends the file's read leases, and recalls its other ones.
 */
void arckfs_end_stale_leases(struct leases *leases, uint32_t inode);

/* ---- settle.c. Each returns a job that it has posted, after which the set has ended. ---- */

/* Has the verifier accept or roll back a quiet set. */
struct arckfs_job *arckfs_settle(struct leases *leases, struct set *set);
/*
 * The same for a recalled set whose unfinished changes are all confined to new files. Those get a
 * set of their own. Null if that cannot be done; and the job may find that out, and leave the set.
 */
struct arckfs_job *arckfs_settle_around(struct leases *leases, struct set *set);

static inline bool arckfs_is_quiet(const struct leases *leases, const struct set *set)
{
	return set->state == SET_RECALLED && !set->starting && !arckfs_in_the_way(leases, set);
}

/* ---- fairness.c ---- */

/* Gives the call that is being answered a priority hold, unless a more senior one has it. */
void arckfs_hold_priority(const struct request *request);
/* Notes that the call has been given the lease, which its priority hold then covers. */
void arckfs_note_use(const struct request *request, struct lease *lease);
/*
 * Waits while the client's priority hold keeps this request, or none, from the lease; or from all
 * that the client has, if that is null.
 */
ARCKFS_RESULT arckfs_await_priority(struct client *client, const struct lease *lease,
				    const struct request *request);
/* Waits while the holder of a set may keep it from a rival's request. */
ARCKFS_RESULT arckfs_await_slice(const struct leases *leases, struct set *set,
				 const struct request *rival);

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
