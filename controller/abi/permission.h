/* Who may do what. Clients apply these rules for speed, and the controller for safety. */
#ifndef ARCKFS_PERMISSION_H
#define ARCKFS_PERMISSION_H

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

struct arckfs_credentials {
	uint32_t uid;
	uint32_t gid;
	uint32_t group_count;
	const uint32_t *groups;
};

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
	return who->uid == uid || who->uid == 0;
}

/* The ARCKFS_MAY_* bits that `who` has. */
static inline uint32_t arckfs_allowed(const struct arckfs_credentials *who, uint32_t mode,
				      uint32_t uid, uint32_t gid)
{
	if (who->uid == 0)
		return arckfs_is_directory(mode) || mode & 0111 ? 7 : 6;
	if (who->uid == uid)
		return mode >> 6 & 7;
	return (arckfs_in_group(who, gid) ? mode >> 3 : mode) & 7;
}

static inline bool arckfs_may_change_names(uint32_t allowed)
{
	return allowed & ARCKFS_MAY_WRITE && allowed & ARCKFS_MAY_EXECUTE;
}

static inline bool arckfs_sticky_allows(const struct arckfs_credentials *who,
					uint32_t directory_mode, uint32_t directory_uid,
					uint32_t file_uid)
{
	return !(directory_mode & ARCKFS_STICKY) || arckfs_acts_as(who, directory_uid) ||
	       who->uid == file_uid;
}

static inline bool arckfs_sticky_allows_xattrs(const struct arckfs_credentials *who, uint32_t mode,
					       uint32_t uid)
{
	return !arckfs_is_directory(mode) || !(mode & ARCKFS_STICKY) || arckfs_acts_as(who, uid);
}

static inline bool arckfs_may_set_gid(const struct arckfs_credentials *who, uint32_t gid)
{
	return who->uid == 0 || arckfs_in_group(who, gid);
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
	return who->uid && arckfs_is_regular(mode) ? arckfs_without_privilege(who, mode, gid)
						   : mode;
}

#endif
