/* The core's own state. All of it can be rebuilt from the pool and the control areas. */
#ifndef ARCKFS_INTERNAL_H
#define ARCKFS_INTERNAL_H

#include "controller/abi/attributes.h"
#include "controller/core/core.h"

#define LOAD_ONCE(word) __atomic_load_n(&(word), __ATOMIC_ACQUIRE)
#define STORE_ONCE(word, value) __atomic_store_n(&(word), value, __ATOMIC_RELEASE)

enum {
	LEASES_PER_CHUNK = 64,
	MAX_LEASE_BUCKETS = 1 << 18,
	ASSURED_LEASES = 4096, /* of one client, however many its user has */
	MAX_WANTED = 64,
	MAX_WAITERS = 1024,	   /* for locks */
	MAX_FAILED_ADOPTIONS = 16, /* at a time; an honest client has none */
	MAX_CUTS_OF_FILE = 256,	   /* past that, one grows to cover the next */
	MAX_CUTS_OF_USER = 2048,   /* but root, under a controller that enforces */
	BATCH = 256,		   /* records that the core itself commits at once */
	NO_RECORD = 0x7fffffff,
};

struct client;

/*
 * Write leases and claims form sets, which settle as one. A set is a ring, and the state of the
 * whole is kept in its leader, whose slot is the set's number.
 *
 * A joint lease is a set by itself. Other members of its client's trust group take seats at it:
 * leases on the same file, which are in no ring and have no record, and end when it does.
 */
struct lease {
	struct client *client;
	struct lease *same_bucket; /* or, when unused, the next unused */
	struct lease *leader;	   /* null for a read lease */
	struct lease *ring;
	struct lease *joint; /* the joint lease that this is, or is a seat at */
	uint64_t serial;     /* zero if an earlier controller granted it */
	uint32_t inode;	     /* zero: unused */
	uint32_t record;
	uint16_t slot;
	uint8_t mode;
	bool blind;
	uint8_t terms;
	bool regular;
	bool settled;	     /* it was last asked for as such */
	bool exposed;	     /* ARCKFS_EXPOSED_BIT */
	int64_t stamp_ns;    /* the change time that its client listed, or zero */
	uint64_t claimed_ns; /* when it stopped being a plain read lease */

	bool recalled;
	uint32_t members;
	uint64_t since_ns;  /* when it was granted; then, when it was recalled */
	uint64_t worked_ns; /* when a rival last found its holder at work */
	uint32_t progress;
};

/* A call that has been given something, and must get the chance to use it. */
struct shield {
	uint32_t worker;
	uint64_t call;
	uint64_t rank;
	uint64_t until_ns;
};

/* For surveys: a client's most senior request that had to wait in some pass. */
struct delay {
	uint64_t pass;
	uint64_t since_ns;
	uint32_t kind;
	uint32_t inode;
	uint32_t holder; /* 1 + its number, or zero */
};

/* And the last lock that it was refused. One that waits keeps asking. */
struct refusal {
	uint64_t first_ns;
	uint64_t last_ns;
	uint32_t inode;
	uint32_t share; /* in the way */
};

struct client {
	uint32_t number;
	struct arckfs_control *control; /* null once dead */
	struct arckfs_identity identity;
	struct shield shield;
	struct delay delay;
	struct refusal refusal;

	/* Dead or evicted, and what it held has yet to be settled. */
	bool fallen;
	bool replayed; /* since it fell */
	/* It gets nothing until the changes that it was making have ended. */
	bool evicted;
	uint64_t excused_ns; /* when its threads were last held up by a long verification */

	struct arckfs_group *group; /* its trust group's memory, while it can have locks there */

	uint64_t grant_recalled_ns;
	uint64_t grant_serial; /* zero while the grant is being taken back */
	uint32_t granted_from; /* bounds on the pages that it may have */
	uint32_t granted_to;
	uint32_t logs;
	bool lock_logs_backed;

