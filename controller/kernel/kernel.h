/*
 * What the module's files share.
 *
 * Locks are taken in this order: the list of pools, a pool's `lock`, its link's, a view's, and last
 * its `slots_lock`. A client's memory is never touched under any of them, since it may never come.
 */
#pragma once

#include <linux/completion.h>
#include <linux/cred.h>
#include <linux/fs.h>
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
	ARCKFS_SCRATCH_PLACES = 512
};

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
	struct xarray shares;  /* the pages of those that it has been given */
	u32 pins_used;
	struct arckfs_extent pins[ARCKFS_MAX_PINS];
	bool paused;
	bool abandoned;	    /* the pool's memory is gone */
	unsigned long home; /* the address of the client's first mapping, which the library uses */
	wait_queue_head_t resumed;

	void *scratch;
	pgoff_t scratch_places[ARCKFS_SCRATCH_PLACES]; /* a ring */
	unsigned long scratch_count;
};

struct arckfs_client {
	struct kref refs; /* its mapping, its place in the pool, and each request */
	struct arckfs_platform *pool;
	u32 number;
	u32 pid;
	kuid_t payer; /* who made it */
	bool dead;
	struct arckfs_control *control;
	struct arckfs_view view;
	DECLARE_BITMAP(queued, ARCKFS_MAX_WORKERS);

	/* Under the pool's lock. */
	bool admitted;
	const struct cred *identified;
	u32 group;
};

/* The way to the verifier. It carries one upcall at a time. */
struct arckfs_link {
	struct mutex lock;
	wait_queue_head_t changed;
	struct pid *verifier; /* null while there is none; set under `slots_lock` too */
	enum {
		LINK_IDLE,
		LINK_POSTED,
		LINK_TAKEN,
		LINK_ANSWERED
	} state;
	bool committed;
	u64 heard_ns; /* when the verifier last called */
	struct arckfs_upcall upcall;
	const u32 *groups;
	const u32 *numbers;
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
	struct arckfs_core *core;
	struct list_head queue; /* of requests, the most senior first */
	void **share_pages;
	atomic_t *share_keepers;
	struct {
		struct arckfs_group *memory;
		u32 members;
	} groups[ARCKFS_GROUP_NUMBERS];

	spinlock_t slots_lock;
	struct arckfs_client *clients[ARCKFS_MAX_CLIENTS];
	DECLARE_BITMAP(taken, ARCKFS_MAX_CLIENTS); /* also by those who died with the machine */
	struct list_head keepers;
	struct list_head arrivals;
	bool closed;
	int lost; /* why the pool was abandoned, as a negative errno; or zero */
	u64 evictions;
	struct arckfs_eviction recent_evictions[ARCKFS_RECENT_EVICTIONS];

	atomic64_t requests;
	struct task_struct *thread;
	wait_queue_head_t work;
	bool stirred;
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

/* view.c */
extern const struct vm_operations_struct arckfs_view_operations;
int arckfs_view_init(struct arckfs_view *view);
void arckfs_view_destroy(struct arckfs_view *view);
int arckfs_view_add_share(struct arckfs_view *view, u32 share, void *page);
void arckfs_view_set_group(struct arckfs_view *view, void *memory);
void arckfs_view_remove_share(struct arckfs_view *view, u32 share);
void arckfs_view_unmap_page(struct arckfs_view *view, u32 page);
void arckfs_view_abandon(struct arckfs_view *view);

/* request.c */
long arckfs_ask(struct arckfs_client *client, const struct arckfs_asking *asking);
long arckfs_nudge(struct arckfs_client *client, u32 nudges);
int arckfs_run_pool(void *pool);
/* Has the pool's thread tend it soon. */
void arckfs_stir(struct arckfs_platform *pool);

/* share.c */
long arckfs_keep(struct arckfs_client *client, const struct arckfs_keeping *keeping);

/* upcall.c */
void arckfs_link_attach(struct arckfs_platform *pool);
void arckfs_link_detach(struct arckfs_platform *pool);
bool arckfs_link_await_end(struct arckfs_platform *pool, long jiffies_left);
void arckfs_link_kill(struct arckfs_platform *pool);
long arckfs_link_next(struct arckfs_platform *pool, struct arckfs_inbox __user *inbox);
long arckfs_link_commit(struct arckfs_platform *pool, struct arckfs_verdict __user *verdict);
long arckfs_link_answer(struct arckfs_platform *pool, const struct arckfs_upcall __user *answer);
