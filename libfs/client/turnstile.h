// Keeps a crowd of writers of one file outside their calls.
//
// A thread that sleeps on a lock inside a call has a worker, of which there are few, and has
// announced, so that a hand-off waits for it. So once a file's lock has sleepers, further writers
// wait here first, with neither, and go in one at a time.
#pragma once

#include <array>
#include <map>

#include "libfs/client/node.h"

namespace arckfs_internal::libfs {

// A file has a turnstile only while a thread is at it. No two files share one, since the thread
// that is inside may wait for another process.
class Turnstiles {
 public:
  // It may say no wrongly.
  bool is_in_use(const Node& file) { return hint_for(file) == &file; }

 private:
  friend class Turn;

  struct Turnstile {
    VersionLock lock;
    size_t threads = 0;
  };

  std::atomic<const Node*>& hint_for(const Node& file) {
    return hints_[file.inode % hints_.size()];
  }

  std::array<std::atomic<const Node*>, 16> hints_{};
  Mutex mutex_;
  std::map<const Node*, Turnstile> of_files_ ABSL_GUARDED_BY(mutex_);
};

// One thread's passage, which spans its call. The thread has no other lock, and has the file open.
class Turn {
 public:
  [[gnu::noinline]] Turn(Turnstiles& all, const Node& file) ABSL_NO_THREAD_SAFETY_ANALYSIS
      : all_(all) {
    {
      const Guard lock(all.mutex_);
      entry_ = all.of_files_.try_emplace(&file).first;
      ++entry_->second.threads;
      if (!all.is_in_use(file)) all.hint_for(file) = &file;
    }
    error_ = entry_->second.lock.lock_into(held_);
  }
  Turn(const Turn&) = delete;
  [[gnu::noinline]] ~Turn() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    held_ = {};
    const Guard lock(all_.mutex_);
    if (--entry_->second.threads != 0) return;
    all_.hint_for(*entry_->first) = nullptr;
    all_.of_files_.erase(entry_);
  }

  // -EINTR if a signal has ended the wait, and the call must end too.
  int error() const { return error_; }

 private:
  Turnstiles& all_;
  std::unique_lock<VersionLock> held_;
  int error_ = 0;
  std::map<const Node*, Turnstiles::Turnstile>::iterator entry_;
};

}  // namespace arckfs_internal::libfs