	struct lease *chunks[ARCKFS_MAX_LEASES / LEASES_PER_CHUNK];
	struct lease *unused;
	uint32_t slots_used;
	uint32_t eviction_hand;
	uint32_t sets;
	uint32_t recalled_sets;

	/* Those of its listed pins that the core has accepted. */
	uint32_t pins_used;
	uint64_t pins[ARCKFS_MAX_PINS];
	uint64_t copies_held[ARCKFS_MAX_PINS / 64]; /* cleared for one that has been passed by */
};

/* A file that may have been stored to through a mapping, and has yet to be looked at. */
struct stored_file {
	struct stored_file *next;
	uint32_t inode;
};

struct arckfs_core {
	struct arckfs_platform *platform;
	struct arckfs_tables *tables;
	struct arckfs_sharing *sharing;
	struct arckfs_policy policy;

	struct client *clients[ARCKFS_MAX_CLIENTS];
	uint32_t clients_used; /* entries past this are null */
	struct lease **buckets;
	uint32_t *file_pins; /* how many there are on the files of each bucket */
	uint32_t bucket_count;
	struct lease **writers; /* by lease record */
	uint32_t record_hand;
	uint32_t records_taken;
	uint32_t *scratch;		       /* lease_count numbers */
	struct arckfs_journal_record *records; /* enough to relabel every lease, and a batch */
	struct waiter {
		struct arckfs_lock_record wanted;
		uint64_t asked_ns;
	} waiters[MAX_WAITERS]; /* by share, of which the latest to ask has the place */
	struct place {
		uint32_t cursor;
		uint64_t full_until_ns;
	} places[ARCKFS_MAX_REGIONS];
	struct stored_file *stored_files;
	uint32_t next_stripe;
	uint32_t permit_hand;
	bool locks_backed;
	uint64_t settling_ns;	  /* that the last took */
	uint64_t unverified_ns;	  /* when a wait for a copy last found no verifier */
	bool cannot_name_salvage; /* the pool is damaged; trying again would only disturb the root
				   */

	/* What senior requests are waiting for in this pass. */
	uint32_t wanted[MAX_WANTED];
	uint32_t wanted_count;
	bool space_wanted;
	uint64_t pass;
	/* 1 + the number of a client that holds up: some request of this pass, and the present one.
	 */
	uint32_t holding_up;
	uint32_t holder;
	uint32_t contended;
};

/* A request being served. Housekeeping has none, and passes null. */
struct asker {
	struct client *client;
	const struct arckfs_origin *origin;
};

static inline struct lease *arckfs_lease_at(const struct client *client, uint32_t slot)
{
	struct lease *chunk = client->chunks[slot / LEASES_PER_CHUNK];

	return chunk && chunk[slot % LEASES_PER_CHUNK].inode ? &chunk[slot % LEASES_PER_CHUNK]
							     : NULL;
}

static inline uint64_t arckfs_waited_ns(const struct asker *asker)
{
	return arckfs_now_ns() - asker->origin->arrived_ns;
}

static inline uint32_t arckfs_uid_of(const struct client *client)
{
	return client->identity.credentials.uid;
}

static inline uint32_t arckfs_serial_of(const struct arckfs_core *core, const struct client *client)
{
	return core->tables->clients[client->number].serial;
}

static inline void arckfs_set_bit(uint64_t *words, uint32_t bit)
{
	words[bit / 64] |= 1ULL << bit % 64;
}

static inline uint64_t arckfs_group_of(const struct arckfs_core *core, const struct client *client)
{
	return core->tables->clients[client->number].group;
}

/* The lease whose recall ends this one, or null for a plain read lease. */
static inline struct lease *arckfs_set_of(const struct lease *lease)
{
	return lease->joint ? lease->joint : lease->leader;
}

static inline uint32_t arckfs_allowed_to(const struct client *client,
					 const struct arckfs_inode_record *record)
{
	return arckfs_allowed(&client->identity.credentials, record->mode, record->uid,
			      record->gid);
}

static inline uint32_t arckfs_min(uint32_t a, uint32_t b)
{
	return a < b ? a : b;
}

