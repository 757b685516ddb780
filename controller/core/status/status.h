/* Status: tells a client how the pool is being used, and who waits for whom. */
#pragma once

#include "controller/core/filelocks/filelocks.h"
#include "controller/core/leases/leases.h"
#include "controller/core/space/space.h"

struct status {
	const struct leases *leases;
	struct filelocks *locks;
};

/* Remembers, for surveys, that the request has had to wait in this pass, and why. */
void arckfs_note_delay(const struct request *request);
/* Fills the reply with as many facts on one topic as fit, of those that the asker may know. */
ARCKFS_RESULT arckfs_serve_survey(const struct status *status, struct request *request);
/* A process that has held up some request in this pass; zero if none has, or it is withheld. */
uint32_t arckfs_pid_in_the_way(const struct request *request);
/* Fills in all of a status but `waiting_for_pid`. */
void arckfs_count_use(const struct client *asker, struct arckfs_status_reply *reply);
