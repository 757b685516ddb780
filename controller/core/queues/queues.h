/*
 * Queues: who waits for what. A waiter is a request, an upcall or a chore. It has a spot in each
 * queue that it waits in, and perhaps a time at which to look again. Nothing looks at it until
 * then.
 */
#pragma once

#include "controller/core/platform/list.h"
#include "controller/core/platform/platform.h"

enum arckfs_queue_kind {
	/* These are taken in turn. When a waiter leaves, the next is woken. */
	ARCKFS_FILE_TURN = 1, /* by inode */
	ARCKFS_GRANT_TURN,    /* by client: to read, pause or free its granted pages */
	ARCKFS_GROUP_TURN,    /* the same, by trust group */
	ARCKFS_PRIVILEGED_TURN,
	ARCKFS_SPACE_TURN,
	/* These wait for an event, which wakes them all. */
	ARCKFS_ON_CLIENT,   /* it has stepped aside or died, or an upcall about it has ended */
	ARCKFS_ON_VERIFIER, /* one has arrived */
	ARCKFS_ON_FREEING,  /* an upcall that frees space has ended */
	/* These are only looked through. */
	ARCKFS_FOR_LOCKS_ON, /* by inode */
	ARCKFS_FOR_LOCKS_OF, /* by the share that is to own the lock */
};

struct arckfs_spot {
	struct arckfs_item node;
	uint64_t queue;
	struct arckfs_waiter *waiter;
};

struct arckfs_waiter {
	void (*resume)(struct arckfs_waiter *waiter); /* is called when it has been woken */
	uint64_t rank;				      /* the lower, the more senior */
	uint64_t order;				      /* of arrival, among equals */
	struct arckfs_item woken;
	uint64_t round; /* in which it was put off */
	struct arckfs_item timed;
	uint64_t due_ns;
	struct arckfs_spot *spots;
	uint32_t spot_count;
};

enum {
	ARCKFS_MAX_SPOTS = 8 /* of a request or a chore */
};

#define ARCKFS_NEVER (~0ULL)

#ifndef __cplusplus

/* Every request's rank is between these. */
#define JOB_RANK 0
#define CHORE_RANK (~0ULL)
#define QUEUE_BUCKETS 2048

struct queues {
	struct arckfs_list woken;   /* the most senior first */
	struct arckfs_list put_off; /* chores, and steps that have let others go first */
	struct arckfs_list timed;   /* the soonest first */
	struct arckfs_waiter *offered;
	uint64_t arrivals;
	uint64_t round;
	struct arckfs_list buckets[QUEUE_BUCKETS]; /* of spots, the most senior first */
};

/* The queues that a waiter was in before its present offer. */
struct offer {
	struct arckfs_waiter was; /* only its rank and order */
	uint64_t queues[ARCKFS_MAX_SPOTS];
	uint32_t count;
};

static inline uint64_t arckfs_queue(enum arckfs_queue_kind kind, uint32_t number)
{
	return (uint64_t)kind << 32 | number;
}

static inline uint64_t arckfs_turn_at(uint32_t inode)
{
	return arckfs_queue(ARCKFS_FILE_TURN, inode);
}

/* ---- A waiter's life ---- */

void arckfs_init_waiter(struct queues *queues, struct arckfs_waiter *waiter, uint64_t rank,
			struct arckfs_spot *spots, void (*resume)(struct arckfs_waiter *));
/* Gives the waiter a spot, unless it has one there. There is room for it. */
void arckfs_join(struct queues *queues, struct arckfs_waiter *waiter, uint64_t queue);
/* Takes the waiter out of everything, and wakes those whose turn it then is. */
void arckfs_leave(struct queues *queues, struct arckfs_waiter *waiter);
/*
 * Around each offer of a request or a chore, which is then the current waiter. It keeps only the
 * spots that it asks for again. It may have been freed by the end.
 */
void arckfs_begin_offer(struct queues *queues, struct arckfs_waiter *waiter, struct offer *offer);
void arckfs_end_offer(struct queues *queues, const struct offer *offer);

/* ---- What the current waiter waits for ---- */

/* Done if nobody more senior is in the queue; otherwise it joins. */
ARCKFS_RESULT arckfs_await_turn(struct queues *queues, uint64_t queue);
/* Joins the queue, and returns `wait`. */
ARCKFS_RESULT arckfs_wait_in(struct queues *queues, uint64_t queue, enum arckfs_wait wait);
/* Lets others go first. */
ARCKFS_RESULT arckfs_yield(struct queues *queues);
/* Has it woken by that time, whatever else happens. */
void arckfs_wake_by(struct queues *queues, uint64_t due_ns);
/* The same, after as long again as has passed since then: for an event that may go unreported. */
void arckfs_back_off(struct queues *queues, uint64_t since_ns);

/* ---- Waking ---- */

/* Walk one queue, the most senior first, to null. */
struct arckfs_spot *arckfs_first_in(const struct queues *queues, uint64_t queue);
struct arckfs_spot *arckfs_next_in(const struct arckfs_spot *spot);
void arckfs_wake(struct queues *queues, struct arckfs_waiter *waiter);
void arckfs_wake_all(struct queues *queues, uint64_t queue);
/* Resumes all who have been woken or are due, and some of those who were put off. */
void arckfs_resume_waiters(struct queues *queues);
/* When that should next be called: zero for at once, or ARCKFS_NEVER. */
uint64_t arckfs_next_due(const struct queues *queues);

#endif
