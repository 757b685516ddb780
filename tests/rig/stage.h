// A pool with its controller, as an attack needs it: clients of any user, and sight of every byte.
#pragma once

#include <arckfs/arckfs.h>

#include <span>

#include "admin/fsck/fsck.h"
#include "controller/core/journal/tables.h"

namespace arckfs_test {

class Stage {
 public:
  virtual ~Stage() = default;

  // A new client. Its umask is zero. Only the latest that is still attached may be used.
  virtual arckfs* attach(uid_t uid, gid_t gid, const char* trust_group) = 0;
  // Its death.
  virtual void detach(arckfs* fs) { arckfs_detach(fs); }
  // Reaps the dead and frees orphans. No client may be alive, here or in fsck().
  virtual void reap() = 0;
  virtual arckfs_internal::admin::FsckReport fsck() = 0;

  virtual arckfs_tables& tables() = 0;
  const arckfs_state& state() { return *tables().state; }
};

}  // namespace arckfs_test
