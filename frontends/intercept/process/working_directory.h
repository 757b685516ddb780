// The working directory, while that is in the pool. Every relative path needs a reference to it, so
// each lane keeps one for its next call, and threads do not fight over the count.
#pragma once

#include "corestate/medium/cpu.h"
#include "frontends/intercept/process/open_file.h"

namespace arckfs_internal::preload {

class WorkingDirectory {
 public:
  [[nodiscard]] bool empty() const { return cell_.empty(); }
  [[nodiscard]] FileRef get() const { return cell_.get(); }

  // The same, for a caller that will give_back().
  FileRef borrow() {
    if (libfs::single_threaded()) return get();
    FileRef kept = FileRef::adopt(kept_[libfs::this_lane()].exchange(nullptr));
    return kept && cell_.holds(kept.shared()) ? std::move(kept) : get();
  }
  void give_back(FileRef directory) {
    if (libfs::single_threaded()) return;
    std::atomic<OpenFile*>& kept = kept_[libfs::this_lane()];
    OpenFile* const given = directory.leak();
    const FileRef displaced = FileRef::adopt(kept.exchange(given));
    // Either put() finds it there, or this finds that the directory has changed.
    if (!cell_.holds(given)) FileRef::adopt(kept.exchange(nullptr));
  }

  // Writers exclude each other. Returns what was there, and closes nothing.
  FileRef put(FileRef directory) {
    FileRef old = cell_.put(std::move(directory));
    if (!old) return old;
    cpu::full_fence();
    for (std::atomic<OpenFile*>& kept : kept_) {
      OpenFile* expected = old.shared();
      if (kept.compare_exchange_strong(expected, nullptr)) FileRef::adopt(expected);
    }
    return old;
  }

 private:
  FileCell cell_;
  libfs::PerLane<std::atomic<OpenFile*>> kept_{};
};

}  // namespace arckfs_internal::preload
