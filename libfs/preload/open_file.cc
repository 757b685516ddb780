// Recycles OpenFiles.
#include "libfs/preload/open_file.h"

#include <mutex>

namespace arckfs_internal::preload {
namespace {

constinit Lock lock;
OpenFile* unused = nullptr;

OpenFile* take_unused() {
  const std::lock_guard guard(lock);
  return unused != nullptr ? std::exchange(unused, unused->next_unused) : new OpenFile;
}

}  // namespace

FileRef FileRef::wrap(arckfs_file* file) {
  OpenFile* open = take_unused();
  open->file = file;
  ++open->uses;
  open->write_hint.store(0, std::memory_order_relaxed);
  open->references.store(1, std::memory_order_release);
  return FileRef(open);
}

int FileRef::close(OpenFile* open) {
  const int result = arckfs_close(open->file);
  const std::lock_guard guard(lock);
  open->next_unused = std::exchange(unused, open);
  return result;
}

Lock& FileRef::unused_lock() { return lock; }

}  // namespace arckfs_internal::preload
