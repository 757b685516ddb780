// The calls on an open file's data and offset.
#include <climits>

#include "libfs/dir/names.h"
#include "libfs/file/data.h"
#include "libfs/file/mapped.h"
#include "libfs/file/one_page.h"
#include "libfs/posix/handles.h"

namespace arckfs_internal {
namespace {

constexpr off_t kOwnOffset = -1;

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

// Runs step(offset), which may move the offset. If another process moves it first, runs it again.
template <typename Step>
ssize_t at_own_offset(arckfs_file& file, Step step) {
  int64_t& cursor = file.state().offset;
  int64_t before = load_once(cursor);
  int64_t after = before;
  const ssize_t result = before < 0 ? -EINVAL : step(after);
  if (result < 0 || after == before) return result;
  return __atomic_compare_exchange_n(&cursor, &before, after, false, __ATOMIC_ACQ_REL,
                                     __ATOMIC_ACQUIRE)
             ? result
             : kRetry;
}

[[gnu::noinline]] ssize_t read_parts(arckfs_file* file, const iovec* parts, int count,
                                     off_t offset) {
  if (file == nullptr || !file->readable) return -EBADF;
  const ssize_t bytes = check_buffers(parts, count, offset);
  if (bytes < 0) return bytes;
  const auto read_at = [&](Call& call, Node& node, int64_t at) -> ssize_t {
    if (node.is_directory()) return -EISDIR;
    return read_data(call, node, {parts, static_cast<size_t>(bytes)}, at);
  };
  const auto reported = [](const Call& call, ssize_t result) {
    if (result > 0) probe::read(call.client, result);
    return result;
  };
  if (offset != kOwnOffset) {
    return with_node(
        file, [&](Call& call, Node& node) { return reported(call, read_at(call, node, offset)); });
  }
  const std::lock_guard lock(file->offset_lock);
  return with_node(file, [&](Call& call, Node& node) {
    const auto step = [&](int64_t& at) {
      const ssize_t result = read_at(call, node, at);
      at += std::max<ssize_t>(result, 0);
      return result;
    };
    return reported(call, at_own_offset(*file, step));
  });
}

[[gnu::noinline]] ssize_t write_parts(arckfs_file* file, const iovec* parts, int count,
                                      off_t offset, bool append) {
  if (file == nullptr || !file->writable) return -EBADF;
  const ssize_t bytes = check_buffers(parts, count, offset);
  if (bytes <= 0) return bytes;
  std::unique_lock lock(file->offset_lock, std::defer_lock);
  if (offset == kOwnOffset) lock.lock();
  const WritePlace place{offset, offset == kOwnOffset ? &file->state().offset : nullptr,
                         file->is_shared(), append || (file->status() & O_APPEND) != 0};
  if (Node* node = file->node(); node != nullptr && count == 1 && offset == kOwnOffset) {
    const auto* source = static_cast<const std::byte*>(parts->iov_base);
    if (const ssize_t result = append_in_page(*file->fs->client_, *node, source, bytes, place))
      return result;
  }
  return with_node(file, [&](Call& call, Node& node) {
    return write_data(call, node, {parts, static_cast<size_t>(bytes)}, place);
  });
}

// Every call is synchronous and of high priority already. It may have to wait for a lease.
int check_vector_call(off_t offset, int flags) {
  if (offset < kOwnOffset) return -EINVAL;
  return (flags & ~(RWF_HIPRI | RWF_DSYNC | RWF_SYNC | RWF_APPEND)) != 0 ? -EOPNOTSUPP : 0;
}

int64_t seek(Call& call, Node& node, int64_t now, off_t offset, int whence) {
  int64_t base = whence == SEEK_CUR ? now : 0;
  if (whence != SEEK_SET && whence != SEEK_CUR) {
    if (node.is_directory() || whence < 0 || whence > SEEK_HOLE) return -EINVAL;
    if (whence != SEEK_END) return seek_data(call, node, offset, whence == SEEK_HOLE);
    if (const int error = call.need(node, ARCKFS_READ)) return error;
    const uint64_t ticket = node.ticket;
    base = read_consistently(call.file_lock(node),
                             [&] { return load_once(call.client.inode_page(node).head.size); });
    if (!call.client.still_holds(node, ticket)) return kRetry;
  }
  return __builtin_add_overflow(base, offset, &base) || base < 0 ? -EINVAL : base;
}

}  // namespace
}  // namespace arckfs_internal

using namespace arckfs_internal;  // NOLINT(google-build-using-namespace)

ssize_t arckfs_pread(arckfs_file* file, void* to, size_t bytes, off_t offset) {
  if (const Node* node = file != nullptr && file->readable ? file->node() : nullptr;
      node != nullptr && to != nullptr &&
      read_in_page(*file->fs->client_, *node, static_cast<std::byte*>(to), bytes, offset)) {
    return static_cast<ssize_t>(bytes);
  }
  const iovec part{to, bytes};
  return offset < 0 ? -EINVAL : read_parts(file, &part, 1, offset);
}

