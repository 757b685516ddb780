/* How clients and the verifier talk to arckfs.ko. */
#pragma once

#include <linux/ioctl.h>

#include "controller/abi/admission.h"
#include "controller/abi/upcall.h"

#define ARCKFS_NODE_PREFIX "arckfs-"
#define ARCKFS_CONTROL_NODE ARCKFS_NODE_PREFIX "control"

enum {
	ARCKFS_MAX_GROUPS = 65536,
	/* For each user but root. */
	ARCKFS_USER_CLIENTS = 4096,
	ARCKFS_USER_LEASES = 1 << 18,
	ARCKFS_USER_SHARES = 1 << 14,
	ARCKFS_USER_LOCKS = 1 << 13,
	ARCKFS_USER_KEEPERS = 1 << 13,
	ARCKFS_ROOT_CLIENTS = 64, /* places that only root can take */
};

/* How many of a pool's places one user but root may have, spare ones included. */
static inline uint32_t arckfs_user_places(uint32_t places)
{
	const uint32_t most = (uint32_t)ARCKFS_USER_CLIENTS + ARCKFS_SPARE_CLIENTS;

	return places / 2 < most ? places / 2 : most;
}

/*
 * ---- A pool's node, which anyone may open ----
 *
 * A client is one shared mapping of the node, and lives until all of that is unmapped. So no
 * descriptor gives access to anything, and a fork inherits none. These are the mapping's pages:
 */
enum {
	ARCKFS_VIEW_CONTROL = 0,
	ARCKFS_VIEW_GROUP = 768,
	ARCKFS_VIEW_SHARES = 1024, /* one each */
	ARCKFS_VIEW_POOL = ARCKFS_VIEW_SHARES + ARCKFS_MAX_SHARES,
};
static_assert(sizeof(struct arckfs_control) / ARCKFS_PAGE_BYTES < ARCKFS_VIEW_GROUP, "it fits");
static_assert(sizeof(struct arckfs_group) / ARCKFS_PAGE_BYTES <
		      ARCKFS_VIEW_SHARES - ARCKFS_VIEW_GROUP,
	      "it fits");
/*
 * The pool again, for the program's mappings of files. They are apart from the library's, so that a
 * recall does not disturb them, and an evicted thread cannot reach them.
 */
#define ARCKFS_VIEW_MAPPED (ARCKFS_VIEW_POOL + (1ULL << 32))

struct arckfs_description {
	uint32_t abi;
	uint32_t persistence;
	uint16_t emulated;
	uint16_t live_copy;    /* the pool is marked as a copy that was made while it was in use */
	uint32_t verifier_pid; /* zero if there is none, or the caller cannot see it */
	struct arckfs_superblock superblock;
	int32_t nodes[ARCKFS_MAX_REGIONS]; /* the NUMA node of each, or -1 */
};

enum {
	ARCKFS_RECENT_EVICTIONS = 16
};

struct arckfs_eviction {
	uint64_t time_ns; /* since 1970 */
	uint32_t pid;	  /* zero if withheld, like the inode */
	uint32_t uid;	  /* or ARCKFS_WITHHELD */
	uint32_t inode;
	uint32_t unused;
};

struct arckfs_health {
	uint32_t has_verifier;
	uint32_t verifier_pid; /* as in the description */
	uint64_t silent_ns; /* since the verifier last called; an idle one does five times a second
			     */
	uint64_t evictions; /* since the module took the pool */
	struct arckfs_eviction recent[ARCKFS_RECENT_EVICTIONS]; /* the newest first */
};

struct arckfs_headcount {
	uint32_t clients; /* that are alive */
	uint32_t keepers;
};

/* The module refuses a client only when no place is left. The library leaves the spare ones. */
struct arckfs_census {
	uint32_t places; /* of the pool, root's included */
	uint32_t is_root;
	struct arckfs_headcount all;
	struct arckfs_headcount own; /* of the caller's user */
};

/* Here and below, `client` is any address in the caller's mapping. Any pool's node will serve. */
struct arckfs_asking {
	uint64_t client;
	uint64_t worker;
	uint64_t request; /* addresses */
	uint64_t reply;
	/*
	 * Zero if only a fatal signal ends the wait. Otherwise the address of 32 bits, which count
	 * as a signal if they are nonzero as it starts. A signal has the request withdrawn, once
	 * that is `patience_ns` old. Unless it has been carried out, the ioctl is then restarted or
	 * gives EINTR.
	 */
	uint64_t alerted;
	uint64_t patience_ns;
};

