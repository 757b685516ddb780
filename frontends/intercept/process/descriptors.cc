// The descriptor table, and the stand-ins behind it. A cell is nonzero exactly while the kernel's
// descriptor of that number is a stand-in, or the mount's descriptor in the place of one.
#include "frontends/intercept/process/descriptors.h"

#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "frontends/intercept/base/heap.h"
#include "frontends/intercept/process/pool.h"

namespace arckfs_internal::preload {
namespace {

// The kernel's default for fs.nr_open.
constexpr int kMostDescriptors = 1 << 20;
constexpr size_t kTableBytes = kMostDescriptors * sizeof(FileCell);

// Flags of a cell with a file.
constexpr unsigned kCloseOnExec = 1;
// Its stand-in is never a spare. It has had a copy, and no two files may share a stand-in's inode;
// or it remembers something of this file.
constexpr unsigned kDuplicate = 2;
// States of a cell without one.
constexpr unsigned kReserved = 4;
constexpr unsigned kSpare = 5;

// The descriptor that this thread got last. Its next is probably near.
constinit thread_local int last_descriptor = 0;

constexpr unsigned exec_flag(bool close_on_exec) { return close_on_exec ? kCloseOnExec : 0; }

FileCell* map_table() {
  void* table = map_pages(kTableBytes);
  // Few of its pages are ever touched.
  if (table != nullptr) kernel(SYS_madvise, table, kTableBytes, MADV_NOHUGEPAGE);
  return static_cast<FileCell*>(table);
}

}  // namespace

// Makes sure that a new stand-in has a cell, or else closes it. Passes errors through.
int Descriptors::cover(long descriptor) {
  if (descriptor < end()) return static_cast<int>(descriptor);
  if (cells_ == nullptr) cells_ = map_table();
  if (cells_ == nullptr || descriptor >= kMostDescriptors) {
    kernel(SYS_close, descriptor);
    return cells_ == nullptr ? -ENOMEM : -EMFILE;
  }
  end_.store(static_cast<int>(descriptor) + 1, std::memory_order_release);
  return static_cast<int>(descriptor);
}

void Descriptors::count_spares(int change) {
  spares_.store(spares_.load(std::memory_order_relaxed) + change, std::memory_order_relaxed);
}

void Descriptors::make_spare(int descriptor) {
  cells_[descriptor].put({}, kSpare);
  first_spare_ = has_spares() ? std::min(first_spare_, descriptor) : descriptor;
  count_spares(1);
}

void Descriptors::note_copied(int descriptor) {
  FileCell& cell = cells_[descriptor];
  if (cell.holds_file()) cell.set_flags(cell.flags() | kDuplicate);
}

[[gnu::noinline]] int Descriptors::make_stand_in() {
  const int descriptor = cover(kernel(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (descriptor >= 0) {
    first_free_.store(descriptor + 1, std::memory_order_relaxed);
    make_spare(descriptor);
  }
  return descriptor;
}

int Descriptors::reserve() {
  if (end() != 0) cpu::prefetch_to_store(&cells_[last_descriptor]);
  const Guard guard(lock_);
  if (spares_are_shared_) [[unlikely]] {
    close_spares();
  }
  if (has_spares()) {
    while (cells_[first_spare_].flags() != kSpare) ++first_spare_;
  }
  // Only the kernel knows whether it has a number below the lowest spare.
  if (!has_spares() || first_spare_ >= first_free_.load(std::memory_order_relaxed)) {
    const int made = make_stand_in();
    if (!has_spares()) return made;
  }
  count_spares(-1);
  cells_[first_spare_].put({}, kReserved);
  return last_descriptor = first_spare_;
}

void Descriptors::unreserve(int descriptor) {
  const Guard guard(lock_);
  make_spare(descriptor);
}

void Descriptors::install(int descriptor, FileRef file, bool close_on_exec) {
  // Nobody else writes a reserved cell.
  cells_[descriptor].put(std::move(file), exec_flag(close_on_exec));
}

void Descriptors::inherit(int descriptor, FileRef file) {
  if (cover(descriptor) >= 0) cells_[descriptor].put(std::move(file), kDuplicate);
}

int Descriptors::duplicate(int descriptor, int lowest, bool close_on_exec) {
  release_spares();
  FileRef file = get(descriptor);
  if (!file) return -EBADF;
  const Guard guard(lock_);
  const int copy = cover(kernel(SYS_fcntl, descriptor, F_DUPFD_CLOEXEC, lowest));
  if (copy < 0) return copy;
  note_copied(descriptor);
  cells_[copy].put(std::move(file), kDuplicate | exec_flag(close_on_exec));
  return copy;
}

int Descriptors::duplicate_onto(int from, int to, int flags, FileRef& displaced) {
  FileRef file = get(from);
  if (!file && claims(from)) release_spares();
  if (!file && claims(from)) return -EBADF;
  const Guard guard(lock_);
  const unsigned state = claims(to) ? cells_[to].flags() : 0;
  if (state == kReserved) return -EBUSY;
  const long result = kernel(SYS_dup3, from, to, flags);
  if (result < 0 || (!file && !claims(to))) return static_cast<int>(result);
  if (const int error = cover(to); error < 0) return error;
  if (state == kSpare) count_spares(-1);
  if (file) note_copied(from);
  const unsigned new_flags = file ? kDuplicate | exec_flag((flags & O_CLOEXEC) != 0) : 0;
  displaced = cells_[to].put(std::move(file), new_flags);
  return to;
}

int Descriptors::copy_stand_in(int descriptor, const FileRef& file) {
  const Guard guard(lock_);
  if (!cells_[descriptor].holds(file.shared())) return -EBADF;
  close_spares();
  note_copied(descriptor);
  return static_cast<int>(kernel(SYS_fcntl, descriptor, F_DUPFD_CLOEXEC, 0));
}

int Descriptors::replace_stand_in(int descriptor, const FileRef& file, int real) {
  const Guard guard(lock_);
  if (!cells_[descriptor].holds(file.shared())) return -EBADF;
  note_copied(descriptor);
  const int flags = closes_on_exec(descriptor) ? O_CLOEXEC : 0;
  return static_cast<int>(std::min(kernel(SYS_dup3, real, descriptor, flags), 0L));
}

FileRef Descriptors::remove(int descriptor) {
  cpu::prefetch_to_store(&cells_[descriptor]);
  const Guard guard(lock_);
  FileCell& cell = cells_[descriptor];
  if (!cell.holds_file()) return {};
  if ((cell.flags() & kDuplicate) == 0) {
    FileRef file = cell.put({}, kReserved);
    make_spare(descriptor);
    return file;
  }
  FileRef file = cell.put({});
  note_closed(descriptor);
  kernel(SYS_close, descriptor);
  return file;
}

bool Descriptors::closes_on_exec(int descriptor) const {
  return (cells_[descriptor].flags() & kCloseOnExec) != 0;
}

void Descriptors::set_close_on_exec(int descriptor, bool close_on_exec) {
  const Guard guard(lock_);
  FileCell& cell = cells_[descriptor];
  if (cell.holds_file()) cell.set_flags((cell.flags() & kDuplicate) | exec_flag(close_on_exec));
}

void Descriptors::never_reuse(int descriptor) {
  const Guard guard(lock_);
  note_copied(descriptor);
}

[[gnu::noinline]] void Descriptors::release_spares() {
  const Guard guard(lock_);
  close_spares();
}

[[gnu::noinline]] void Descriptors::close_spares() {
  spares_are_shared_ = false;
  for (int descriptor = first_spare_; has_spares(); ++descriptor) {
    if (cells_[descriptor].flags() != kSpare) continue;
    cells_[descriptor].put({});
    count_spares(-1);
    note_closed(descriptor);
    kernel(SYS_close, descriptor);
  }
}

void Descriptors::prepare_to_be_copied() {
  if (pool.mount_device() == 0) return;
  for (int descriptor = 0; descriptor < end(); ++descriptor) note_copied(descriptor);
}

void Descriptors::cancel_reservations() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  for (int descriptor = 0; descriptor < end(); ++descriptor) {
    if (cells_[descriptor].flags() == kReserved) make_spare(descriptor);
  }
  if (pool.mount_device() != 0) close_spares();
}

void Descriptors::copy_from(Descriptors& parent) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  if (parent.end() == 0) return;
  parent.prepare_to_be_copied();
  // The child has yet to get its own descriptors, so it closes them later.
  spares_are_shared_ = pool.mount_device() != 0;
  cells_ = map_table();
  if (cells_ == nullptr) give_up("cannot start a process", "out of memory");
  end_.store(parent.end());
  for (int descriptor = 0; descriptor < end(); ++descriptor) {
    const FileCell& cell = parent.cells_[descriptor];
    if (FileRef file = cell.get()) {
      cells_[descriptor].put(std::move(file), cell.flags());
    } else if (!cell.empty()) {
      make_spare(descriptor);
    }
  }
}

void Descriptors::discard() {
  for (int descriptor = 0; descriptor < end(); ++descriptor) {
    if (claims(descriptor)) cells_[descriptor].put({});
  }
  if (cells_ != nullptr) kernel(SYS_munmap, cells_, kTableBytes);
}

void Descriptors::abandon() {
  release_spares();
  for (int descriptor = 0; descriptor < end(); ++descriptor) {
    if (!claims(descriptor)) continue;
    if (cells_[descriptor].holds_file()) {
      kernel(SYS_fcntl, descriptor, F_SETFD, closes_on_exec(descriptor) ? FD_CLOEXEC : 0);
    } else {
      kernel(SYS_close, descriptor);
    }
    cells_[descriptor].put({}).leak();
  }
  first_free_.store(0, std::memory_order_relaxed);
}

}  // namespace arckfs_internal::preload