ssize_t arckfs_pwrite(arckfs_file* file, const void* from, size_t bytes, off_t offset) {
  if (Node* node = file != nullptr && file->writable ? file->node() : nullptr;
      node != nullptr && from != nullptr && (file->status() & O_APPEND) == 0) {
    const auto* source = static_cast<const std::byte*>(from);
    if (const ssize_t result = write_in_page(*file->fs->client_, *node, source, bytes, offset))
      return result;
  }
  const iovec part{const_cast<void*>(from), bytes};
  return offset < 0 ? -EINVAL : write_parts(file, &part, 1, offset, false);
}

ssize_t arckfs_read(arckfs_file* file, void* to, size_t bytes) {
  const iovec part{to, bytes};
  return read_parts(file, &part, 1, kOwnOffset);
}

ssize_t arckfs_write(arckfs_file* file, const void* from, size_t bytes) {
  const iovec part{const_cast<void*>(from), bytes};
  return write_parts(file, &part, 1, kOwnOffset, false);
}

ssize_t arckfs_preadv(arckfs_file* file, const iovec* parts, int count, off_t offset, int flags) {
  if (const int error = check_vector_call(offset, flags)) return error;
  // Linux lets a vector of nothing be read from a directory.
  if (file != nullptr && file->readable && check_buffers(parts, count, offset) == 0) return 0;
  return read_parts(file, parts, count, offset);
}

ssize_t arckfs_pwritev(arckfs_file* file, const iovec* parts, int count, off_t offset, int flags) {
  if (const int error = check_vector_call(offset, flags)) return error;
  return write_parts(file, parts, count, offset, (flags & RWF_APPEND) != 0);
}

int arckfs_write_batch(arckfs_file* file, const arckfs_range* ranges, size_t count, off_t size) {
  if (file == nullptr || !file->writable) return -EBADF;
  if ((file->status() & O_APPEND) != 0) return -EINVAL;
  Batch batch;
  if (const int error = batch.prepare(ranges, count, size)) return error;
  return with_node(file, [&](Call& call, Node& node) { return batch.write(call, node); });
}

off_t arckfs_lseek(arckfs_file* file, off_t offset, int whence) {
  if (file == nullptr || file->path_only) return -EBADF;
  const std::lock_guard lock(file->offset_lock);
  return with_node(file, [&](Call& call, Node& node) {
    return at_own_offset(*file,
                         [&](int64_t& at) { return at = seek(call, node, at, offset, whence); });
  });
}

ssize_t arckfs_readdir(arckfs_file* dir, void* to, size_t room) {
  if (dir == nullptr || dir->path_only) return -EBADF;
  if (to == nullptr) return -EFAULT;
  const std::lock_guard lock(dir->offset_lock);
  return with_node(dir, [&](Call& call, Node& node) -> ssize_t {
    if (!node.is_directory()) return -ENOTDIR;
    return at_own_offset(*dir, [&](int64_t& cookie) {
      return list(call, node, cookie, {static_cast<std::byte*>(to), std::min(room, kMostBytes)});
    });
  });
}

int arckfs_ftruncate(arckfs_file* file, off_t size) {
  if (size < 0) return -EINVAL;
  if (file == nullptr || file->path_only) return -EBADF;
  if (!file->writable) return -EINVAL;
  return with_node(file, [&](Call& call, Node& node) { return truncate_data(call, node, size); });
}

int arckfs_fallocate(arckfs_file* file, int mode, off_t offset, off_t bytes) {
  if (file == nullptr || file->path_only) return -EBADF;
  if (offset < 0 || bytes <= 0) return -EINVAL;
  const bool punch = mode == (FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE);
  if (!punch && (mode & ~FALLOC_FL_KEEP_SIZE) != 0) return -EOPNOTSUPP;
  if (!file->writable) return -EBADF;
  if (bytes > INT64_MAX - offset) return -EFBIG;
  return with_node(file, [&](Call& call, Node& node) {
    const auto from = static_cast<uint64_t>(offset);
    return punch ? punch_data(call, node, from, from + bytes)
                 : allocate_data(call, node, from, from + bytes, mode != 0);
  });
}

int arckfs_commit(arckfs_file* file) {
  return with_node(file, [](Call& call, Node& node) { return call.commit(node.ticket); });
}

// Times that another client stored were written back when its lease ended.
int arckfs_fsync(arckfs_file* file) {
  if (file == nullptr || file->path_only) return -EBADF;
  PageIndex synced = 0;
  return with_node(file, [&](Call& call, Node& node) {
    if (const int error = call.need(node, ARCKFS_READ)) return error;
    const uint64_t word = call.client.lease_word(node.ticket);
    if (arckfs_honoured(word, node.ticket) != ARCKFS_READ || (word & ARCKFS_JOINT) != 0) {
      call.pool.write_back(&call.client.inode_page(node).head, sizeof(arckfs_inode_head));
      call.pool.fence();
    }
    return node.unflushed ? sync_mapped(call, node, synced, kMaxFilePages) : 0;
  });
}
