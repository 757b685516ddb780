/* What passes between a controller and its core: requests one way, and jobs for the verifier back.
 */
#pragma once

#include "controller/core/queues/queues.h"

/* A request, from when it is submitted until it is answered. Its controller owns the memory. */
struct arckfs_pending {
	struct arckfs_origin origin;
	struct arckfs_request request; /* the controller's own copy */
	struct arckfs_reply reply;

	/* The rest is the core's. Each offer decides afresh, but for what is noted here. */
	struct arckfs_spot spots[ARCKFS_MAX_SPOTS];
	struct arckfs_standing {
		struct arckfs_waiter waiter;
		struct arckfs_core *core;
		struct arckfs_item of_client;
		struct arckfs_job *job; /* that the verifier is to carry out for it */

		/* What its last offer came to, for surveys. */
		int wait;
		uint32_t inode;
		uint32_t holder; /* 1 + the number of a client that is in its way, or zero */
		bool wants_space;

		/* Steps that it must take only once. */
		uint64_t noticed_ns;   /* when it had the dead reported */
		uint64_t recalled_ns;  /* when it began to take back others' pages */
		uint64_t freeing_mark; /* the last job that it has had posted to free space */
		uint32_t sweeps;       /* that it may yet make, plus one; zero before the first */
		bool surrendered;
		bool expected_stores;
		int32_t refusal;		/* from a job, to be given once it has made room */
		struct arckfs_lock_record lock; /* that it waits for, as checked */
	} standing;
};

/* An upcall, from when it is posted until it is finished. The core owns the memory. */
struct arckfs_job {
	struct arckfs_upcall upcall;
	struct arckfs_credentials who; /* these two are as its kind says */
	uint32_t *numbers;

	/* The rest is the core's. */
	struct arckfs_waiter waiter; /* it runs once it is first in each of its queues */
	struct arckfs_item stage;
	struct arckfs_item freeing;
	/* Are called each time that it is taken, and when it has been carried out. */
	void (*prepare)(struct arckfs_job *job);
	void (*finish)(struct arckfs_job *job, int result);
	struct pool *pool;
	void *part; /* these two are for those functions */
	void *subject;
	struct arckfs_pending *asker; /* null if there is none, or it has gone */
	struct arckfs_promise *promises;
	uint64_t taken_ns; /* zero until it is */
	bool committed;
};
