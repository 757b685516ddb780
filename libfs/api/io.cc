// The calls on an open file's data and offset.

#include <climits>

#include "libfs/api/parts.h"
#include "libfs/dir/names.h"
#include "libfs/file/data.h"
#include "libfs/file/fast_paths.h"
#include "libfs/file/mapped.h"
#include "libfs/internal.h"

namespace arckfs_internal::libfs {
namespace {

static_assert(kOffsetTaken.result() == kMovedToMount);

constexpr off_t kOwnOffset = -1;
constexpr uint64_t kNoLimit = UINT64_MAX;

// RWF_NOAPPEND, RWF_NOSIGNAL and FALLOC_FL_WRITE_ZEROES, which older headers lack.
constexpr int kNoAppend = 0x20;
constexpr int kNoSignal = 0x100;
constexpr int kWriteZeros = 0x80;

// The number of bytes to move, or an error.
ssize_t check_buffers(const iovec* parts, int count, off_t offset) {
  if (count < 0 || count > IOV_MAX) return -EINVAL;
  if (count != 0 && parts == nullptr) return -EFAULT;
  size_t bytes = 0;
  for (const iovec& part : std::span(parts, count)) {
    if (part.iov_len > SSIZE_MAX) return -EINVAL;
    if (part.iov_base == nullptr && part.iov_len != 0) return -EFAULT;
    bytes = std::min(bytes + part.iov_len, kMostBytes);
  }
  return offset > static_cast<off_t>(INT64_MAX - bytes) ? -EINVAL : static_cast<ssize_t>(bytes);
}

// Comes before every other lock of a call that changes the file's data.
std::optional<Turn> await_turn(const arckfs_file& file, off_t offset) {
  const Node* const node = file.node();
  if (node == nullptr) return std::nullopt;
  return file.fs->client_.load(std::memory_order_acquire)
      ->locks.await_turn(*node, offset == kOwnOffset ? load_once(file.state().offset) : offset,
                         (file.status() & O_APPEND) != 0);
}

// Runs step(offset), which may move the offset. If another process uses it first, runs it again.
template <typename Step>
Outcome at_own_offset(Call& call, Node& node, arckfs_file& file, Step step) {
  if (!file.is_shared()) {
    int64_t at = file.own.offset;
    const Outcome outcome = step(at);
    if (outcome.ok()) store_once(file.own.offset, at);
    return outcome;
  }
  for (const SharedOffset shared(file.state());;) {
    const SharedOffset::Mark before = shared.load();
    if (before.is_being_written()) {
      TRY(shared.await_write(call, node, before));
      continue;
    }
    int64_t at = before.offset;
    if (at < 0) return at == SharedOffset::kTaken ? kOffsetTaken : fail(EINVAL);
    const Outcome outcome = step(at);
    TRY(outcome);
    if (at == before.offset ? shared.load() == before : shared.move(before, at)) return outcome;
  }
}

[[gnu::noinline]] ssize_t read_parts(arckfs_file* file, const iovec* parts, int count,
                                     off_t offset) {
  if (file == nullptr || !file->readable) return -EBADF;
  const ssize_t bytes = check_buffers(parts, count, offset);
  if (bytes < 0) return bytes;
  std::unique_lock<VersionLock> lock;
  if (const int error = offset == kOwnOffset ? file->offset_lock.lock_into(lock) : 0) return error;
  return with_node(file, [&](Call& call, Node& node) {
    const auto step = [&](int64_t& at) {
      if (node.is_directory()) return fail(EISDIR);
      const Outcome read = read_data(call, node, {parts, static_cast<size_t>(bytes)}, at);
      if (read.ok()) at += read.result();
      return read;
    };
    const Outcome read = lock ? at_own_offset(call, node, *file, step) : step(offset);
    if (read.result() > 0) probe::read(call.client, read.result());
    return read;
  });
}

// Every write but pwrite()'s fast path. With kOwnOffset it uses and advances the open file's
// offset. It writes nothing at or past `limit`, the file size limit, and gives -EDOM if it starts
// there.
[[gnu::noinline]] ssize_t write_parts(arckfs_file* file, const iovec* parts, int count,
                                      off_t offset, int flags = 0, uint64_t limit = kNoLimit) {
  if (file == nullptr || !file->writable) return -EBADF;
  const ssize_t bytes = check_buffers(parts, count, offset);
  if (bytes <= 0) return bytes;
  const std::optional<Turn> turn = await_turn(*file, offset);
  if (turn && turn->error() != 0) return turn->error();
  std::unique_lock<VersionLock> lock;
  if (const int error = offset == kOwnOffset ? file->offset_lock.lock_into(lock) : 0) return error;
  const int status = file->status();
  if ((status & arckfs_file::kMoved) != 0) [[unlikely]] {
    // The kernel does not tell the mount of these two flags.
    if ((flags & (RWF_APPEND | kNoAppend)) == 0) return kMovedToMount;
    if (offset == kOwnOffset) return -EOPNOTSUPP;
  }
  const bool append =
      (flags & RWF_APPEND) != 0 || ((status & O_APPEND) != 0 && (flags & kNoAppend) == 0);
  const WritePosition position{offset, lock ? &file->state() : nullptr, lock && file->is_shared(),
                               append, limit};
  if (Node* node = file->node(); node != nullptr && count == 1 && offset == kOwnOffset) {
    const auto* source = static_cast<const std::byte*>(parts->iov_base);
    const Outcome fast = append_in_page(*file->fs->client_, *node, source, bytes, position);
    if (fast != kDeclined) return fast.result();
  }
  return with_node(file, [&](Call& call, Node& node) {
    return write_data(call, node, {parts, static_cast<size_t>(bytes)}, position);
  });
}

// The checks of preadv2() and pwritev2(), in Linux's order. Zero if there is nothing to move.
ssize_t check_vector_call(const arckfs_file* file, bool arckfs_file::*access, const iovec* parts,
                          int count, off_t offset, int flags) {
  if (offset < kOwnOffset) return -EINVAL;
  if (file == nullptr || !(file->*access)) return -EBADF;
  const ssize_t bytes = check_buffers(parts, count, offset);
  if (bytes <= 0 || (flags & ~RWF_HIPRI) == 0) return bytes;
  // Every call is synchronous and raises no SIGPIPE. Any may have to wait for a lease.
  constexpr int kServed = RWF_HIPRI | RWF_DSYNC | RWF_SYNC | RWF_APPEND | kNoAppend | kNoSignal;
  const Node* node = file->node();
  if ((flags & ~kServed) != 0 || (node != nullptr && node->is_directory())) return -EOPNOTSUPP;
  return (flags & RWF_APPEND) != 0 && (flags & kNoAppend) != 0 ? -EINVAL : bytes;
}

// Whether any file system has that mode of fallocate().
bool is_allocation_mode(int mode) {
  const bool keeps_size = (mode & FALLOC_FL_KEEP_SIZE) != 0;
  switch (mode & ~FALLOC_FL_KEEP_SIZE) {
    case 0:
    case FALLOC_FL_UNSHARE_RANGE:
    case FALLOC_FL_ZERO_RANGE:
      return true;
    case FALLOC_FL_PUNCH_HOLE:
      return keeps_size;
    case FALLOC_FL_COLLAPSE_RANGE:
    case FALLOC_FL_INSERT_RANGE:
    case kWriteZeros:
      return !keeps_size;
    default:
      return false;
  }
}

Outcome seek(Call& call, Node& node, int64_t now, off_t offset, int whence) {
  int64_t base = whence == SEEK_CUR ? now : 0;
  if (whence != SEEK_SET && whence != SEEK_CUR) {
    if (node.is_directory() || whence < 0 || whence > SEEK_HOLE) return fail(EINVAL);
    if (whence != SEEK_END) return seek_data(call, node, offset, whence == SEEK_HOLE);
    const Outcome size = read_size(call, node);
    TRY(size);
    base = size.result();
  }
  return __builtin_add_overflow(base, offset, &base) || base < 0 ? fail(EINVAL) : done(base);
}

}  // namespace

ssize_t write_up_to(arckfs_file* file, const iovec* parts, int count, off_t offset, int flags,
                    uint64_t limit) {
  const ssize_t bytes =
      check_vector_call(file, &arckfs_file::writable, parts, count, offset, flags);
  return bytes <= 0 ? bytes : write_parts(file, parts, count, offset, flags, limit);
}

size_t bytes_ahead(arckfs_file* file, off_t offset) {
  if (offset == kOwnOffset) {
    offset = file->is_shared() ? arckfs_lseek(file, 0, SEEK_CUR) : load_once(file->own.offset);
  }
  if (offset < 0) return SIZE_MAX;
  const off_t size = with_node(file, [](Call& call, Node& node) {
    return S_ISREG(node.type) ? read_size(call, node) : done(0);
  });
  return size < 0 ? SIZE_MAX : std::max<off_t>(size - offset, 0);
}

off_t take_offset(arckfs_file* file) {
  std::unique_lock<VersionLock> lock;
  if (const int error = file->offset_lock.lock_into(lock)) return error;
  return with_node(file, [&](Call& call, Node& node) {
    return at_own_offset(call, node, *file,
                         [](int64_t& at) { return done(std::exchange(at, SharedOffset::kTaken)); });
  });
}

}  // namespace arckfs_internal::libfs

