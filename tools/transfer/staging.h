// A copy is made in a directory that only its maker can enter, and gets its name when it is whole
// and durable. So nobody else sees or swaps any part of it early, and a failure leaves nothing.
#pragma once

#include "tools/transfer/entry.h"

namespace arckfs_internal::tools::transfer {

// A name in a directory, and what the user calls it. The name is "." if the directory is meant.
struct Spot {
  Entry::Owned directory;
  std::string name;
  std::string shown;
};

class Staging {
 public:
  // What the copy is called meanwhile.
  static constexpr const char* kCopy = "copy";

  // Refuses a destination that exists; but a directory may go to an empty one, and any other file
  // into a directory, as `own_name`.
  static Result<std::unique_ptr<Staging>> prepare(Spot destination, bool for_directory,
                                                  const std::string& own_name);
  Staging(const Staging&) = delete;

  const Entry& directory() const { return *directory_; }
  const std::string& name() const { return name_; }
  const std::string& shown() const { return destination_.shown; }

  // Gives the copy its name. A directory is returned open, and still private, to be finished.
  Result<Entry::Owned> publish();
  // Removes whatever has not been published.
  Status remove();

 private:
  Staging(Spot destination, bool for_directory)
      : destination_(std::move(destination)), for_directory_(for_directory) {}

  Status enter_existing(const struct stat& info, const std::string& own_name);
  Status make();
  Status move_contents(const Entry& copy);

  Spot destination_;
  const bool for_directory_;
  std::string name_;  // in the destination's directory; empty while there is none
  Entry::Owned directory_;
};

}  // namespace arckfs_internal::tools::transfer