/* lease_table.c */
struct lease *arckfs_first_lease(const struct arckfs_core *core, uint32_t inode);
struct lease *arckfs_next_lease(const struct lease *lease);
struct lease *arckfs_lease_of(const struct arckfs_core *core, const struct client *client,
			      uint32_t inode);
struct lease *arckfs_lease_by_token(const struct client *client, uint64_t token);
struct lease *arckfs_add_lease(struct arckfs_core *core, struct client *client, uint32_t inode);
struct lease *arckfs_restore_lease(struct arckfs_core *core, struct client *client, uint32_t slot,
				   uint32_t inode);
void arckfs_drop_lease(struct arckfs_core *core, struct lease *lease);
void arckfs_enter_set(struct lease *lease, struct lease *leader);
void arckfs_join_sets(struct arckfs_core *core, struct lease *one, struct lease *other);
void arckfs_publish(const struct lease *lease);
void arckfs_stop_snapshots(struct arckfs_core *core, const struct lease *lease);
void arckfs_move_paths(struct client *client);
uint64_t arckfs_next_serial(struct client *client);

/* recall.c */
void arckfs_shield(const struct arckfs_core *core, const struct asker *asker);
bool arckfs_shielded(const struct arckfs_core *core, const struct client *client, bool writer,
		     const struct asker *asker);
bool arckfs_announced(const struct client *client, const struct lease *leader);
struct client *arckfs_in_the_way(const struct arckfs_core *core, const struct lease *leader);
void arckfs_start_recall(const struct arckfs_core *core, struct lease *leader);
int arckfs_recall(struct arckfs_core *core, struct lease *lease, const struct asker *asker);
/* Junior requests for the file wait, in this pass. */
void arckfs_want(struct arckfs_core *core, uint32_t inode);
int arckfs_clear_file(struct arckfs_core *core, uint32_t inode, const struct lease *spared,
		      bool readers_too, const struct asker *asker);
int arckfs_finish_recalls(struct arckfs_core *core, struct client *client,
			  const struct asker *asker);
int arckfs_await(struct arckfs_core *core, struct client *client, const struct lease *leader,
		 const struct asker *asker);
int arckfs_settle(struct arckfs_core *core, struct lease *leader, bool handoff);

/* handle.c */
void arckfs_sign(const struct arckfs_core *core, uint32_t serial, struct arckfs_handle *handle);
bool arckfs_is_signed(const struct arckfs_core *core, const struct client *client,
		      const struct arckfs_handle *handle);
struct arckfs_handle arckfs_make_handle(const struct arckfs_core *core, const struct client *client,
					uint32_t inode, uint32_t access);
int arckfs_proven_access(const struct arckfs_core *core, const struct client *client,
			 const struct arckfs_handle *handle);
int arckfs_resolve(struct arckfs_core *core, const struct asker *asker,
		   struct arckfs_handle *handle);

/* opens.c */
bool arckfs_read_open(const struct client *client, uint32_t index, struct arckfs_opened *open);
int arckfs_opened_file(const struct arckfs_core *core, const struct client *client,
		       const struct arckfs_opened *open, struct arckfs_handle *file);
void arckfs_write_open(const struct arckfs_core *core, const struct client *client, uint32_t index,
		       uint32_t serial, struct arckfs_handle file);
void arckfs_renew_opens(const struct arckfs_core *core, const struct client *client,
			uint32_t serial);

/* find.c */
int arckfs_serve_lookup(struct arckfs_core *core, const struct asker *asker,
			struct arckfs_finding *finding);
int arckfs_serve_name(struct arckfs_core *core, const struct asker *asker,
		      struct arckfs_finding *finding);

/* lease.c */
bool arckfs_may_see(const struct arckfs_core *core, const struct client *client,
		    const struct arckfs_inode_record *record, uint32_t access);
int arckfs_serve_lease(struct arckfs_core *core, const struct asker *asker,
		       const struct arckfs_lease_request *request,
		       struct arckfs_lease_reply *reply);