using namespace arckfs_internal;  // NOLINT(google-build-using-namespace)
using namespace libfs;            // NOLINT(google-build-using-namespace)

[[gnu::flatten]] ssize_t arckfs_pread(arckfs_file* file, void* to, size_t bytes, off_t offset) {
  if (const Node* node = file != nullptr && file->readable ? file->node() : nullptr;
      node != nullptr && to != nullptr &&
      read_in_page(*file->fs->client_, *node, static_cast<std::byte*>(to), bytes, offset).ok()) {
    return static_cast<ssize_t>(bytes);
  }
  const iovec part{to, bytes};
  return offset < 0 ? -EINVAL : read_parts(file, &part, 1, offset);
}

ssize_t arckfs_pwrite(arckfs_file* file, const void* from, size_t bytes, off_t offset) {
  if (Node* node = file != nullptr && file->writable ? file->node() : nullptr;
      node != nullptr && from != nullptr &&
      (file->status() & (O_APPEND | arckfs_file::kMoved)) == 0) {
    const auto* source = static_cast<const std::byte*>(from);
    const Outcome fast = write_in_page(*file->fs->client_, *node, source, bytes, offset);
    if (fast != kDeclined) return fast.result();
  }
  const iovec part{const_cast<void*>(from), bytes};
  return offset < 0 ? -EINVAL : write_parts(file, &part, 1, offset);
}

