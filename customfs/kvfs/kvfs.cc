// KVFS: a LibFS for many small files, after the one in Trio (SOSP 2023).
//
// Reading a small file costs an open, a walk of its index and a close. KVFS has no descriptors, and
// remembers a cursor for each key: a fixed array that says where the file's first 32 KiB are. The
// library says when a cursor is stale, so KVFS never has to learn what anyone else has done.
//
//   echo blue | arckfs kv POOL / set colour
#include <arckfs/kvfs.h>
#include <arckfs/libfs.h>
#include <dirent.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdlib>

#include "../cache.h"

namespace {

using Cursors = arckfs_customfs::Cache<0, arckfs_cursor, 65536>;
static_assert(Cursors::kLongestName >= NAME_MAX);

}  // namespace

struct arckfs_kv {
  arckfs* fs;
  arckfs_file* opened;  // keeps `dir` from being forgotten
  arckfs_node dir;
  Cursors* cursors;
};

namespace {

// ESTALE unless the cursor is good, and covers all of the value that there is room for.
ssize_t read_through(arckfs_kv& kv, const arckfs_cursor& cursor, void* to, size_t room) {
  off_t size = 0;
  const ssize_t copied = arckfs_cursor_read(kv.fs, &cursor, to, room, &size);
  if (copied < 0) return copied;
  return static_cast<size_t>(copied) < std::min<size_t>(size, room) ? -ESTALE : size;
}

ssize_t read_whole(arckfs_kv& kv, arckfs_node file, void* to, size_t room) {
  off_t size = 0;
  const ssize_t copied = arckfs_node_read(kv.fs, file, to, room, 0, &size);
  if (copied < 0) return copied;
  return static_cast<size_t>(copied) < std::min<size_t>(size, room) ? -EFBIG : size;
}

}  // namespace

int arckfs_kv_open(arckfs_file* dir, arckfs_kv** out) {
  if (out == nullptr) return -EFAULT;
  auto* kv = static_cast<arckfs_kv*>(std::calloc(1, sizeof(arckfs_kv)));
  if (kv == nullptr) return -ENOMEM;
  kv->fs = arckfs_pool_of(dir);
  kv->cursors = Cursors::map();
  int error = kv->cursors != nullptr ? 0 : -ENOMEM;
  if (error == 0) error = arckfs_reopen(dir, O_PATH | O_DIRECTORY, &kv->opened);
  if (error == 0) error = arckfs_node_of(kv->opened, &kv->dir);
  if (error == 0) {
    *out = kv;
  } else {
    arckfs_kv_close(kv);
  }
  return error;
}

void arckfs_kv_close(arckfs_kv* kv) {
  if (kv == nullptr) return;
  if (kv->opened != nullptr) arckfs_close(kv->opened);
  if (kv->cursors != nullptr) kv->cursors->unmap();
  std::free(kv);
}

ssize_t arckfs_kv_get(arckfs_kv* kv, const char* key, void* to, size_t room) {
  if (kv == nullptr) return -EBADF;
  if (key == nullptr) return -EFAULT;
  const Cursors::Key name({}, key);
  arckfs_cursor cursor;
  ssize_t size = kv->cursors->find(name, cursor) ? read_through(*kv, cursor, to, room) : -ESTALE;
  // Goes round again only if the file was removed or forgotten just after it was found.
  while (size == -ESTALE) {
    if (const int error = arckfs_cursor_find(kv->fs, kv->dir, key, 0, &cursor)) return error;
    kv->cursors->offer(name, cursor);
    size = read_through(*kv, cursor, to, room);
    if (size == -ESTALE) size = read_whole(*kv, cursor.file, to, room);  // large, or being written
  }
  return size;
}

int arckfs_kv_set(arckfs_kv* kv, const char* key, const void* from, size_t bytes) {
  if (kv == nullptr) return -EBADF;
  if (bytes > ARCKFS_MAX_IO_BYTES) return -EFBIG;
  const arckfs_range value{0, from, bytes};
  // Goes round again if someone else makes or removes the file between the two steps.
  for (;;) {
    arckfs_node file;
    int error = arckfs_node_lookup(kv->fs, kv->dir, key, &file);
    if (error == 0) {
      error = arckfs_node_write(kv->fs, file, &value, 1, static_cast<off_t>(bytes));
      if (error == -ESTALE) continue;
    } else if (error == -ENOENT) {
      error = arckfs_node_create(kv->fs, kv->dir, key, 0666, from, bytes, nullptr);
      if (error == -EEXIST) continue;
    }
    return error;
  }
}

int arckfs_kv_remove(arckfs_kv* kv, const char* key) {
  return kv != nullptr ? arckfs_node_remove(kv->fs, kv->dir, key) : -EBADF;
}

int arckfs_kv_list(arckfs_kv* kv, int (*visit)(void* context, const char* key), void* context) {
  if (kv == nullptr) return -EBADF;
  if (visit == nullptr) return -EFAULT;
  // The last entry may be short, and is still read as a whole arckfs_dirent.
  constexpr size_t kRoom = 4096;
  alignas(arckfs_dirent) char packed[kRoom + sizeof(arckfs_dirent)];
  for (int64_t cookie = 0;;) {
    const ssize_t filled = arckfs_node_scan(kv->fs, kv->dir, &cookie, packed, kRoom);
    if (filled <= 0) return static_cast<int>(filled);
    for (ssize_t at = 0; at < filled;) {
      const auto* entry = reinterpret_cast<const arckfs_dirent*>(packed + at);
      if (const int stop = entry->type == DT_REG ? visit(context, entry->name) : 0) return stop;
      at += entry->bytes;
    }
  }
}
