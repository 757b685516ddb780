/*
 * Pins: what a client keeps without a lease. They are snapshots, buffers, and the files that it has
 * mapped or copied. The client lists them in its control area, and ends one by zeroing its word, so
 * every query here first lets go of those that are no longer listed.
 */
#pragma once

#include "controller/core/base/request.h"

struct pins {
	struct pool *pool;
	uint32_t *on_files; /* how many pins there are on the files of each bucket */
	uint32_t bucket_count;
	/* Files that may have been stored to through a mapping, and have yet to be looked at. */
	struct stored_file {
		struct stored_file *next;
		uint32_t inode;
	} * stored_files;
	struct arckfs_list holders; /* the lists that have any */
};

/* Those of one client's listed pins that the core has accepted. */
struct pin_list {
	struct client *client;
	struct arckfs_item among_holders;
	uint32_t used;
	uint32_t room;
	uint64_t *held;
	uint64_t copies_held[ARCKFS_MAX_PINS / 64]; /* cleared for a copy that has been passed by */
};

/* Sets of the kinds of pin that are on a file. */
enum {
	PINS_COPIES = 1 << ARCKFS_PIN_COPY | 1 << ARCKFS_PIN_WRITABLE_COPY,
	PINS_SHARED_MAPPINGS = 1 << ARCKFS_PIN_MAPPING | 1 << ARCKFS_PIN_WRITABLE_MAPPING,
	PINS_MAPPINGS = PINS_SHARED_MAPPINGS | 1 << ARCKFS_PIN_VIEW,
	PINS_WRITABLE = 1 << ARCKFS_PIN_WRITABLE_MAPPING | 1 << ARCKFS_PIN_WRITABLE_COPY,
};

/* A walk over the pins of some kinds on one file. Start with the rest zeroed. */
struct pin_walk {
	uint32_t inode;
	uint32_t kinds;
	uint32_t next_index;
	struct client *client; /* these two are of the pin that was found */
	uint32_t index;
};

/* ---- pins.c ---- */

/* Finds the walk's next pin that is still listed. False at the end. */
bool arckfs_next_pin(struct pins *pins, struct pin_walk *walk);
/* Whether anyone has the file mapped in the pool's own pages, under a pin or a share. */
bool arckfs_is_mapped(struct pins *pins, uint32_t inode);
/* Whether a client other than `except`, which may be null, has the file so mapped for writing. */
bool arckfs_is_mapped_writable(struct pins *pins, uint32_t inode, const struct client *except);
/* Lists a pin on a file for the client, and lets it reach the file's pages. */
void arckfs_hold_file(struct pins *pins, struct client *client, uint32_t index, uint32_t kind,
		      uint32_t inode);
/* Accepts the client's snapshots of the file. Its lease has just stopped allowing new ones. */
void arckfs_hold_snapshots(struct pins *pins, struct client *client, uint32_t inode);
/* Accepts the client's buffers. None of its threads can list one now. */
void arckfs_hold_buffers(struct pins *pins, struct client *client);
/*
 * Accepts every pin of a client that has outlived a controller. That was hosted, so it is trusted.
 */
void arckfs_restore_pins(struct pins *pins, struct client *client);
/* Lets go of the pins that the client no longer lists: all of them, if it is dead. */
void arckfs_refresh_pins(struct pins *pins, struct client *client);
/* The held buffer that starts first, of those that end past `page`; or one past every page. */
struct arckfs_extent arckfs_next_buffer(const struct client *client, uint32_t page);
/* Covers each page that both the file and a snapshot have. No lease on it may allow a new one. */
struct arckfs_extent arckfs_snapshots_of(struct pins *pins, uint32_t inode);
/* Lets go of some pins that are no longer listed, in turn; or of all. */
void arckfs_look_at_pins(struct pins *pins, bool all);
/*
 * Marks each leftover that is in a sweep as kept if its file has any pin, and as mapped if that is
 * a mapping or a copy. For each page of a snapshot of such a file that lies in `pages`, it sets
 * that bit of `snapshots`, counted from the first.
 */
void arckfs_mark_pinned(struct pins *pins, struct arckfs_extent pages, uint64_t *snapshots);

/* ---- copies.c ---- */

/*
 * Asks other clients to give up their copies of the file: all, if the asker is to write; otherwise
 * the writable ones. Done once none is left that would be wrong, or could make the asker so.
 */
ARCKFS_RESULT arckfs_recall_copies(struct pins *pins, struct request *request, uint32_t inode,
				   bool to_write);

/* ---- stores.c ---- */

/* Returns a job that carries out the order, with the turn at its file. */
struct arckfs_job *arckfs_new_order(struct pins *pins, const struct arckfs_map_order *order,
				    void (*finish)(struct arckfs_job *, int));
/* Has the file looked at by the next arckfs_find_stores(). */
void arckfs_expect_stores(struct pins *pins, uint32_t inode);
/* Posts a job for each such file. With no verifier they go on waiting, and hold nobody up. */
void arckfs_find_stores(struct pins *pins);

/* ---- cuts.c ---- */

/*
 * Records a cut of a mapped file; or, for ARCKFS_CUT_CANCEL, takes its pages out of earlier ones.
 */
void arckfs_note_cut(struct pins *pins, const struct arckfs_cut *cut);
/* Whether the file has cuts, and its last mapping has ended. */
bool arckfs_has_cuts_due(struct pins *pins, uint32_t inode);
bool arckfs_has_cuts(const struct pins *pins, uint32_t inode);
/* Posts jobs that free the file's cut pages. Nobody has it mapped, nor a lease or a job on it. */
void arckfs_carry_out_cuts(struct pins *pins, uint32_t inode);

static inline uint32_t arckfs_cuts_used(const struct pins *pins)
{
	return arckfs_min(pins->pool->sharing->cuts_used, ARCKFS_MAX_CUTS);
}
