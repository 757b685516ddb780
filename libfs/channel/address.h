// Finds a hosted pool again, for a child or a new verifier, even if its file was renamed or
// removed.
#pragma once

#include <memory>

#include "controller/rendezvous/hosted.h"

namespace arckfs_internal::libfs {

class Address {
 public:
  // The pool that a bookmark from before an exec leads to, if it is for this name; or else the one
  // that has the name now.
  static Result<std::shared_ptr<const Address>> of(const char* name);

  // Never another pool. Its `path` leads to it for as long as it is open.
  Result<hosted::PoolFile> open() const;
  std::string bookmark() const;

 private:
  // What a bookmark holds beside the path.
  struct Known {
    uint64_t name;  // its hash
    hosted::PoolIdentity identity;
    uint32_t uid;
    uint32_t gid;
    uint64_t mode;
  };

  bool read_bookmark(std::string_view text);
  std::string present_path() const;
  Result<hosted::PoolFile> open_at(const std::string& path) const;
  Result<hosted::PoolFile> open_removed() const;

  Known known_{};
  std::string path_;
  Mapping marker_;  // of the file, so that /proc tells where it has gone
};

}  // namespace arckfs_internal::libfs
