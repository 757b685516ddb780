// What a client remembers about one file. It is good for as long as its lease lasts.
#pragma once

#include <sys/stat.h>

#include <atomic>

#include "controller/abi/attributes.h"
#include "libfs/client/lease.h"
#include "libfs/client/version_lock.h"

namespace arckfs_internal::libfs {

// What libfs/dir/ has built from a directory's pages. It is thrown away with the lease.
struct CachedNames {
  virtual ~CachedNames() = default;
  virtual size_t bytes() const = 0;
};

// For a field that is written under a VersionLock and read without it.
template <typename T>
class Watched {
 public:
  operator T() const { return load_once(value_); }  // NOLINT(google-explicit-constructor)
  Watched& operator=(T value) {
    store_once(value_, value);
    return *this;
  }

 private:
  T value_{};
};

struct WatchedHandle {
  arckfs_handle load() const { return {InodeNumber{inode}, access, generation, proof}; }
  void store(const arckfs_handle& handle) {
    inode = InodeNumber{handle.inode};
    access = handle.access;
    generation = handle.generation;
    proof = handle.proof;
  }

  Watched<InodeNumber> inode;
  Watched<uint32_t> access;
  Watched<uint64_t> generation;
  Watched<uint64_t> proof;
};

struct Node {
  static constexpr uint8_t kMissesOneAtATime = 2;

  Node(InodeNumber number, mode_t file_type, uint64_t born)
      : inode(number), type(file_type & S_IFMT), generation(born) {}
  Node(const Node&) = delete;
  ~Node() { delete static_cast<CachedNames*>(names); }

  bool is_directory() const { return S_ISDIR(type); }
  bool is_new() const { return is_for_new_file(token); }
  arckfs_ownership ownership() const { return {mode, uid, gid}; }
  arckfs_handle handle() const { return {inode, access, generation, proof}; }

  const InodeNumber inode;
  const uint16_t type;
  std::atomic<uint8_t> searches = 0;  // of a directory that has no table yet
  std::atomic<bool> watched = false;  // by a cursor
  const uint64_t generation;

  // Guards what follows, and a file's size and holes.
  VersionLock lock;
  Watched<Token> token;
  Watched<uint32_t> mode;
  Watched<uint32_t> uid;
  Watched<uint32_t> gid;
  Watched<uint32_t> links;
  Watched<int64_t> ctime_ns;
  Watched<uint32_t> data_pages;  // under a trust group's lease, as of its start
  Watched<uint8_t> access;       // of its handle
  // Of a directory: how many of its files have been leased by name, up to kMissesOneAtATime.
  std::atomic<uint8_t> misses = 0;
  Watched<uint64_t> proof;
  WatchedHandle parent;  // of a directory
  Watched<CachedNames*> names;
  uint32_t opens ABSL_GUARDED_BY(lock) = 0;
  bool cached ABSL_GUARDED_BY(lock) = true;  // it is freed once it is neither cached nor open
  bool has_subtrees = false;                 // known only of a new file

  std::atomic<bool> unflushed = false;      // as in its record
  std::atomic<bool> may_be_locked = false;  // by this process, with F_SETLK
};

static_assert(sizeof(Node) <= 112, "with the heap's header, a cached name takes two lines");

inline arckfs_handle handle_of(Node& node) {
  return read_consistently(node.lock, [&] { return node.handle(); });
}

inline arckfs_handle handle_in(const arckfs_opened& entry) {
  return {load_once(entry.inode), load_once(entry.access), load_once(entry.generation),
          load_once(entry.proof)};
}

}  // namespace arckfs_internal::libfs
