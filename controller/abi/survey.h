/* What a client can ask about how the pool is being used, and the facts that it is told. */
#pragma once

#include "corestate/format/format.h"

enum arckfs_topic {
	ARCKFS_ABOUT_REGIONS,
	ARCKFS_ABOUT_CLIENTS,
	ARCKFS_ABOUT_LEASES, /* to write */
	ARCKFS_ABOUT_LOCKS,
	ARCKFS_ABOUT_WAITS,
	ARCKFS_ABOUT_ROLLBACKS, /* the latest first */
};

struct arckfs_survey_request {
	uint32_t topic;
	uint32_t from; /* zero, or the last reply's `next` */
};

struct arckfs_status_reply {
	uint64_t pages;
	uint64_t free_pages;
	uint64_t reserved_pages;
	uint64_t handoffs;
	uint64_t verifications;
	uint64_t rollbacks;
	struct arckfs_rollback_record last_rollback;
	uint32_t clients;
	uint32_t waiting_for_pid;
};

/* A controller that enforces tells only root of other users' processes. */
#define ARCKFS_WITHHELD 0xffffffffU

struct arckfs_process {
	uint32_t pid;	    /* zero if it is unknown or withheld */
	uint32_t pid_space; /* the inode of the namespace that numbers it so; or zero for the
			       asker's */
	uint32_t uid;	    /* or ARCKFS_WITHHELD */
};

/* Its number, if that means the same in this namespace; or zero. */
static inline uint32_t arckfs_pid_in(struct arckfs_process process, uint32_t pid_space)
{
	return !process.pid_space || !pid_space || process.pid_space == pid_space ? process.pid : 0;
}

enum arckfs_wait_kind {
	ARCKFS_FOR_LEASE,
	ARCKFS_FOR_LOCK,
	ARCKFS_FOR_SPACE,
	ARCKFS_FOR_VERIFIER,
	ARCKFS_FOR_TURN,
};

/* One item of a survey. */
struct arckfs_fact {
	struct arckfs_process who;
	uint32_t inode;
	union {
		struct {
			uint32_t pages;
			uint32_t free_pages;
		} region;
		struct {
			uint32_t read_leases;
			uint32_t write_leases;
			uint32_t is_protected;
		} client;
		struct {
			uint64_t recalled_ns; /* how long ago; zero if it has not been */
		} lease;
		struct {
			int64_t first;
			int64_t last;
			uint32_t type;
			uint32_t whole_file;
		} lock;
		struct {
			uint64_t ns;
			uint32_t kind;
			uint32_t has_holder;
			struct arckfs_process holder;
		} wait;
		struct {
			int64_t time_ns;
			uint32_t rule;
			uint32_t adopted; /* as in its record; zero once that file is gone */
		} rollback;
	};
};

enum {
	ARCKFS_MAX_FACTS = 8,	   /* in one reply */
	ARCKFS_LISTED_LEASES = 16, /* of one client */
};

struct arckfs_survey_reply {
	uint32_t count;
	uint32_t next; /* zero at the end */
	struct arckfs_fact facts[ARCKFS_MAX_FACTS];
};
