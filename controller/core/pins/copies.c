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
	const struct arckfs_policy *policy = &pins->pool->policy;

	if (!arckfs_verifier_present(pins->pool->platform))
		pins->unverified_ns = arckfs_now_ns();
	return policy->enforcing && arckfs_uid_of(holder) &&
	       arckfs_waited_ns(request) >= policy->term_ns &&
	       arckfs_now_ns() - pins->unverified_ns >= policy->term_ns;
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
			held[pin.index / 64] &= ~(1ULL << pin.index % 64);
			__atomic_fetch_and(listed, ~ARCKFS_COPY_HELD, __ATOMIC_SEQ_CST);
			continue;
		}
		request->contended = inode;
		request->holder = 1 + pin.client->number;
		result = ARCKFS_WAIT_HOLDER;
	}
	return result;
}
