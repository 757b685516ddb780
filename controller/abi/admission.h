/*
 * Who may have a pool's last places. A program that is refused when it starts has lost nothing, but
 * one that has inherited open files cannot go on without a place. So newcomers stop short of the
 * end, and leave spare places to those who are already on their way in.
 */
#pragma once

#include "corestate/format/format.h"

enum {
	ARCKFS_SPARE_CLIENTS = 256, /* or a quarter of the places, if that is fewer */
};

/* How many clients a pool has records for. */
static inline uint32_t arckfs_places_in(const struct arckfs_geometry *geometry)
{
	return geometry->client_count;
}

/* Each may have some places that those before it may not. */
enum arckfs_client_standing {
	ARCKFS_NEWCOMER,
	ARCKFS_UNDER_RUN, /* a program that `arckfs run` has led to, at its first use of the pool */
	ARCKFS_HEIR,	  /* it has inherited open files, by a fork or an exec */
	ARCKFS_INSPECTOR, /* `arckfs status`, and its like */
	ARCKFS_ONLOOKER,  /* an inspector that fails rather than start a verifier */
};

/* How many of these places can be taken, once a client of that standing has one. */
static inline uint32_t arckfs_places_for(uint32_t places, enum arckfs_client_standing standing)
{
	const uint32_t most = ARCKFS_SPARE_CLIENTS;
	const uint32_t spare = places / 4 < most ? places / 4 : most;

	switch (standing) {
	case ARCKFS_NEWCOMER:
		return places - spare;
	case ARCKFS_UNDER_RUN:
		return places - (spare + 1) / 2;
	case ARCKFS_HEIR:
		return places - (spare + 7) / 8;
	default:
		return places;
	}
}
