/*
 * What the core keeps while it serves one request, and during one pass over all that are waiting.
 */
#pragma once

#include "controller/core/base/pool.h"

/* Takes a step. If that fails or must wait, the calling function returns its result. */
#define TRY(step)                                                                                  \
	do {                                                                                       \
		const int result_ = (step);                                                        \
		if (result_)                                                                       \
			return result_;                                                            \
	} while (0)

/* Drops the result of a step that nobody is waiting for: housekeeping will take it again. */
static inline void arckfs_retry_later(int result __attribute__((unused)))
{
}

/* Requests are offered in order of seniority. Junior ones leave alone what senior ones wait for. */
struct pass {
	uint64_t number;
	uint32_t wanted[64]; /* files */
	uint32_t wanted_count;
	bool space_wanted;
	uint32_t holder; /* 1 + the number of a client that has held up some request, or zero */
};

/* One offer of a request. Where a function allows null in its place, that is housekeeping. */
struct request {
	struct client *client; /* the asker; it is not reaped while its request is being served */
	const struct arckfs_origin *origin;
	const struct arckfs_request *message; /* the controller's copy, but not yet checked */
	struct arckfs_reply *reply;	      /* zeroed at first */
	struct pass *pass;
	uint32_t holder;    /* 1 + the number of a client that is in its way, or zero */
	uint32_t contended; /* the file that it waits for, or has taken from a rival; or zero */
};

static inline uint64_t arckfs_waited_ns(const struct request *request)
{
	return arckfs_now_ns() - request->origin->arrived_ns;
}

/* Whether there is a request, and it comes from another client than `holder`. */
static inline bool arckfs_is_rival(const struct request *request, const struct client *holder)
{
	return request && request->client != holder;
}

/* Has junior requests for the file wait, for the rest of this pass. Inode 0 is ignored. */
static inline void arckfs_want(struct pass *pass, uint32_t inode)
{
	if (inode && pass->wanted_count < sizeof(pass->wanted) / sizeof(*pass->wanted))
		pass->wanted[pass->wanted_count++] = inode;
}
