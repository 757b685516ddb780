// Finds out whether a file has been stored to through a mapping, and makes such stores durable.
//
// No store is reported, so a file's contents are compared with a digest. One that is too large to
// read each time has no digest, and counts as changed whenever it is asked about.
#pragma once

#include <absl/container/btree_map.h>

#include <optional>

#include "verifier/settle/ledger.h"

namespace arckfs_internal::verifier {

// Threads may share it, but no two are concerned with one file at once.
class MappedStores {
 public:
  MappedStores(Pool& pool, arckfs_tables& tables) : pool_(pool), tables_(tables) {}

  // The file is about to be mapped writable. Starts watching it, and returns whether its times must
  // move at once, because stores cannot be told from then on, or may have been missed.
  bool must_touch_at_mapping(InodeNumber inode, bool is_mapped_writable);
  // Moves the file's times if it has been stored to since they were last right.
  void update_times(Ledger& ledger, InodeNumber inode, bool is_mapped_writable);
  // The modification time has just been set, so earlier stores must not move it.
  void note_time_set(InodeNumber inode);
  // The file is getting a write lease. A store may then put back just what a write has replaced.
  void note_writer(InodeNumber inode);
  // The file is gone, or is neither mapped nor waiting to be written back.
  void forget(InodeNumber inode);

  // Makes durable what has been stored through any mapping, and the times of every file.
  void write_back();
  // No earlier verifier left stores in the cache, so write_back() need not search the pool.
  void assume_none_earlier() { knows_all_ = true; }

 private:
  struct File {
    bool mapped = true;  // writable; or it may be, for all that this verifier knows
    std::optional<uint64_t> digest;
    uint32_t readings = 0;  // that have found no change since the digest was taken
  };

  // A digest of the file's data. Nothing if the file has more than that many pages, or has a
  // writer.
  std::optional<uint64_t> digest_of(InodeNumber inode, uint32_t most_pages) const;
  void write_back_times();
  std::optional<File> find(InodeNumber inode);
  void keep(InodeNumber inode, const File& file);

  Pool& pool_;
  arckfs_tables& tables_;
  Mutex writing_back_;
  Mutex mutex_;
  // Those that may have stores in the cache alone.
  absl::btree_map<InodeNumber, File> files_ ABSL_GUARDED_BY(mutex_);
  bool knows_all_ = false;  // whether `files_` has those that an earlier verifier left
};

}  // namespace arckfs_internal::verifier
