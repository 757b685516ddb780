/*
 * What the module's files share.
 *
 * Locks are taken in this order: the list of pools or an area's, a pool's `lock`, a view's, and
 * last its `slots_lock`. A client's memory is never touched under any of them, since it
 * may never come.
 */
#pragma once

#include <linux/completion.h>
#include <linux/cred.h>
#include <linux/fs.h>
#include <linux/hashtable.h>
#include <linux/kref.h>
#include <linux/miscdevice.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/seqlock.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>
#include <linux/xarray.h>

#include "controller/abi/ioctl.h"
#include "controller/core/core.h"

enum {
	ARCKFS_SCRATCH_PLACES = 512,
	ARCKFS_PINS_PER_CHUNK = 256,
	ARCKFS_USER_HASH_BITS = 8,
};

/* A charge of high priority goes over a cgroup's limit, where another would wait for reclaim. */
#define ARCKFS_GFP_CHARGED (GFP_ATOMIC | __GFP_ACCOUNT | __GFP_NOMEMALLOC | __GFP_NOWARN)

/* The memory of a pool's DAX devices. */
struct arckfs_medium {
	struct arckfs_piece {
		struct file *file;
		struct dev_pagemap *map;
		char *origin; /* where page 0 would be */
	} regions[ARCKFS_MAX_REGIONS];
	bool flush;
	struct xarray poisoned; /* by frame number, the pages that machine checks have reported */
	seqcount_t puts;	/* lets a fault read an owner whole */
};

/* What one client can touch, and what it has. */
struct arckfs_view {
	struct mutex lock;
	struct address_space *mapping; /* null once the client is dead */
	struct rb_root reaches;
	struct rb_root mapped; /* reaches too, in the part of the view that is for those */
	void *group;	       /* the memory of its trust group */
	struct xarray shares;  /* an arckfs_gift for each that it has been given */
	u32 pins_used;
	struct arckfs_extent *pins[ARCKFS_MAX_PINS / ARCKFS_PINS_PER_CHUNK]; /* null until used */
	bool paused;
	bool cut_off;	    /* its granted pages are out of reach at `home`, though not elsewhere */
	bool abandoned;	    /* the pool's memory is gone */
	unsigned long home; /* the address of the client's first mapping, which the library uses */
	wait_queue_head_t resumed;

	struct page *scratch;	 /* null until it is needed */
	pgoff_t *scratch_places; /* a ring of ARCKFS_SCRATCH_PLACES, made with that */
	unsigned long scratch_count;
};

/* A share, as one client has it. */
struct arckfs_gift {
	struct hlist_node in_share; /* under the pool's lock */
	struct arckfs_client *client;
	struct page *page;
};

/* What backs a control area. */
struct arckfs_area {
	struct mutex growing;
	struct xarray pages; /* those that are backed; they stay until the client is freed */
	struct page *blank;
	/* At least so many entries of these arrays are backed. */
	u32 leases;
	u32 opens;
	u32 pins;
	bool has_lock_logs;
};

struct arckfs_client {
	struct kref refs; /* its mapping, its place in the pool, and each request */
	struct arckfs_platform *pool;
	u32 number;
	u32 pid;
	struct arckfs_user *payer; /* who made it; null if it got no place */
	struct mem_cgroup *cgroup; /* which is charged for its memory */
	bool dead;
	struct arckfs_control *control; /* it moves, so it is used only under the pool's lock */
	struct arckfs_area area;
	struct arckfs_view view;
	DECLARE_BITMAP(queued, ARCKFS_MAX_WORKERS);

	/* Under the pool's lock. */
	bool admitted;
	const struct cred *identified;
	u32 group;
	struct hlist_node in_group;
};

/* The way to the verifier. */
struct arckfs_link {
	struct pid *
		verifier; /* null while there is none; set under the pool's lock and `slots_lock` */
	wait_queue_head_t ended;
	wait_queue_head_t offered; /* its idle threads */
	atomic_t offers;
	u64 heard_ns; /* when it last called */
};

/* One pool. */
struct arckfs_platform {
	struct kref refs; /* the list, each open node, each client and keeper, and the verifier */
	struct list_head in_list;
	dev_t device;
	char name[sizeof(ARCKFS_NODE_PREFIX) + sizeof_field(struct arckfs_serving, name)];
	struct miscdevice node;
	struct arckfs_description description;
	struct arckfs_medium medium;
	struct arckfs_link link;

