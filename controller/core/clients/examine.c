/*
 * Tells an evicted client's threads whether their changes happened.
 *
 * A thread notes which words decide its change, checks that it has not been evicted, stores them,
 * and checks again. If it has been evicted by then, it cannot tell whether the stores reached the
 * pool or the scratch page. It waits for a digest of what the pool holds there, and keeps its
 * locks meanwhile, so nobody else has stored to those words.
 */
#include "controller/core/clients/clients.h"

#define WORDS_AT_ONCE 16

/* Whether the client could store to the page, and so load it. No change is decided by data. */
static bool may_decide(const struct leases *leases, const struct client *client, uint64_t page)
{
	const struct arckfs_tables *tables = client->pool->tables;
	const struct lease *lease;
	uint32_t role;

	if (!arckfs_is_usable(tables, page))
		return false;
	if (arckfs_granted_to_group(tables, client->number, page) ||
	    arckfs_owns(tables, client->number, ARCKFS_LOG, page))
		return true;
	role = tables->owners[page].role;
	if (role != ARCKFS_INODE && role != ARCKFS_INDEX && role != ARCKFS_DIRECTORY)
		return false;
	lease = arckfs_lease_of(leases, client, tables->owners[page].owner);
	return lease && lease->mode == ARCKFS_WRITE && lease->access == ARCKFS_CONTENTS;
}

/* Zero, whatever the reason, unless the words are the client's to see and can be loaded. */
static uint64_t digest_of(const struct leases *leases, const struct client *client,
			  uint64_t deciding)
{
	const struct arckfs_tables *tables = client->pool->tables;
	const uint64_t page = (deciding << 16 >> 16) / ARCKFS_PAGE_BYTES;
	uint32_t at = deciding % ARCKFS_PAGE_BYTES;
	uint32_t left = deciding >> 48;
	uint64_t digest = deciding;

	if (at % 8 || at + left * 8 > ARCKFS_PAGE_BYTES || !may_decide(leases, client, page))
		return 0;
	while (left) {
		const uint32_t count = arckfs_min(left, WORDS_AT_ONCE);
		uint64_t words[WORDS_AT_ONCE];

		if (!arckfs_load_untrusted(words, arckfs_page(tables, page) + at, count * 8))
			return 0;
		for (uint32_t i = 0; i < count; i++)
			digest = arckfs_digest(digest, words[i]);
		at += count * 8;
		left -= count;
	}
	return digest;
}

void arckfs_examine(const struct leases *leases, const struct client *client)
{
	struct arckfs_control *control = client->control;
	const uint64_t evicted = LOAD_ONCE(control->evicted);

	/* By a second time, a log may have been replayed and erased. */
	if (LOAD_ONCE(control->examined) == evicted)
		return;
	for (uint32_t i = 0, workers = arckfs_workers_of(client); i < workers; i++) {
		struct arckfs_worker *worker = &control->workers[i];

		if (LOAD_ONCE(worker->announced))
			STORE_ONCE(worker->found,
				   digest_of(leases, client, LOAD_ONCE(worker->deciding)));
	}
	STORE_ONCE(control->examined, evicted);
}