int arckfs_serve_join(struct arckfs_core *core, const struct asker *asker,
		      const uint64_t tokens[2]);
int arckfs_serve_commit(struct arckfs_core *core, const struct asker *asker, uint64_t token);

/* placement.c */
void arckfs_take_on_node(struct arckfs_core *core, struct client *client, uint32_t node,
			 uint32_t pages, uint8_t role, struct arckfs_grant_reply *reply);
void arckfs_take_stripes(struct arckfs_core *core, struct client *client, uint32_t pages,
			 struct arckfs_grant_reply *reply);

/* grant.c */
struct arckfs_journal_record arckfs_add_grant(struct client *client, uint8_t role,
					      struct arckfs_extent pages,
					      struct arckfs_grant_reply *reply);
uint32_t arckfs_reserve(const struct arckfs_core *core);
uint32_t arckfs_room_for(const struct arckfs_core *core, uint32_t purpose, uint32_t collected);
int arckfs_make_room(struct arckfs_core *core, const struct asker *asker);
uint32_t arckfs_next_granted(const struct arckfs_core *core, const struct client *client,
			     uint32_t from);
struct arckfs_journal_record *arckfs_add_free(struct arckfs_core *core,
					      struct arckfs_journal_record *end, uint32_t page);
void arckfs_free_grant(struct arckfs_core *core, struct client *client);
int arckfs_serve_grant(struct arckfs_core *core, const struct asker *asker,
		       const struct arckfs_grant_request *request,
		       struct arckfs_grant_reply *reply);

/* client.c */
void arckfs_release_client(struct arckfs_core *core, struct client *client);
void arckfs_bury(struct arckfs_core *core, struct client *client);
void arckfs_evict(struct arckfs_core *core, struct client *client);
void arckfs_bury_the_dead(struct arckfs_core *core, const struct asker *asker);
int arckfs_surrender(struct arckfs_core *core, struct client *client, bool forget,
		     const struct asker *asker);
void arckfs_recall_grant(struct client *client);
int arckfs_serve_identify(struct arckfs_core *core, const struct asker *asker, uint64_t group_key,
			  struct arckfs_identify_reply *reply);

/* group.c */
uint32_t arckfs_group_number(uint64_t group);
uint64_t arckfs_choose_group(const struct arckfs_core *core, const struct arckfs_credentials *who,
			     uint64_t key);
void arckfs_note_left_group(struct arckfs_core *core, const struct client *client, uint64_t group);
void arckfs_reach_grants(struct arckfs_core *core, const struct client *client);
void arckfs_free_group_locks(const struct client *client);
bool arckfs_may_write_jointly(const struct arckfs_core *core, const struct client *client,
			      const struct lease *joint);
struct lease *arckfs_next_joint(const struct arckfs_core *core, const struct client *client,
				uint32_t *record);

/* map.c */
bool arckfs_is_mapped(struct arckfs_core *core, uint32_t inode);
int arckfs_recall_copies(struct arckfs_core *core, const struct asker *asker, uint32_t inode,
			 bool to_write);
int arckfs_serve_map(struct arckfs_core *core, const struct asker *asker,
		     const struct arckfs_map_request *request);

/* stores.c */
bool arckfs_is_mapped_writable(struct arckfs_core *core, uint32_t inode,
			       const struct client *except);
void arckfs_expect_stores(struct arckfs_core *core, uint32_t inode);
void arckfs_find_stores(struct arckfs_core *core);
int arckfs_bury_dead_mappers(struct arckfs_core *core, const struct asker *asker, uint32_t inode);
int arckfs_serve_sync(struct arckfs_core *core, const struct asker *asker,
		      const struct arckfs_sync_request *request);

/* cut.c */
int arckfs_serve_cut(struct arckfs_core *core, const struct asker *asker,
		     const struct arckfs_cut_request *request);
bool arckfs_has_cuts_due(struct arckfs_core *core, uint32_t inode);
int arckfs_carry_out_cuts(struct arckfs_core *core, uint32_t inode);
void arckfs_free_cut_pages(struct arckfs_core *core);

