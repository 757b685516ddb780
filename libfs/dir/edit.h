// What the calls that change a directory have in common.
#pragma once

#include "libfs/dir/stamps.h"
#include "libfs/dir/walk.h"

namespace arckfs_internal {

// Whether names may be added to and removed from the directory.
int check_edit(Call& call, const Node& directory);
// The same, and whether this file's name may be removed.
int check_removal(Call& call, const Node& directory, const Node& file);

// Takes the lease that lets a file lose its name in the directory of `writer`. Until that settles
// nobody else sees the file, so nobody sees a stale link count or change time.
inline int claim(Call& call, Node& file, uint64_t writer, bool only_moves = false) {
  if (const int error = call.need_joined(file, ARCKFS_CLAIM, writer)) return error;
  const bool keeps_a_name = only_moves || (file.links > 1 && !file.is_directory());
  return keeps_a_name ? reserve_stamp(call, file) : 0;
}

// Other threads may have the lines that changing a name stores to. This asks for them all at once.
inline void fetch_for_change(Call& call, const Place& place) {
  cpu::prefetch_to_store(&call.client.name_lock(*place.directory, place.name.hash));
  if (const NameTable* names = place.directory->names) names->fetch_for_change(place.name);
}

// One name, while its directory is announced and the name is locked.
class NameEdit {
 public:
  NameEdit(Call& call, const Place& place, uint64_t token)
      : call_(call), directory_(*place.directory), name_(place.name), token_(token) {}

  // Checks that the name still leads to `expected`, which may be null, and may still be changed.
  int open(const Node* expected);
  const Record& record() const { return entry_.record; }

  // Sets lines aside for a new record, leaving `spare_pages` pages in hand. The record must follow.
  int reserve(size_t spare_pages);
  // These follow the durable change.
  void added(const Node& file, int subdirectories);
  void removed(int subdirectories);
  void replaced(int subdirectories);

 private:
  Call& call_;
  Node& directory_;
  const Name& name_;
  const uint64_t token_;
  NameTable* names_ = nullptr;
  Entry entry_;
  std::atomic<InodeNumber>* hint_ = nullptr;
};

// Closes a new directory to new names, if it is empty. It must then lose its own.
int close_if_empty(Call& call, Node& directory);

// Follows the durable removal of one of the file's names.
void drop_link(Call& call, Node& file, uint64_t writer);

// Frees a new file that has no name and is not open. It is announced, and its lock is held.
void destroy(Call& call, Node& file);

}  // namespace arckfs_internal
