/* Who may do what. Clients apply these rules for speed, and the controller for safety. */
#pragma once

#include "corestate/format/format.h"

enum {
	ARCKFS_MAY_EXECUTE = 1,
	ARCKFS_MAY_WRITE = 2,
	ARCKFS_MAY_READ = 4
};

enum {
	ARCKFS_TYPE_BITS = 0170000,
	ARCKFS_TYPE_REGULAR = 0100000,
	ARCKFS_TYPE_DIRECTORY = 0040000,
	ARCKFS_SET_UID = 04000,
	ARCKFS_SET_GID = 02000,
	ARCKFS_STICKY = 01000,
};

/* The capabilities that concern files, as bits in Linux's places. */
enum {
	ARCKFS_CAP_CHOWN = 1 << 0,
	ARCKFS_CAP_DAC_OVERRIDE = 1 << 1,
	ARCKFS_CAP_DAC_READ_SEARCH = 1 << 2,
	ARCKFS_CAP_FOWNER = 1 << 3,
	ARCKFS_CAP_FSETID = 1 << 4,
	ARCKFS_CAP_MKNOD = 1 << 27,
	ARCKFS_ALL_CAPS = 0x1f | ARCKFS_CAP_MKNOD,
};

#define ARCKFS_NO_ID 0xffffffffU

/* A line of a uid_map or a gid_map. A pool holds the ids from outside. */
struct arckfs_id_range {
	uint32_t inside;
	uint32_t outside;
	uint32_t count;
};

struct arckfs_id_map {
	const struct arckfs_id_range *ranges;
	uint32_t count;
};

struct arckfs_id_maps {
	struct arckfs_id_map users;
	struct arckfs_id_map groups;
};

#ifdef __cplusplus
#define ARCKFS_ZERO_BY_DEFAULT = {}
#else
#define ARCKFS_ZERO_BY_DEFAULT
#endif

/*
 * Only a client knows `unusual_caps` and `maps`. To a controller, user 0 has every capability and
 * others none.
 */
struct arckfs_credentials {
	uint32_t uid;
	uint32_t gid;
	uint32_t group_count;
	const uint32_t *groups;
	/* The capabilities that user 0 lacks, or that any other user has. */
	uint32_t unusual_caps ARCKFS_ZERO_BY_DEFAULT;
	/* Null in the first user namespace. In another, capabilities reach only the mapped ids. */
	const struct arckfs_id_maps *maps ARCKFS_ZERO_BY_DEFAULT;
	/* Who a hosted client really is, if it acts as user 0. For messages only. */
	uint32_t true_uid ARCKFS_ZERO_BY_DEFAULT;
};

/* The user to name in a message. */
static inline uint32_t arckfs_shown_uid(const struct arckfs_credentials *who)
{
	return who->uid ? who->uid : who->true_uid;
}

/* ARCKFS_NO_ID if the id is not mapped. */
static inline uint32_t arckfs_id_inside(const struct arckfs_id_map *map, uint32_t outside)
{
	for (uint32_t i = 0; i < map->count; i++)
		if (outside - map->ranges[i].outside < map->ranges[i].count)
			return outside - map->ranges[i].outside + map->ranges[i].inside;
	return ARCKFS_NO_ID;
}

static inline uint32_t arckfs_caps(const struct arckfs_credentials *who)
{
	return who->unusual_caps ^ (who->uid ? 0 : ARCKFS_ALL_CAPS);
}

/* Those that reach a file with these ids. An id that is ARCKFS_NO_ID is not considered. */
static inline uint32_t arckfs_caps_over(const struct arckfs_credentials *who, uint32_t uid,
					uint32_t gid)
{
	const struct arckfs_id_maps *maps = who->maps;

	if (maps && ((uid != ARCKFS_NO_ID && arckfs_id_inside(&maps->users, uid) == ARCKFS_NO_ID) ||
		     (gid != ARCKFS_NO_ID && arckfs_id_inside(&maps->groups, gid) == ARCKFS_NO_ID)))
		return 0;
	return arckfs_caps(who);
}

