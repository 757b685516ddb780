/* The controller's tables of shared open files, locks and cuts. Hosted clients map them. */
#pragma once

#include "controller/abi/abi.h"

enum {
	ARCKFS_MAX_LOCK_DELEGATIONS = 16,
	ARCKFS_MAX_CUTS = 1 << 14,
};

/* What an open lock log stands for. */
struct arckfs_lock_delegation {
	uint32_t client; /* 1 + its number; zero while unused */
	uint16_t lock_log;
	uint16_t access;
	uint64_t key; /* of the share */
	struct arckfs_lock_record lock;
};

/* Pages [first, end) of a mapped file, which it keeps only until its last mapping ends. */
struct arckfs_cut {
	uint64_t generation;
	uint32_t inode;
	uint32_t first;
	uint32_t end;
	uint32_t kind;
	uint32_t uid; /* whose limit it counts against */
};

/* State that must last as long as the clients do. The platform supplies it, at first zeroed. */
struct arckfs_sharing {
	uint32_t shares_used; /* entries past each count are zero */
	uint32_t locks_used;
	uint32_t cuts_used;
	uint32_t padding[29];
	struct arckfs_lock_delegation delegations[ARCKFS_MAX_LOCK_DELEGATIONS];
	struct arckfs_share shares[ARCKFS_MAX_SHARES];
	struct arckfs_lock_record locks[ARCKFS_MAX_LOCKS];
	struct arckfs_cut cuts[ARCKFS_MAX_CUTS];
};
