/*
 * The rules of chmod, chown, utimens, link and locks. A client applies them to what it does by
 * itself, and the verifier or the controller to the rest.
 */
#pragma once

#include <linux/errno.h>

#include "controller/abi/abi.h"
#include "controller/abi/permission.h"

#define ARCKFS_UNCHANGED 0xffffffffU

struct arckfs_ownership {
	uint32_t mode;
	uint32_t uid;
	uint32_t gid;
};

static inline uint32_t arckfs_allowed_by(const struct arckfs_credentials *who,
					 const struct arckfs_ownership *file)
{
	return arckfs_allowed(who, file->mode, file->uid, file->gid);
}

static inline int arckfs_change_owner(const struct arckfs_credentials *who,
				      const struct arckfs_attribute_change *change,
				      struct arckfs_ownership *file)
{
	const bool owner = who->uid == file->uid;
	const bool capable = arckfs_caps_over(who, file->uid, file->gid) & ARCKFS_CAP_CHOWN;
	const uint32_t mode = arckfs_is_directory(file->mode)
				      ? file->mode
				      : arckfs_without_privilege(who, file->mode, file->gid);

	if (change->uid != ARCKFS_UNCHANGED && !capable && !(owner && change->uid == file->uid))
		return -EPERM;
	if (change->gid != ARCKFS_UNCHANGED && !capable &&
	    !(owner && (change->gid == file->gid || arckfs_in_group(who, change->gid))))
		return -EPERM;
	if (mode != file->mode && !arckfs_acts_as(who, file->uid))
		return -EPERM;
	file->mode = mode;
	if (change->uid != ARCKFS_UNCHANGED)
		file->uid = change->uid;
	if (change->gid != ARCKFS_UNCHANGED)
		file->gid = change->gid;
	return 0;
}

/* Updates `file` if the change, its times included, is allowed. */
static inline int arckfs_change_attributes(const struct arckfs_credentials *who,
					   const struct arckfs_attribute_change *change,
					   struct arckfs_ownership *file)
{
	const bool owner = arckfs_acts_as(who, file->uid);

	if (!owner && change->which & (ARCKFS_SET_MODE | ARCKFS_SET_ATIME | ARCKFS_SET_MTIME))
		return -EPERM;
	if (!owner && change->which & ARCKFS_SET_TOUCH &&
	    !(arckfs_allowed_by(who, file) & ARCKFS_MAY_WRITE))
		return -EACCES;
	if (change->which & ARCKFS_SET_OWNER && arckfs_change_owner(who, change, file))
		return -EPERM;
	if (change->which & ARCKFS_SET_MODE) {
		file->mode = (file->mode & ARCKFS_TYPE_BITS) | (change->mode & 07777);
		if (!arckfs_may_set_gid(who, file->gid))
			file->mode &= ~ARCKFS_SET_GID;
	}
	return 0;
}

/* As Linux with protected_hardlinks: nobody can keep alive a file that is not theirs to change. */
static inline bool arckfs_may_link(const struct arckfs_credentials *who,
				   const struct arckfs_ownership *file)
{
	const uint32_t both = ARCKFS_MAY_READ | ARCKFS_MAY_WRITE;
	const uint32_t runs_as_group = ARCKFS_SET_GID | 0010;

	return arckfs_acts_as(who, file->uid) ||
	       (arckfs_is_regular(file->mode) && !(file->mode & ARCKFS_SET_UID) &&
		(file->mode & runs_as_group) != runs_as_group &&
		(arckfs_allowed_by(who, file) & both) == both);
}

/* Whether that access is enough for a record lock of that type. */
static inline bool arckfs_may_lock(uint32_t access, uint64_t type)
{
	return type == ARCKFS_UNLOCKED || (type == ARCKFS_SHARED && access & ARCKFS_MAY_READ) ||
	       (type == ARCKFS_EXCLUSIVE && access & ARCKFS_MAY_WRITE);
}