/* Those that count only in the first user namespace. */
static inline uint32_t arckfs_global_caps(const struct arckfs_credentials *who)
{
	return who->maps ? 0 : arckfs_caps(who);
}

static inline bool arckfs_is_directory(uint32_t mode)
{
	return (mode & ARCKFS_TYPE_BITS) == ARCKFS_TYPE_DIRECTORY;
}

static inline bool arckfs_is_regular(uint32_t mode)
{
	return (mode & ARCKFS_TYPE_BITS) == ARCKFS_TYPE_REGULAR;
}

static inline bool arckfs_in_group(const struct arckfs_credentials *who, uint32_t gid)
{
	for (uint32_t i = 0; i < who->group_count; i++)
		if (who->groups[i] == gid)
			return true;
	return who->gid == gid;
}

static inline bool arckfs_acts_as(const struct arckfs_credentials *who, uint32_t uid)
{
	return who->uid == uid || arckfs_caps_over(who, uid, ARCKFS_NO_ID) & ARCKFS_CAP_FOWNER;
}

/* The ARCKFS_MAY_* bits that `who` has. */
static inline uint32_t arckfs_allowed(const struct arckfs_credentials *who, uint32_t mode,
				      uint32_t uid, uint32_t gid)
{
	const uint32_t caps = arckfs_caps_over(who, uid, gid);
	uint32_t extra = 0;

	if (caps & ARCKFS_CAP_DAC_OVERRIDE)
		return arckfs_is_directory(mode) || mode & 0111 ? 7 : 6;
	if (caps & ARCKFS_CAP_DAC_READ_SEARCH)
		extra = ARCKFS_MAY_READ | (arckfs_is_directory(mode) ? ARCKFS_MAY_EXECUTE : 0);
	if (who->uid == uid)
		return (mode >> 6 & 7) | extra;
	return ((arckfs_in_group(who, gid) ? mode >> 3 : mode) & 7) | extra;
}

static inline bool arckfs_may_change_names(uint32_t allowed)
{
	return allowed & ARCKFS_MAY_WRITE && allowed & ARCKFS_MAY_EXECUTE;
}

static inline bool arckfs_sticky_allows(const struct arckfs_credentials *who,
					uint32_t directory_mode, uint32_t directory_uid,
					uint32_t file_uid)
{
	return !(directory_mode & ARCKFS_STICKY) || who->uid == directory_uid ||
	       arckfs_acts_as(who, file_uid);
}

static inline bool arckfs_sticky_allows_xattrs(const struct arckfs_credentials *who, uint32_t mode,
					       uint32_t uid)
{
	return !arckfs_is_directory(mode) || !(mode & ARCKFS_STICKY) || arckfs_acts_as(who, uid);
}

static inline bool arckfs_may_set_gid(const struct arckfs_credentials *who, uint32_t gid)
{
	return arckfs_caps_over(who, ARCKFS_NO_ID, gid) & ARCKFS_CAP_FSETID ||
	       arckfs_in_group(who, gid);
}

/* What is left of the mode of a file, not a directory, that `who` gives away. */
static inline uint32_t arckfs_without_privilege(const struct arckfs_credentials *who, uint32_t mode,
						uint32_t gid)
{
	if (mode & 0010 || !arckfs_may_set_gid(who, gid))
		mode &= ~ARCKFS_SET_GID;
	return mode & ~ARCKFS_SET_UID;
}

static inline uint32_t arckfs_mode_after_write(const struct arckfs_credentials *who, uint32_t mode,
					       uint32_t gid)
{
	if (arckfs_global_caps(who) & ARCKFS_CAP_FSETID || !arckfs_is_regular(mode))
		return mode;
	return arckfs_without_privilege(who, mode, gid);
}
