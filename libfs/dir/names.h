// The calls on names. Each function is one attempt, as call.h describes.
#pragma once

#include "libfs/dir/walk.h"

namespace arckfs_internal::libfs {

// create.cc
struct Creation {
  mode_t mode;  // with its type
  mode_t umask = 0;
  dev_t device = 0;
  std::string_view contents = {};
  arckfs_opened* open = nullptr;  // where to list it, to leave it open
};
// The name was just found to be absent.
Outcome create(Call& call, const Place& place, const Creation& creation, Node*& out);
// For O_TMPFILE. The file lives under the grant, as a new one does that is unlinked while open.
Outcome create_unnamed(Call& call, Node& directory, const Creation& creation, Node*& out);
// Checks that a place is one where a file of this type could be made.
Outcome check_vacant(Walk& walk, const Place& place, mode_t type);

// link.cc. `from` is where the file was found, if it was found by name.
Outcome link(Call& call, const Place& from, Node& file, const Place& to, bool may_be_first);

// permits.cc. These give kDeclined if the change is better left to the verifier.
// Gets the write lease on a directory, which the verifier could do without.
Outcome try_to_write(Call& call, Node& directory);
// Gets a permit for an adopted file, in one set with the write lease on `directory`.
Outcome need_permit(Call& call, const Place& place, Node& file, Node& directory);
Outcome change_mode(Call& call, const Place& place, Node& file,
                    const arckfs_attribute_change& change);

// remove.cc
Outcome unlink(Call& call, const Place& place);
Outcome remove_directory(Call& call, const Place& place);

// rename.cc. As renameat2(), atomically and durably. `flags` is zero, or one of its flags.
Outcome rename(Call& call, const Place& from, const Place& to, unsigned flags);

// list.cc. Packs arckfs_dirents from `cookie` on, and moves it past them.
Outcome list(Call& call, Node& directory, int64_t& cookie, std::span<std::byte> to);

// find_path.cc. Puts an open file's path in `out`. Unless it is a directory, that leads through the
// one in which it was opened, and to the name that was opened if it still has that.
Outcome find_path(Call& call, Node& file, const arckfs_share& opened, std::string& out);

// Tells the controller that a file is open, before its lease is next checked.
inline void list_open(arckfs_opened& entry, const arckfs_handle& file) {
  store_once(entry.generation, file.generation);
  store_once(entry.access, file.access);
  store_once(entry.proof, file.proof);
  store_fenced(entry.inode, file.inode);
}

}  // namespace arckfs_internal::libfs