ssize_t arckfs_read(arckfs_file* file, void* to, size_t bytes) {
  const iovec part{to, bytes};
  return read_parts(file, &part, 1, kOwnOffset);
}

ssize_t arckfs_write(arckfs_file* file, const void* from, size_t bytes) {
  const iovec part{const_cast<void*>(from), bytes};
  return write_parts(file, &part, 1, kOwnOffset);
}

ssize_t arckfs_preadv(arckfs_file* file, const iovec* parts, int count, off_t offset, int flags) {
  const ssize_t bytes =
      check_vector_call(file, &arckfs_file::readable, parts, count, offset, flags);
  return bytes <= 0 ? bytes : read_parts(file, parts, count, offset);
}

ssize_t arckfs_pwritev(arckfs_file* file, const iovec* parts, int count, off_t offset, int flags) {
  return write_up_to(file, parts, count, offset, flags, kNoLimit);
}

int arckfs_write_batch(arckfs_file* file, const arckfs_range* ranges, size_t count, off_t size) {
  if (file == nullptr || !file->writable) return -EBADF;
  if ((file->status() & O_APPEND) != 0) return -EINVAL;
  Batch batch;
  if (const int error = batch.prepare(ranges, count, size)) return error;
  const std::optional<Turn> turn = await_turn(*file, 0);
  if (turn && turn->error() != 0) return turn->error();
  const int error =
      with_node(file, [&](Call& call, Node& node) { return batch.write(call, node); });
  if (error == 0 && size != ARCKFS_KEEP_SIZE) cover_past_end(*file->node(), size);
  return error;
}

