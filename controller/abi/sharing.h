/* The controller's tables of shared open files and of locks. Hosted clients map them. */
#ifndef ARCKFS_SHARING_H
#define ARCKFS_SHARING_H

#include "controller/abi/abi.h"

enum {
	ARCKFS_MAX_PERMITS = 16
};

/* What an open memo stands for. */
struct arckfs_permit {
	uint32_t client; /* 1 + its number; zero while unused */
	uint16_t memo;
	uint16_t access;
	uint64_t key; /* of the share */
	struct arckfs_lock_record lock;
};

/* State that must last as long as the clients do. The platform supplies it, at first zeroed. */
struct arckfs_sharing {
	uint32_t shares_used; /* entries past each count are zero */
	uint32_t locks_used;
	uint32_t padding[30];
	struct arckfs_permit permits[ARCKFS_MAX_PERMITS];
	struct arckfs_share shares[ARCKFS_MAX_SHARES];
	struct arckfs_lock_record locks[ARCKFS_MAX_LOCKS];
};

#endif
