/*
 * What a client and the controller say to each other, and the memory that they share. None of it
 * is persistent. The controller trusts nothing that a client can write.
 */
#pragma once

#include "controller/abi/requests.h"
#include "controller/abi/survey.h"

struct arckfs_request {
	uint32_t op;
	uint32_t forget; /* to surrender read leases as well */
	union {
		uint64_t group_key; /* to identify as a member; only its high 48 bits count */
		struct arckfs_lease_request lease;
		struct arckfs_ahead_request ahead;
		struct arckfs_map_request map;
		struct arckfs_sync_request sync;
		struct arckfs_cut_request cut;
		uint64_t tokens[2];
		struct arckfs_grant_request grant;
		struct arckfs_privileged_op privileged;
		struct arckfs_finding finding;
		struct arckfs_share_request share;
		struct arckfs_run_request run;
		struct arckfs_lock_request lock;
		struct arckfs_survey_request survey;
		struct arckfs_location location;
	};
};

/*
 * ---- Replies ----
 *
 * -EAGAIN says that what the client saw is out of date, -EKEYREJECTED that a handle is not this
 * client's, and -EKEYEXPIRED that the caller is no longer the user that the client identified as.
 */

struct arckfs_identify_reply {
	uint32_t client; /* numbers */
	uint32_t group;
};

struct arckfs_lease_reply {
	uint64_t token;
	struct arckfs_inode_record record;
	struct arckfs_handle file;
	struct arckfs_handle parent; /* of a directory */
};

/* What an arckfs_lease_reply would say, in fewer bytes. */
struct arckfs_short_lease {
	uint64_t token;
	uint64_t generation;
	uint64_t proof;
	int64_t ctime_ns;
	uint32_t inode;
	uint32_t links;
	uint32_t uid;
	uint32_t gid;
	uint32_t data_pages;
	uint16_t mode;
	uint8_t access;
	uint8_t unflushed;
};

struct arckfs_ahead_reply {
	uint64_t count;
	struct arckfs_handle parent; /* of the directories among them */
	struct arckfs_short_lease leases[ARCKFS_MOST_AHEAD];
};

struct arckfs_grant_reply {
	uint64_t token;
	uint32_t from_reserve;
	uint32_t count;
	struct arckfs_extent extents[ARCKFS_MAX_EXTENTS];
};

struct arckfs_share_reply {
	uint32_t number;
	uint32_t type; /* of an imported file */
	struct arckfs_share contents;
};

struct arckfs_reply {
	int32_t result;
	uint32_t serial;    /* the client's */
	uint64_t rollbacks; /* of this client, so far */
	union {
		struct arckfs_identify_reply identity;
		struct arckfs_lease_reply lease;
		struct arckfs_ahead_reply ahead;
		struct arckfs_grant_reply grant;
		struct arckfs_finding finding;
		struct arckfs_share_reply share;
		struct arckfs_lock_record
			lock; /* the one in the way; otherwise of type ARCKFS_UNLOCKED */
		struct arckfs_status_reply status;
		struct arckfs_survey_reply survey;
		struct arckfs_location location;
	};
};

/*
 * How much of a request, and of its reply, means anything. Each line that crosses between
 * processors costs, and the commonest messages are short.
 */
#define ARCKFS_UP_TO(message, member)                                                              \
	(offsetof(struct message, member) + sizeof(((struct message *)0)->member))

static inline size_t arckfs_request_bytes(uint32_t op)
{
	if (op <= ARCKFS_OP_GRANT || op == ARCKFS_OP_AHEAD)
		return ARCKFS_UP_TO(arckfs_request, lease);
	return op == ARCKFS_OP_LOCK ? ARCKFS_UP_TO(arckfs_request, lock)
				    : sizeof(struct arckfs_request);
}

static inline size_t arckfs_reply_bytes(uint32_t op)
{
	switch (op) {
	case ARCKFS_OP_IDENTIFY:
	case ARCKFS_OP_LEASE:
	case ARCKFS_OP_JOIN:
	case ARCKFS_OP_COMMIT:
	case ARCKFS_OP_SURRENDER:
	case ARCKFS_OP_PRIVILEGED:
		return ARCKFS_UP_TO(arckfs_reply, lease);
	case ARCKFS_OP_LOCK:
		return ARCKFS_UP_TO(arckfs_reply, lock);
	case ARCKFS_OP_GRANT:
		return ARCKFS_UP_TO(arckfs_reply, grant);
	case ARCKFS_OP_SHARE:
	case ARCKFS_OP_IMPORT:
	case ARCKFS_OP_RUN:
		return ARCKFS_UP_TO(arckfs_reply, share);
	default:
		return sizeof(struct arckfs_reply);
	}
}
