// Which descriptors are the pool's.
//
// Each has a stand-in: a real descriptor of the same number, so that the kernel gives it to nothing
// else. A stand-in is an unconnected socket. Reading, writing, reopening or searching one fails, so
// code that bypasses the preload loses no data, and its inode tells it apart after an exec.
//
// Once a file has moved to the mount, the mount's descriptor for it takes the stand-in's place. The
// file stays in the table, for the calls that need neither its offset nor its flags.
//
// Closing a descriptor keeps its stand-in as a spare, so that opening and closing need no system
// call. To the program a spare is closed, and its number free.
//
// claims(), has_spares() and note_closed() may be called at any time; the rest inside a Section.
// No file is closed under the lock.
#pragma once

#include <atomic>

#include "frontends/intercept/process/open_file.h"

namespace arckfs_internal::preload {

class Descriptors {
 public:
  // Whether `descriptor` is a stand-in, be it open or spare.
  [[nodiscard]] bool claims(int descriptor) const {
    return static_cast<unsigned>(descriptor) < static_cast<unsigned>(end()) &&
           !cells_[descriptor].empty();
  }
  // All stand-ins are below this.
  [[nodiscard]] int end() const { return end_.load(std::memory_order_acquire); }
  // Empty unless the descriptor is open in the pool.
  [[nodiscard]] FileRef get(int descriptor) const {
    return claims(descriptor) ? cells_[descriptor].get() : FileRef();
  }

  // Sets aside the lowest free number, for install() or unreserve(). May fail as open() does.
  int reserve();
  void unreserve(int descriptor);
  void install(int descriptor, FileRef file, bool close_on_exec);
  // Installs a file on a stand-in that survived an exec.
  void inherit(int descriptor, FileRef file);

  // As F_DUPFD, of an open pool descriptor.
  int duplicate(int descriptor, int lowest, bool close_on_exec);
  // As dup3(), where either may be the host's. The caller closes `displaced`.
  int duplicate_onto(int from, int to, int flags, FileRef& displaced);
  // Returns a close-on-exec copy of what the kernel has behind a descriptor, if that still has
  // `file`.
  int copy_stand_in(int descriptor, const FileRef& file);
  // Puts a copy of the host's `real` there, on the same condition.
  int replace_stand_in(int descriptor, const FileRef& file, int real);
  // Frees the number and returns its file, if it was open.
  FileRef remove(int descriptor);

  // The kernel's flag on a stand-in is brought into line only at exec.
  [[nodiscard]] bool closes_on_exec(int descriptor) const;
  void set_close_on_exec(int descriptor, bool close_on_exec);

  // For a stand-in that has been told something about its file, and so must not serve another.
  void never_reuse(int descriptor);

  [[nodiscard]] bool has_spares() const { return spares_.load(std::memory_order_relaxed) != 0; }
  void release_spares();
  // Must be told when the kernel is about to free a number. A race here can only make a concurrent
  // open return a number that is not the lowest.
  void note_closed(int descriptor) {
    if (descriptor >= 0 && descriptor < first_free_.load(std::memory_order_relaxed)) {
      first_free_.store(descriptor, std::memory_order_relaxed);
    }
  }

  // Before a fork. A file moves to the mount by way of its stand-in, so with the mount up, one that
  // two processes have must never serve another file.
  void prepare_to_be_copied() ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  // Frees the numbers that other threads had reserved. For a new process, which has only this one.
  void cancel_reservations();
  // For a vfork child, which has its own descriptors in its parent's memory. The caller holds the
  // parent's lock.
  void copy_from(Descriptors& parent);
  // Drops every reference and leaves the stand-ins alone. No other thread may be using this.
  void discard();
  // Leaves every descriptor to the kernel, and closes no file. No other thread may be using this.
  void abandon();

  Lock& lock() ABSL_LOCK_RETURNED(lock_) { return lock_; }

 private:
  int cover(long descriptor);
  int make_stand_in() ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void make_spare(int descriptor) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void note_copied(int descriptor) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void close_spares() ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void count_spares(int change) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);

  FileCell* cells_ = nullptr;  // Mapped on first use, and never moved.
  std::atomic<int> end_{0};
  alignas(128) Lock lock_;  // Apart from those two, which every call reads.
  std::atomic<int> spares_{0};
  int first_spare_ ABSL_GUARDED_BY(lock_) = 0;  // There is no spare below this.
  bool spares_are_shared_ ABSL_GUARDED_BY(lock_) =
      false;                        // With the parent, which will reuse them.
  std::atomic<int> first_free_{0};  // The kernel has no free number below this.
};

}  // namespace arckfs_internal::preload
