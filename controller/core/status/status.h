/* Status: tells a client how the pool is being used, and who waits for whom. */
#pragma once

#include "controller/core/clients/clients.h"

/* Fills the reply with as many facts on one topic as fit, of those that the asker may know. */
ARCKFS_RESULT arckfs_serve_survey(const struct clients *clients, struct request *request);
/* Counts the pool's pages, once those that nobody needs have been freed. */
ARCKFS_RESULT arckfs_serve_status(struct clients *clients, struct request *request);