	struct mutex lock; /* held to run the core */
	struct arckfs_tables tables;
	struct arckfs_sharing *sharing;
	struct arckfs_core *core; /* null once the pool has ended */
	bool may_block;		  /* the lock's holder is the pool's thread, or the verifier */
	u64 planned_ns;		  /* when the thread is next to run the core */
	struct arckfs_given_share {
		struct page *page; /* null until it is first given */
		struct hlist_head gifts;
		atomic_t keepers;
	} * shares;
	struct {
		struct arckfs_group *memory;
		struct hlist_head members;
	} groups[ARCKFS_GROUP_NUMBERS];

	spinlock_t slots_lock;
	struct arckfs_client *clients[ARCKFS_MAX_CLIENTS];
	DECLARE_BITMAP(taken, ARCKFS_MAX_CLIENTS); /* also by those who died with the machine */
	u32 taken_count;
	struct arckfs_headcount heads;
	DECLARE_HASHTABLE(users, ARCKFS_USER_HASH_BITS);
	bool closed;
	int lost; /* why the pool was abandoned, as a negative errno; or zero */
	u64 evictions;
	struct arckfs_eviction recent_evictions[ARCKFS_RECENT_EVICTIONS];

	atomic64_t requests;
	struct task_struct *thread;
	wait_queue_head_t work;
	bool stirred;
	bool keeper_closed;
	bool has_deaths;
	DECLARE_BITMAP(died, ARCKFS_MAX_CLIENTS); /* and the core has yet to hear of it */
	struct completion finished;
};

/* Of an address in a medium. */
static inline unsigned long arckfs_frame_at(const void *address)
{
	return PHYS_PFN((unsigned long)address - PAGE_OFFSET);
}

static inline bool arckfs_is_poisoned(struct arckfs_medium *medium, unsigned long frame)
{
	return !xa_empty(&medium->poisoned) && xa_load(&medium->poisoned, frame);
}

/* For tracepoints. */
static inline u32 arckfs_node_number(const struct arckfs_platform *pool)
{
	return new_encode_dev(MKDEV(MISC_MAJOR, pool->node.minor));
}

/* Under the pool's lock. Null for a client that died with the machine. */
static inline struct arckfs_client *arckfs_client_at(struct arckfs_platform *pool, u32 number)
{
	return smp_load_acquire(&pool->clients[number]);
}

/* module.c. A file with an inode of its own, which no path can open. */
struct file *arckfs_new_file(const char *name, const struct file_operations *operations,
			     void *data);
/* Its release calls this. */
void arckfs_file_released(void);

/* pool.c */
struct arckfs_platform *arckfs_serve_pool(const struct arckfs_serving *serving);
int arckfs_stop_pool(dev_t device, bool unless_served);
void arckfs_remove_pools(void);
void arckfs_put_pool(struct arckfs_platform *pool);
/* Calls `visit` under the list's lock. It may abandon the pool that it is given. */
void arckfs_for_each_pool(void (*visit)(struct arckfs_platform *pool, void *data), void *data);
/*
 * Stops a pool that may be in use, leaving it as a crash would. On return neither the module nor a
 * client can touch its memory. Caller holds the list's lock.
 */
void arckfs_abandon_pool(struct arckfs_platform *pool, int reason);

/* removal.c. Caller holds the list's lock, and lists the device's pool before it lets go. */
int arckfs_watch_device(const struct file *file);
void arckfs_unwatch_devices(void);

/* poison.c */
void arckfs_watch_poison(void);
void arckfs_unwatch_poison(void);

/* health.c */
long arckfs_report_health(struct arckfs_platform *pool, struct arckfs_health __user *out);

/* medium.c */
int arckfs_medium_open(struct arckfs_medium *medium, const struct file *first,
		       unsigned long address, const struct arckfs_geometry *geometry);
void arckfs_medium_close(struct arckfs_medium *medium);

/* client.c */
extern const struct file_operations arckfs_node_operations;
/* Returns a reference, or null. It needs no lock. */
struct arckfs_client *arckfs_get_client(struct arckfs_platform *pool, u32 number);
void arckfs_put_client(struct arckfs_client *client);
/* Fails all the client's calls from now on. Caller holds the lock of its pool, which is closed. */
void arckfs_abandon_client(struct arckfs_client *client);

