/* Space: hands out free pages, keeps a reserve, and takes unused pages back. */
#pragma once

#include "controller/core/pins/pins.h"

struct space {
	struct pool *pool;
	struct pins *pins;
	struct region_search {
		uint32_t cursor;
		uint64_t full_until_ns; /* it is not searched again before then */
	} regions[ARCKFS_MAX_REGIONS];
	uint32_t next_stripe;
	struct chore zeroing; /* of discarded pages */
};

/* The pages that one client may use as it likes. The table of owners says which they are. */
struct grant {
	uint64_t serial; /* zero while the grant is being taken back */
	uint64_t recalled_ns;
	uint64_t renewed_ns;
	uint32_t from; /* bounds on the pages; `to` is zero if there are none */
	uint32_t to;
	uint32_t logs; /* how many of them are logs */
	/* How far taking it back has got. */
	uint32_t opens_seen;
	uint32_t failed_adoptions;
	uint32_t freed_to;
	uint32_t kept_from; /* bounds on its buffers, as far as that */
	uint32_t kept_to;
};

/* ---- grant.c ---- */

/* How many pages can be had for that purpose. */
uint32_t arckfs_room_for(const struct arckfs_tables *tables, uint32_t purpose);
/* Grants pages as asked, durably; or fails with -ENOSPC; or yields. The request is valid. */
ARCKFS_RESULT arckfs_grant(struct space *space, struct client *client,
			   const struct arckfs_grant_request *asked,
			   struct arckfs_grant_reply *reply);
/* Lets the client and its trust group reach each other's granted pages; but no evicted member. */
void arckfs_reach_grants(const struct client *client);
/* The first page from `from` on that is granted to the client, or the end of the pool. */
uint32_t arckfs_next_granted(const struct client *client, uint32_t from);
/* Zeroes a living client's grant slot. Every change checks that slot, so no new one starts. */
void arckfs_recall_grant(struct client *client);
/*
 * Frees the client's pages, but for its buffers. It has no write lease, so no file uses them. It
 * waits for the turn at them, and yields if they are many.
 */
ARCKFS_RESULT arckfs_free_grant(struct space *space, struct client *client);
/* Resumes the chore `zeroing`. */
void arckfs_zero_discarded(struct arckfs_waiter *waiter);

/* ---- placement.c ---- */

/* Grants up to that many pages, which arckfs_has_free() has found, and lists them in the reply. */
void arckfs_take_pages(struct space *space, struct client *client, uint32_t placement,
		       uint32_t pages, uint8_t role, struct arckfs_grant_reply *reply);
