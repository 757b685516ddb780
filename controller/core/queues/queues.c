#include "controller/core/queues/queues.h"

#define MIN_BACK_OFF_NS 2000
#define MAX_BACK_OFF_NS 1000000000
#define PUT_OFF_AT_ONCE 8 /* so that new requests are soon seen */

static bool is_senior(const struct arckfs_waiter *one, const struct arckfs_waiter *other)
{
	return one->rank != other->rank ? one->rank < other->rank : one->order < other->order;
}

static uint32_t bucket_number(uint64_t queue)
{
	return (queue * 0x9e3779b97f4a7c15 >> 32) % QUEUE_BUCKETS;
}

static struct arckfs_spot *next_spot_of(const struct arckfs_item *node, uint64_t queue)
{
	while (node && CONTAINER(node, arckfs_spot, node)->queue != queue)
		node = node->next;
	return CONTAINER(node, arckfs_spot, node);
}

struct arckfs_spot *arckfs_first_in(const struct queues *queues, uint64_t queue)
{
	return next_spot_of(queues->buckets[bucket_number(queue)].first, queue);
}

struct arckfs_spot *arckfs_next_in(const struct arckfs_spot *spot)
{
	return next_spot_of(spot->node.next, spot->queue);
}

/*
 * Inserts a node in a list that is in order. A waiter mostly belongs near one end or the other, so
 * the search closes in from both.
 */
static void insert_in_order(struct arckfs_list *list, struct arckfs_item *node,
			    bool (*precedes)(const struct arckfs_item *,
					     const struct arckfs_item *))
{
	struct arckfs_item *front = list->first;
	struct arckfs_item *back = list->last;

	for (; back && precedes(node, back); front = front->next, back = back->previous) {
		if (precedes(node, front)) {
			arckfs_insert(list, node, front);
			return;
		}
	}
	arckfs_insert(list, node, back ? back->next : NULL);
}

static bool spot_precedes(const struct arckfs_item *one, const struct arckfs_item *other)
{
	return is_senior(CONTAINER(one, arckfs_spot, node)->waiter,
			 CONTAINER(other, arckfs_spot, node)->waiter);
}

static bool woken_precedes(const struct arckfs_item *one, const struct arckfs_item *other)
{
	return is_senior(CONTAINER(one, arckfs_waiter, woken),
			 CONTAINER(other, arckfs_waiter, woken));
}

static bool timed_precedes(const struct arckfs_item *one, const struct arckfs_item *other)
{
	return CONTAINER(one, arckfs_waiter, timed)->due_ns <
	       CONTAINER(other, arckfs_waiter, timed)->due_ns;
}

void arckfs_init_waiter(struct queues *queues, struct arckfs_waiter *waiter, uint64_t rank,
			struct arckfs_spot *spots, void (*resume)(struct arckfs_waiter *))
{
	*waiter = (struct arckfs_waiter){
		.resume = resume, .rank = rank, .order = ++queues->arrivals, .spots = spots};
}

void arckfs_join(struct queues *queues, struct arckfs_waiter *waiter, uint64_t queue)
{
	struct arckfs_spot *spot = waiter->spots;

	for (; spot < waiter->spots + waiter->spot_count; spot++)
		if (spot->queue == queue)
			return;
	waiter->spot_count++;
	*spot = (struct arckfs_spot){.queue = queue, .waiter = waiter};
	insert_in_order(&queues->buckets[bucket_number(queue)], &spot->node, spot_precedes);
}

static void put_off(struct queues *queues, struct arckfs_waiter *waiter)
{
	waiter->round = queues->round;
	arckfs_append(&queues->put_off, &waiter->woken);
}

void arckfs_wake(struct queues *queues, struct arckfs_waiter *waiter)
{
	if (waiter->woken.list)
		return;
	if (waiter->rank == CHORE_RANK)
		put_off(queues, waiter);
	else
		insert_in_order(&queues->woken, &waiter->woken, woken_precedes);
}

void arckfs_wake_all(struct queues *queues, uint64_t queue)
{
	for (struct arckfs_spot *spot = arckfs_first_in(queues, queue); spot;
	     spot = arckfs_next_in(spot))
		arckfs_wake(queues, spot->waiter);
}

/* Wakes whoever is first in a queue that `gone` was in, if it was behind that. */
static void pass_turn(struct queues *queues, uint64_t queue, const struct arckfs_waiter *gone)
{
	const struct arckfs_spot *first =
		queue >> 32 < ARCKFS_ON_CLIENT ? arckfs_first_in(queues, queue) : NULL;

	if (first && is_senior(gone, first->waiter))
		arckfs_wake(queues, first->waiter);
}

