// What the files of this folder need of each other.
#pragma once

#include "libfs/attachment/attachment.h"

namespace arckfs_internal::libfs {

// attach.cc. What arckfs_attach() does once it has a connector.
Result<arckfs*> attach(std::unique_ptr<Connector> connector, uint64_t options,
                       const char* trust_group = nullptr);

// fork.cc. The last two need the AttachLock.
void watch_forks();
void carry_across_forks(arckfs* fs);
void leave_at_forks(arckfs* fs);

// zerocopy.cc. Needs the AttachLock. A child has lost the memory already.
void end_loans(const arckfs& fs, bool in_child);

// plugin.cc. Null for the library's own.
Result<const arckfs_libfs*> load_libfs(const std::string& name);

// sharing.cc. Gives the file a share, if it has none. Needs its offset_lock.
Outcome share(Call& call, arckfs_file& file);
struct InheritedFile {
  arckfs_file* file;  // has the parent's `share` and `own`, and no node
  mode_t type;
};
// Opens them all in the new client of a forked child, thousands with each request. There
// is at least one, and their numbers ascend. Returns 0, or the negative errno of one that is left
// out.
int take_shares(Client& client, std::span<const InheritedFile> files);
// A new file, not yet published, that holds a ticket's share. It has no node if that owns locks.
int import_share(arckfs& fs, const arckfs_ticket& ticket, arckfs_file*& file, Node*& node);
// Shares the files, and returns a mapping that keeps their shares alive in any process that
// inherits it. It needs no free descriptor.
Result<Mapping> hold_for_child(Client& client, std::span<arckfs_file* const> files);

}  // namespace arckfs_internal::libfs
