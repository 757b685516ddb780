// An open file or directory at either end of a copy: in a pool, or in the host's file systems.
#pragma once

#include <algorithm>
#include <compare>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "libfs/internal.h"

namespace arckfs_internal::tools::transfer {

// Tells a file from any other, and where it can from an earlier one that had its number.
struct Identity {
  auto operator<=>(const Identity&) const = default;

  uint64_t device;
  uint64_t inode;
  uint64_t birth;
};

// A `name` is one component in this directory, or kItself. No call follows a symbolic link.
// Calls that return an int give zero or a positive errno.
class Entry {
 public:
  using Owned = std::unique_ptr<Entry>;
  using Name = const std::string&;
  static constexpr const char* kItself = "";
  static constexpr int kNoFollow = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH;  // so kItself is taken too

  virtual ~Entry() = default;

  // A file that this makes has mode 600.
  virtual Result<Owned> open(Name name, int flags) const = 0;

  virtual int stat(Name name, struct stat& out) const = 0;
  virtual Result<Identity> identity() const = 0;
  virtual Result<libfs::Attributes> attributes() const = 0;
  // In order, without "." and "..".
  virtual Result<std::vector<std::string>> list() const = 0;
  virtual Result<std::string> read_link() const = 0;
  // Gives the sink all the data, and returns the attributes that go with it.
  virtual Result<libfs::Attributes> read(libfs::Sink& sink) const = 0;

  // A directory or special file, for its owner alone.
  virtual int make(Name name, mode_t type, dev_t device) const = 0;
  virtual int make_link(Name name, const std::string& target) const = 0;
  // `to` is at the same end. Neither replaces anything.
  virtual int link(Name name, const Entry& to, Name new_name) const = 0;
  virtual int move(Name name, const Entry& to, Name new_name) const = 0;
  virtual int remove(Name name, bool directory) const = 0;

  virtual int write(uint64_t offset, std::string_view bytes) const = 0;
  virtual int resize(uint64_t bytes) const = 0;
  virtual int set_xattr(const std::string& key, std::string_view value) const = 0;
  virtual int set_owner(Name name, uid_t uid, gid_t gid) const = 0;
  virtual int set_mode(Name name, mode_t mode) const = 0;
  virtual int set_times(Name name, const timespec& accessed, const timespec& modified) const = 0;
  // So that what is made in this new directory gets no access from the one above.
  virtual int drop_inherited_access() const = 0;

  // Some file systems report a failed write only here.
  virtual int close() = 0;
  // Makes durable all that has been done in and beneath this directory.
  virtual int sync() const = 0;
};

// The directory at a path that the user gave, through any links. The pool must outlive it.
Result<Entry::Owned> reach_on_host(const std::string& path);
// `freeze` is for read_at_instant().
Result<Entry::Owned> reach_in_pool(arckfs* pool, bool freeze, const std::string& path);

// Sorts what getdents64() or arckfs_readdir() gives. fill(to, room) returns a negative errno.
// An empty name stands for any that are damaged.
template <typename Fill>
Result<std::vector<std::string>> list_names(Fill fill) {
  std::vector<std::string> names;
  std::vector<char> packed(32768);
  while (const ssize_t filled = fill(packed.data(), packed.size())) {
    if (filled == -EUCLEAN) {
      names.emplace_back();
      break;
    }
    if (filled < 0) return errno_failure(static_cast<int>(-filled));
    for (ssize_t at = 0; at < filled;) {
      uint16_t bytes = 0;
      std::memcpy(&bytes, &packed[at + offsetof(arckfs_dirent, bytes)], sizeof bytes);
      const std::string_view name = &packed[at + offsetof(arckfs_dirent, name)];
      if (name != "." && name != "..") names.emplace_back(name);
      at += bytes;
    }
  }
  // One that is removed and made again meanwhile may have been met twice.
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

}  // namespace arckfs_internal::tools::transfer