off_t arckfs_lseek(arckfs_file* file, off_t offset, int whence) {
  if (file == nullptr || file->path_only) return -EBADF;
  std::unique_lock<VersionLock> lock;
  if (const int error = file->offset_lock.lock_into(lock)) return error;
  return with_node(file, [&](Call& call, Node& node) {
    return at_own_offset(call, node, *file, [&](int64_t& at) {
      const Outcome found = seek(call, node, at, offset, whence);
      at = found.result();
      return found;
    });
  });
}

ssize_t arckfs_readdir(arckfs_file* dir, void* to, size_t room) {
  if (dir == nullptr || dir->path_only) return -EBADF;
  if (to == nullptr) return -EFAULT;
  std::unique_lock<VersionLock> lock;
  if (const int error = dir->offset_lock.lock_into(lock)) return error;
  return with_node(dir, [&](Call& call, Node& node) {
    if (!node.is_directory()) return fail(ENOTDIR);
    return at_own_offset(call, node, *dir, [&](int64_t& cookie) {
      return list(call, node, cookie, {static_cast<std::byte*>(to), std::min(room, kMostBytes)});
    });
  });
}

int arckfs_ftruncate(arckfs_file* file, off_t size) {
  if (size < 0) return -EINVAL;
  if (file == nullptr || file->path_only) return -EBADF;
  if (!file->writable) return -EINVAL;
  const std::optional<Turn> turn = await_turn(*file, size);
  if (turn && turn->error() != 0) return turn->error();
  const int error =
      with_node(file, [&](Call& call, Node& node) { return truncate_data(call, node, size); });
  if (error == 0) cover_past_end(*file->node(), size);
  return error;
}

int arckfs_fallocate(arckfs_file* file, int mode, off_t offset, off_t bytes) {
  if (file == nullptr || file->path_only) return -EBADF;
  if (offset < 0 || bytes <= 0) return -EINVAL;
  if (!is_allocation_mode(mode)) return -EOPNOTSUPP;
  if (!file->writable) return -EBADF;
  if (bytes > INT64_MAX - offset) return -EFBIG;
  const bool punch = (mode & FALLOC_FL_PUNCH_HOLE) != 0;
  if (!punch && (mode & ~FALLOC_FL_KEEP_SIZE) != 0) return -EOPNOTSUPP;
  const std::optional<Turn> turn = await_turn(*file, offset);
  if (turn && turn->error() != 0) return turn->error();
  return with_node(file, [&](Call& call, Node& node) {
    const auto from = static_cast<uint64_t>(offset);
    return punch ? punch_data(call, node, from, from + bytes)
                 : allocate_data(call, node, from, from + bytes, mode != 0);
  });
}

int arckfs_commit(arckfs_file* file) {
  return with_node(file, [](Call& call, Node& node) { return call.settle(node.token); });
}

// Times that another client stored were written back when its lease ended.
int arckfs_fsync(arckfs_file* file) {
  if (file == nullptr || file->path_only) return -EBADF;
  PageIndex synced = 0;
  return with_node(file, [&](Call& call, Node& node) {
    TRY(need_to_read(call, node));
    if (call.client.leases.of(node.token).may_have_writer()) {
      call.pool.write_back(&call.client.inode_page(node).head, sizeof(arckfs_inode_head));
      call.pool.fence();
    }
    return node.unflushed ? sync_mapped(call, node, synced, kMaxFilePages) : kDone;
  });
}