struct arckfs_nudging {
	uint64_t client;
	uint64_t nudges; /* enum arckfs_nudge */
};

struct arckfs_keeping {
	uint64_t client;
	uint64_t count;
	uint64_t shares; /* the address of their 32-bit numbers */
};

struct arckfs_showing {
	uint64_t client;
	uint64_t to; /* an address */
	struct arckfs_extent pages;
	uint64_t mapped; /* whether they are those of a mapping's pin */
};

#define ARCKFS_IOCTL 0xbc
#define ARCKFS_IOC_DESCRIBE _IOR(ARCKFS_IOCTL, 1, struct arckfs_description)
#define ARCKFS_IOC_ASK _IOW(ARCKFS_IOCTL, 2, struct arckfs_asking)
/* Returns a descriptor that keeps the shares alive, as does a shared mapping of one page of it. */
#define ARCKFS_IOC_KEEP _IOW(ARCKFS_IOCTL, 3, struct arckfs_keeping)
/* Maps pages of the pool again, as one more part of the same client. */
#define ARCKFS_IOC_SHOW _IOW(ARCKFS_IOCTL, 4, struct arckfs_showing)
/* Needs no client, and waits for nothing. */
#define ARCKFS_IOC_HEALTH _IOR(ARCKFS_IOCTL, 5, struct arckfs_health)
#define ARCKFS_IOC_NUDGE _IOW(ARCKFS_IOCTL, 6, struct arckfs_nudging)
/* Needs no client. */
#define ARCKFS_IOC_CENSUS _IOR(ARCKFS_IOCTL, 8, struct arckfs_census)

/* ---- The control node. Every call needs CAP_SYS_RAWIO. ---- */

struct arckfs_serving {
	struct arckfs_description description;
	uint64_t term_ns;
	uint64_t mapping; /* the address at which the caller has mapped the whole pool */
	int32_t device;	  /* the descriptor of its first device */
	/*
	 * Whether that has the locks that keep other users of the device out. The module then keeps
	 * it open. Without them the caller can only take over from a verifier that has died.
	 */
	uint32_t locked;
	uint32_t flush; /* whether stores must be written back */
	char name[36];	/* the device's, as in /dev */
};

struct arckfs_inbox {
	uint64_t timeout_ns; /* set by the verifier */
	struct arckfs_upcall upcall;
	uint32_t groups[ARCKFS_MAX_GROUPS];
	uint32_t numbers[ARCKFS_MAX_LEASES];
};

/* Here and below, `id` is that of an upcall which has been taken and not answered. */
struct arckfs_verdict {
	uint64_t id;
	uint64_t count;
	/* Their address; or zero if they are too many, and lie durably in the pool's backlog. */
	uint64_t records;
};

struct arckfs_reserving {
	uint64_t id;
	struct arckfs_reservation reservation;
};

/* Makes the caller the pool's verifier, until this descriptor is closed. */
#define ARCKFS_IOC_SERVE _IOW(ARCKFS_IOCTL, 16, struct arckfs_serving)
/*
 * Fills an arckfs_inbox. ETIME if nothing came; ESHUTDOWN if the pool has been stopped. ENODEV if a
 * device has been removed, and EHWPOISON if metadata is poisoned: the pool must not be touched.
 */
#define ARCKFS_IOC_NEXT _IO(ARCKFS_IOCTL, 17)
#define ARCKFS_IOC_COMMIT _IOW(ARCKFS_IOCTL, 18, struct arckfs_verdict)
#define ARCKFS_IOC_ANSWER _IOW(ARCKFS_IOCTL, 19, struct arckfs_upcall)
/* Takes a DAX device's st_rdev, and removes its pool's node. EBUSY while the pool is in use. */
#define ARCKFS_IOC_STOP _IO(ARCKFS_IOCTL, 20)
/* The same, but a verifier counts as a use. */
#define ARCKFS_IOC_STOP_UNSERVED _IO(ARCKFS_IOCTL, 21)
#define ARCKFS_IOC_RESERVE _IOWR(ARCKFS_IOCTL, 22, struct arckfs_reserving)