/*
 * Returns zeroed memory for kfree(), charged to the client's cgroup if that can be done with no
 * reclaim: the caller may hold the pool's lock. `flags` are for when it cannot.
 */
void *arckfs_alloc_for(const struct arckfs_client *client, size_t bytes, gfp_t flags);

/* users.c. These take `slots_lock`. */
/* Gives the caller's new client its number, and the pool a reference to it. */
int arckfs_take_place(struct arckfs_client *client);
void arckfs_count_death(struct arckfs_client *client);
/* Returns the pool's reference to the client that was there, or null. */
struct arckfs_client *arckfs_free_place(struct arckfs_platform *pool, u32 number);
/* Returns the caller's record, or an error. */
struct arckfs_user *arckfs_count_keeper(struct arckfs_platform *pool);
void arckfs_uncount_keeper(struct arckfs_platform *pool, struct arckfs_user *payer);
long arckfs_take_census(struct arckfs_platform *pool, struct arckfs_census __user *out);

/* area.c. Those that back pages are for the client's own threads, with none of the locks held. */
/* The caller must destroy the area even if this fails. */
int arckfs_area_init(struct arckfs_client *client);
void arckfs_area_destroy(struct arckfs_client *client);
/* Does nothing for a page past the area. */
int arckfs_area_back_page(struct arckfs_client *client, pgoff_t index);
/* Backs all that the core may store to as it serves such a request. */
int arckfs_area_back_for(struct arckfs_client *client, u32 op);
/* The worker's `call`. It needs no lock. */
u64 arckfs_area_call_of(struct arckfs_client *client, u32 worker);

/* Null unless it is backed. */
static inline struct page *arckfs_area_page(struct arckfs_client *client, pgoff_t index)
{
	return xa_load(&client->area.pages, index);
}

/* view.c */
extern const struct vm_operations_struct arckfs_view_operations;
int arckfs_view_init(struct arckfs_view *view);
void arckfs_view_destroy(struct arckfs_view *view);
int arckfs_view_add_share(struct arckfs_view *view, u32 share, struct arckfs_gift *gift);
void arckfs_view_set_group(struct arckfs_view *view, void *memory);
void arckfs_view_remove_share(struct arckfs_view *view, u32 share);
void arckfs_view_unmap_page(struct arckfs_view *view, u32 page);
void arckfs_view_abandon(struct arckfs_view *view);

/* request.c */
long arckfs_ask(struct arckfs_client *client, const struct arckfs_asking *asking);
long arckfs_nudge(struct arckfs_client *client, u32 nudges);

/* thread.c */
int arckfs_run_pool(void *pool);
/* Has the pool's thread look at it soon. */
void arckfs_stir(struct arckfs_platform *pool);
/* Lets go of the pool's lock, and leaves to its thread whatever the core now has to do. */
void arckfs_leave_core(struct arckfs_platform *pool);
void arckfs_report_death(struct arckfs_client *client);
void arckfs_report_closed_keeper(struct arckfs_platform *pool);

/* Under the pool's lock: whether the core can still be called. */
static inline bool arckfs_has_core(const struct arckfs_platform *pool)
{
	return pool->core && !READ_ONCE(pool->lost);
}

/* share.c */
/*
 * Under the pool's lock, for a client that is leaving the pool. Its view keeps the gifts: a dead
 * client maps nothing, and one of an abandoned pool goes on using them.
 */
void arckfs_unlink_gifts(struct arckfs_client *client);
long arckfs_keep(struct arckfs_client *client, const struct arckfs_keeping *keeping);

/* upcall.c */
/* Caller holds the pool's lock. */
void arckfs_link_attach(struct arckfs_platform *pool);
void arckfs_link_detach(struct arckfs_platform *pool);
bool arckfs_link_await_end(struct arckfs_platform *pool, long jiffies_left);
void arckfs_link_kill(struct arckfs_platform *pool);
long arckfs_link_next(struct arckfs_platform *pool, struct arckfs_inbox __user *inbox);
long arckfs_link_reserve(struct arckfs_platform *pool, struct arckfs_reserving __user *reserving);
long arckfs_link_commit(struct arckfs_platform *pool, const struct arckfs_verdict __user *verdict);
long arckfs_link_answer(struct arckfs_platform *pool, const struct arckfs_upcall __user *answer);