void arckfs_leave(struct queues *queues, struct arckfs_waiter *waiter)
{
	arckfs_unlink(&waiter->woken);
	arckfs_unlink(&waiter->timed);
	while (waiter->spot_count) {
		struct arckfs_spot *spot = &waiter->spots[--waiter->spot_count];

		arckfs_unlink(&spot->node);
		pass_turn(queues, spot->queue, waiter);
	}
}

void arckfs_begin_offer(struct queues *queues, struct arckfs_waiter *waiter, struct offer *offer)
{
	queues->offered = waiter;
	offer->was.rank = waiter->rank;
	offer->was.order = waiter->order;
	arckfs_unlink(&waiter->timed);
	for (offer->count = 0; offer->count < waiter->spot_count; offer->count++) {
		offer->queues[offer->count] = waiter->spots[offer->count].queue;
		arckfs_unlink(&waiter->spots[offer->count].node);
	}
	waiter->spot_count = 0;
}

void arckfs_end_offer(struct queues *queues, const struct offer *offer)
{
	queues->offered = NULL;
	for (uint32_t i = 0; i < offer->count; i++)
		pass_turn(queues, offer->queues[i], &offer->was);
}

int arckfs_yield(struct queues *queues)
{
	put_off(queues, queues->offered);
	return ARCKFS_WAIT_RETRY;
}

void arckfs_wake_by(struct queues *queues, uint64_t due_ns)
{
	struct arckfs_waiter *waiter = queues->offered;

	if (waiter->timed.list && waiter->due_ns <= due_ns)
		return;
	arckfs_unlink(&waiter->timed);
	waiter->due_ns = due_ns;
	insert_in_order(&queues->timed, &waiter->timed, timed_precedes);
}

void arckfs_back_off(struct queues *queues, uint64_t since_ns)
{
	const uint64_t now_ns = arckfs_now_ns();
	const uint64_t delay_ns = now_ns - since_ns + MIN_BACK_OFF_NS;

	arckfs_wake_by(queues, now_ns + (delay_ns < MAX_BACK_OFF_NS ? delay_ns : MAX_BACK_OFF_NS));
}

/* Looking is no substitute for a turn, so some spots are kept for turns, and the last for space. */
static uint32_t spots_for(uint64_t queue)
{
	if (queue >> 32 == ARCKFS_SPACE_TURN)
		return ARCKFS_MAX_SPOTS;
	return ARCKFS_MAX_SPOTS - (queue >> 32 < ARCKFS_ON_CLIENT ? 1 : 3);
}

/* One that waits for more things than it has spots for finds out about the rest by looking. */
int arckfs_wait_in(struct queues *queues, uint64_t queue, enum arckfs_wait wait)
{
	if (queues->offered->spot_count < spots_for(queue))
		arckfs_join(queues, queues->offered, queue);
	else
		arckfs_wake_by(queues, arckfs_now_ns() + MAX_BACK_OFF_NS / 1000);
	return wait;
}

int arckfs_await_turn(struct queues *queues, uint64_t queue)
{
	const struct arckfs_spot *first = arckfs_first_in(queues, queue);

	if (!first || !is_senior(first->waiter, queues->offered))
		return 0;
	return arckfs_wait_in(queues, queue, ARCKFS_WAIT_TURN);
}

static void resume_first(struct arckfs_list *list)
{
	struct arckfs_waiter *waiter = CONTAINER(list->first, arckfs_waiter, woken);

	arckfs_unlink(&waiter->woken);
	waiter->resume(waiter);
}

void arckfs_resume_waiters(struct queues *queues)
{
	const uint64_t now_ns = queues->timed.first ? arckfs_now_ns() : 0;

	for_each_in(waiter, &queues->timed, arckfs_waiter, timed) {
		if (waiter->due_ns > now_ns)
			break;
		arckfs_unlink(&waiter->timed);
		arckfs_wake(queues, waiter);
	}
	queues->round++;
	for (uint32_t left = PUT_OFF_AT_ONCE;; left--) {
		while (queues->woken.first)
			resume_first(&queues->woken);
		if (!left || !queues->put_off.first ||
		    CONTAINER(queues->put_off.first, arckfs_waiter, woken)->round == queues->round)
			return;
		resume_first(&queues->put_off);
	}
}

uint64_t arckfs_next_due(const struct queues *queues)
{
	if (queues->woken.first || queues->put_off.first)
		return 0;
	return queues->timed.first ? CONTAINER(queues->timed.first, arckfs_waiter, timed)->due_ns
				   : ARCKFS_NEVER;
}