/* stamp.c */
void arckfs_take_stamp(const struct arckfs_core *core, struct lease *lease);
void arckfs_take_stamps(const struct arckfs_core *core, const struct client *client);
void arckfs_apply_stamps(struct arckfs_core *core, const struct lease *leader);

/* pin.c */
bool arckfs_hold_file(struct arckfs_core *core, struct client *client, uint32_t index,
		      uint64_t pin);
void arckfs_drop_pins(struct arckfs_core *core, struct client *client);
/* Start with one that is zeroed. */
struct pin_walk {
	uint32_t next_client;
	uint32_t next_index;
	struct client *client; /* these three are of the pin that was found */
	uint32_t index;
	uint32_t kind;
};
bool arckfs_next_file_pin(struct arckfs_core *core, uint32_t inode, struct pin_walk *walk);
void arckfs_hold_snapshots(struct arckfs_core *core, const struct lease *lease);
void arckfs_restore_pins(struct arckfs_core *core, struct client *client);
struct arckfs_extent arckfs_snapshots_of(struct arckfs_core *core, uint32_t inode);
void arckfs_mark_pinned(struct arckfs_core *core, uint64_t *kept);
void arckfs_mark_mapped(struct arckfs_core *core, uint64_t *mapped);
void arckfs_hold_buffers(struct arckfs_core *core, struct client *client);
struct arckfs_extent arckfs_next_buffer(const struct client *client, uint32_t page);

/* orphan.c */
bool arckfs_try_to_clear(struct arckfs_core *core, uint32_t inode);
void arckfs_reap_orphans(struct arckfs_core *core);

/* share.c */
bool arckfs_sweep_shares(struct arckfs_core *core);
struct arckfs_share *arckfs_share_by_key(const struct arckfs_core *core, uint32_t number,
					 uint64_t key);
int arckfs_serve_share(struct arckfs_core *core, const struct asker *asker,
		       const struct arckfs_share_request *request,
		       struct arckfs_share_reply *reply);
int arckfs_serve_import(struct arckfs_core *core, const struct asker *asker,
			const struct arckfs_share_request *request,
			struct arckfs_share_reply *reply);

/* survey.c */
void arckfs_note_delay(struct arckfs_core *core, const struct asker *asker);
void arckfs_note_refusal(struct client *client, const struct arckfs_lock_record *held);
int arckfs_serve_status(struct arckfs_core *core, const struct asker *asker,
			struct arckfs_status_reply *reply);
int arckfs_serve_survey(struct arckfs_core *core, const struct asker *asker,
			const struct arckfs_survey_request *request,
			struct arckfs_survey_reply *reply);

/* permit.c */
void arckfs_delegate_locks(struct arckfs_core *core, struct client *client,
			   const struct arckfs_lock_record *lock, uint64_t key, uint32_t access);
void arckfs_end_lock_delegations(struct arckfs_core *core, const struct client *client,
				 uint32_t inode);

/* lock.c */
int arckfs_set_lock(struct arckfs_core *core, struct arckfs_lock_record wanted);
void arckfs_drop_unowned_locks(struct arckfs_core *core);
uint32_t arckfs_exec_lock_owner(const struct arckfs_core *core, const struct client *client);
void arckfs_unlock_after_exec(struct arckfs_core *core, const struct client *client);
int arckfs_serve_lock(struct arckfs_core *core, const struct asker *asker,
		      const struct arckfs_lock_request *request, struct arckfs_lock_record *reply);

/* The verifier's verdicts are checked; the core's own records are in bounds by construction. */
static inline void arckfs_commit_records(struct arckfs_core *core,
					 const struct arckfs_journal_record *end)
{
	arckfs_journal_commit(core->tables, core->records, end - core->records);
}

/* call.c */
int arckfs_serve_privileged(struct arckfs_core *core, const struct asker *asker,
			    const struct arckfs_privileged_op *request);

#endif
