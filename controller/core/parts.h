/* The core is its parts. Each points only to those listed before it. */
#pragma once

#include "controller/core/core.h"
#include "controller/core/requests/requests.h"
#include "controller/core/status/status.h"

struct arckfs_core {
	struct pool pool;
	struct pins pins;
	struct space space;
	struct leases leases;
	struct filelocks locks;
	struct clients clients;
	struct arckfs_journal_record *step; /* room for one, for the backlog */
	uint64_t restored_ns; /* when it took over; zero once what it restored delays nobody */
};
