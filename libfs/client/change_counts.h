// The counts by which the path cache and a custom LibFS tell that what they remember is stale.
// Whoever notes a change holds the lock that guards it.
#pragma once

#include "libfs/base/page_map.h"
#include "libfs/client/node.h"

namespace arckfs_internal::libfs {

class ChangeCounts {
 public:
  ChangeCounts(const arckfs_control& control, PageNumber end) : of_files(end), control_(control) {}

  // Moves whenever a path may have come to lead elsewhere, or to be forbidden.
  uint64_t path_epoch() const { return load_once(control_.paths) + own_paths_.load(); }
  // An epoch beyond any that a client of this process has had, or will reach.
  static uint64_t fresh_epoch() {
    static std::atomic<uint64_t> clients = 0;
    return ++clients << 36;
  }

  void move_path_epoch() { ++own_paths_; }
  // Call it before the file's contents change.
  void note_changed(const Node& node) {
    if (node.watched) [[unlikely]] {
      ++of_files.at(page_of(node.inode));
    }
  }
  // Call it when the file has lost a name, or has a new mode or owner.
  void note_moved(const Node& node) {
    note_changed(node);
    if (!S_ISREG(node.type)) move_path_epoch();
  }

  PageMap<uint64_t> of_files;  // this client's changes to each file that a cursor watches

 private:
  const arckfs_control& control_;
  std::atomic<uint64_t> own_paths_ = fresh_epoch();
};

}  // namespace arckfs_internal::libfs
