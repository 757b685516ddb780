// Recycles OpenFiles.
#include "frontends/intercept/process/open_file.h"

namespace arckfs_internal::preload {
namespace {

struct Unused {
  Lock lock;
  OpenFile* first ABSL_GUARDED_BY(lock) = nullptr;
};

constinit libfs::PerLane<Unused> unused_files{};

OpenFile* take_unused() {
  Unused& unused = unused_files[libfs::this_lane()];
  const Guard guard(unused.lock);
  OpenFile* const first = unused.first;
  return first != nullptr ? std::exchange(unused.first, first->next_unused) : new OpenFile;
}

}  // namespace

FileRef FileRef::wrap(arckfs_file* file) {
  OpenFile* open = take_unused();
  open->file = file;
  ++open->uses;
  open->took_locks.store(false, std::memory_order_relaxed);
  open->write_hint.store(0, std::memory_order_relaxed);
  open->references.store(1, std::memory_order_release);
  return FileRef(open);
}

int FileRef::close(OpenFile* open) {
  // Closing a descriptor drops the process's record locks. A file opened inside a call must not.
  const int result =
      open->took_locks ? arckfs_close(open->file) : libfs::close_keeping_locks(open->file);
  Unused& unused = unused_files[open->lane];
  const Guard guard(unused.lock);
  open->next_unused = std::exchange(unused.first, open);
  return result;
}

void FileRef::lock_unused() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  for (Unused& unused : unused_files) unused.lock.lock();
}

void FileRef::unlock_unused(bool in_child) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  for (Unused& unused : unused_files) unused.lock.unlock_after_fork(in_child);
}

}  // namespace arckfs_internal::preload
