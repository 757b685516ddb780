// The pages of files that the kernel has cached, which it does only for mappings. They are a copy,
// so they are pinned as one: when another client wants the file, they are written back and dropped.
#pragma once

#include <condition_variable>
#include <functional>
#include <set>

#include "frontends/fuse/base_pages.h"
#include "frontends/fuse/inodes.h"

namespace arckfs_internal::mounted {

class Cache {
 public:
  explicit Cache(arckfs* fs) : fs_(fs) {}

  // For a kernel that drops a page only once its write-back is over, as Linux 6.16 does.
  void expect_no_late_write_backs() { late_write_backs_ = false; }
  // For a controller that waits only so long for a write-back. The server then keeps a base of each
  // page that may be stored to, and drops a file's pages when it has more than `most_pages`.
  void expect_to_be_passed_by(size_t most_pages) { most_bases_ = most_pages; }

  // Throws if the file is mapped elsewhere, and this open could make its cached pages writable.
  void note_opened(fuse_ino_t inode, const arck::File& file);
  void note_closed(fuse_ino_t inode, const arck::File& file);

  // Reads whole pages for the kernel, and calls reply() while the copy is held. Throws if it
  // cannot.
  void fill(fuse_ino_t inode, const arck::File& file, off_t offset, size_t bytes,
            const std::function<void(std::string_view)>& reply);
  // Writes pages that the kernel had, and calls reply() with the number of bytes. Throws if it
  // cannot.
  void write_back(fuse_ino_t inode, const arck::File& file, off_t offset, std::string_view bytes,
                  const std::function<void(size_t)>& reply);
  // Calls write() while the kernel has none of those bytes.
  void go_round(fuse_session* session, fuse_ino_t inode, uint64_t from, uint64_t to,
                const std::function<void()>& write);

  // Gives up copies as they are wanted, until stop(). For a thread of its own.
  void watch(fuse_session* session);
  void stop();

 private:
  using Pages = std::set<uint64_t>;

  // What is known of one open file. All of it is guarded by mutex_.
  struct Copy {
    int opens = 0;           // and requests in progress, which keep this alive as an open does
    int writers = 0;         // the opens that allow a writable mapping
    arckfs_opened writer{};  // the access of one of those
    std::optional<uint32_t> pin;
    bool writable = false;  // the pin allows stores
    Pages pages;            // that the kernel may have
    int reads = 0;          // being answered
    int writes = 0;         // write-backs being answered
    uint64_t writes_begun = 0;
    bool asking = false;    // a thread is asking the controller for the copy
    bool unwanted = false;  // this server wants it dropped, to hold it again as writable
    int dropping = 0;       // threads that are dropping pages, one at most; it holds back reads
    Pages being_dropped;
    std::unique_ptr<BasePages> bases;  // null if no write-back can be late
  };

  libfs::CopyState state_of(const Copy& copy) const;
  // These five let go of the mutex for a time.
  void unlocked(const std::function<void()>& work) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void await_drop(Copy& copy, uint64_t first, uint64_t end) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  int hold(fuse_ino_t inode, const arck::File& file) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void while_counted(fuse_ino_t inode, int& count, const std::function<void()>& work)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void evict(fuse_session* session, fuse_ino_t inode, uint64_t first, uint64_t end)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Has the kernel write back and drop all of the file's pages, and then releases the copy.
  void drop(fuse_session* session, fuse_ino_t inode, Copy& copy)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void end_use(fuse_ino_t inode, Copy& copy) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  arckfs* const fs_;
  Mutex mutex_;  // taken before that of a BasePages
  std::condition_variable_any changed_;
  std::map<fuse_ino_t, Copy> copies_ ABSL_GUARDED_BY(mutex_);  // of each open file
  std::set<fuse_ino_t> held_ ABSL_GUARDED_BY(mutex_);
  bool stopped_ ABSL_GUARDED_BY(mutex_) = false;
  bool late_write_backs_ = true;
  size_t most_bases_ = 0;  // zero if the server is never passed by
};

// Has the kernel allow shared mappings of files that it otherwise does not cache, from Linux 6.6.
bool allow_shared_mappings(fuse_session* session);

}  // namespace arckfs_internal::mounted
