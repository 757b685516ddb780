// The directories from the top of a tree down to where a walk is. Only the first and the last few
// are open, so a tree may be of any depth.
#pragma once

#include "tools/transfer/entry.h"

namespace arckfs_internal::tools::transfer {

class Trail {
 public:
  // The top is only borrowed, and so stays open.
  explicit Trail(const Entry& top) : top_(top) {}

  const Entry& here() const { return steps_.empty() ? top_ : *steps_.back().directory; }
  Status descend(Entry::Owned directory, const std::string& name);
  // Returns the directory that it has left. If the one above cannot be found again, there is no
  // here() until an ascent succeeds.
  Result<Entry::Owned> ascend();

 private:
  static constexpr size_t kMostOpen = 16;

  struct Step {
    Entry::Owned directory;
    std::string name;
    Identity identity;  // while it is closed
  };

  Result<Entry::Owned> find_by_name() const;

  const Entry& top_;
  std::vector<Step> steps_;
};

// Removes all that is in a directory which nobody else can reach, whatever its modes.
Status empty_directory(const Entry& top);

}  // namespace arckfs_internal::tools::transfer
