/*
 * A client that cannot map the pool's own pages keeps a copy of the file instead. Others wait until
 * it has given that up, which it does when asked.
 *
 * Its requests are not put behind the asker's, since it needs a lease to write the copy back. One
 * that takes too long is passed by. It is told so in its pin, and then merges its stores with what
 * others have written.
 */
#include "controller/core/pins/pins.h"

/* A holder cannot write its copy back while there is no verifier, so that time does not count. */
static bool has_kept_too_long(struct pins *pins, const struct client *holder,
			      const struct request *request)
{
	struct pool *pool = pins->pool;
	const uint64_t arrived_ns = request->origin->arrived_ns;
	const uint64_t excused_ns =
		pool->verifier_since_ns > arrived_ns ? pool->verifier_since_ns - arrived_ns : 0;

	return pool->policy.enforcing && arckfs_uid_of(holder) && !arckfs_need_verifier(pool) &&
	       !arckfs_may_wait(request, excused_ns + pool->policy.term_ns);
}

int arckfs_recall_copies(struct pins *pins, struct request *request, uint32_t inode, bool to_write)
{
	struct pin_walk pin = {.inode = inode,
			       .kinds = PINS_COPIES & (to_write ? ~0 : PINS_WRITABLE)};
	int result = 0;

	while (arckfs_next_pin(pins, &pin)) {
		uint64_t *held = pin.client->pins->copies_held;
		uint64_t *listed = &pin.client->control->pins[pin.index];
		uint64_t word = LOAD_ONCE(*listed);

		if (pin.client == request->client || !(word & ARCKFS_COPY_HELD) ||
		    !arckfs_test_bit(held, pin.index))
			continue;
		__atomic_compare_exchange_n(listed, &word, word | ARCKFS_COPY_WANTED, false,
					    __ATOMIC_SEQ_CST, __ATOMIC_RELAXED);
		if (has_kept_too_long(pins, pin.client, request)) {
			arckfs_clear_bit(held, pin.index);
			__atomic_fetch_and(listed, ~ARCKFS_COPY_HELD, __ATOMIC_SEQ_CST);
			continue;
		}
		if (result)
			continue;
		arckfs_note_contended(request, inode);
		request->standing->holder = 1 + pin.client->number;
		/* A holder that ends its pin altogether does not say so. */
		arckfs_back_off(&pins->pool->queues, request->origin->arrived_ns);
		result = arckfs_wait_for(pin.client, ARCKFS_WAIT_HOLDER);
	}
	return result;
}
