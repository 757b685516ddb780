// Gives names to files that have lost theirs.
//
// They go into a new directory that only one user can enter. The root may be leased, so that
// directory is at first only on the list of pending salvage. It is moved into /lost+found as soon
// as it can be.
#pragma once

#include <string_view>

#include "verifier/settle/verdict.h"

namespace arckfs_internal::verifier {

class LostAndFound {
 public:
  // It leaves that many pages free.
  explicit LostAndFound(Ledger& ledger, uint32_t leaving = 0)
      : ledger_(ledger), pool_(ledger.pool()), tables_(ledger.tables()), leaving_(leaving) {}

  // Makes sure of a directory for this user, with room for a name. False if the pool is full.
  bool prepare(uint32_t uid, uint32_t gid);
  // After prepare(): adds a name to the verdict, the inode number followed by any old name.
  void add(Verdict& verdict, InodeNumber inode, std::string_view old_name = {});

  // Takes one step towards naming the first directory of pending salvage. Nobody has a lease on the
  // root, or on `cleared`. If the leases on /lost+found must end first, `next` is set to it.
  int name_salvage(InodeNumber cleared, uint32_t& next);

 private:
  // Adds a name for `inode` to the verdict. EAGAIN if the name is taken.
  int name(Verdict& verdict, InodeNumber directory, std::string_view name, InodeNumber inode);
  bool has_room() { return ledger_.reserve(ARCKFS_NAMING_PAGES, leaving_); }

  Ledger& ledger_;
  Pool& pool_;
  arckfs_tables& tables_;
  const uint32_t leaving_;
  InodeNumber directory_ = kNoInode;
  uint32_t names_ = 0;
};

}  // namespace arckfs_internal::verifier
