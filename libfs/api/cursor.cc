// Cursors. One holds a copy of some index entries, and three numbers that say whether that is still
// good: the path epoch, the file's token, and its count of this client's changes; and in a trust
// group a fourth. All can be checked in memory that is never freed, so a read needs no worker.
#include "corestate/views/index.h"
#include "libfs/api/nodes.h"
#include "libfs/file/data.h"

namespace arckfs_internal::libfs {
namespace {

struct Cursor {
  bool is_good(const Client& client) const {
    cpu::order_loads();
    return client.changes.path_epoch() == epoch && client.leases.of(token) &&
           client.changes.of_files.get(PageNumber(file.inode)) == changes &&
           (group_version == 0 || version_in(client) == group_version);
  }
  uint64_t version_in(const Client& client) const {
    return client.locks.group_version(InodeNumber(file.inode), offset,
                                      offset + ARCKFS_CURSOR_BYTES);
  }

  uint64_t bytes() const {
    return std::min<uint64_t>(std::max(size, offset) - offset, ARCKFS_CURSOR_BYTES);
  }

  arckfs_node file;
  uint64_t epoch;
  Token token;
  uint64_t changes;
  uint64_t size;
  std::array<arckfs_entry, ARCKFS_CURSOR_BYTES / kPageBytes> entries;
  uint64_t offset;
  uint64_t group_version;  // zero outside a trust group
  std::array<uint64_t, 4> spare;
};
static_assert(sizeof(Cursor) == sizeof(arckfs_cursor));

// Whoever changes the file holds one of these locks, or that of its name, and then sees `watched`.
Outcome note_pages(Call& call, Node& node, uint64_t offset, Cursor& cursor) {
  const FileLock whole = call.file_lock(node);
  const std::lock_guard lock(whole);
  node.watched = true;
  cursor.changes = call.client.changes.of_files.get(page_of(node.inode));
  RangeLock range = call.range_lock(node, offset, offset + ARCKFS_CURSOR_BYTES);
  const std::lock_guard range_lock(range);
  cursor.file = value_of(node);
  cursor.offset = offset;
  cursor.group_version = cursor.version_in(call.client);
  arckfs_inode_page& inode = call.client.inode_page(node);
  cursor.size = size_of(inode);
  const PageIndex pages = divide_up(cursor.bytes(), kPageBytes);
  bool sound = true;
  for (PageIndex i = 0; i < pages; ++i) {
    const Run run = run_at(call.pool, inode, offset / kPageBytes + i);
    sound = sound && !run.damaged();
    if (run.entries != nullptr) {
      cursor.entries[i] = {load_once(run.entries->pages), load_once(run.entries->map)};
    }
  }
  if ((call.caller.allowed(node) & ARCKFS_MAY_READ) == 0) return fail(EACCES);
  return sound ? kDone : fail(EIO);
}

Outcome make_cursor(Call& call, const Place& place, uint64_t offset, arckfs_cursor& out) {
  Cursor cursor{};
  cursor.epoch = call.client.changes.path_epoch();
  Node* node = nullptr;
  TRY(look_up(call, *place.directory, place.name, node));
  if (node == nullptr) return fail(ENOENT);
  Outcome noted = check_use(call, *node, S_IFREG, ARCKFS_MAY_READ);
  if (noted.ok()) {
    noted = ReadScope::of_contents(call, *node, [&](const ReadScope& scope) {
      cursor.token = scope.token;
      return note_pages(call, *node, offset, cursor);
    });
  }
  TRY(noted == fail(ESTALE) ? kRetry : noted);  // it has just been removed
  // It may have lost the name before it was watched.
  Node* again = nullptr;
  TRY(look_up(call, *place.directory, place.name, again));
  if (again != node) return kRetry;
  out = std::bit_cast<arckfs_cursor>(cursor);
  return kDone;
}

}  // namespace
}  // namespace arckfs_internal::libfs

using namespace arckfs_internal;  // NOLINT(google-build-using-namespace)
using namespace libfs;            // NOLINT(google-build-using-namespace)

int arckfs_cursor_find(arckfs* fs, arckfs_node dir, const char* name, off_t offset,
                       arckfs_cursor* out) {
  if (out == nullptr) return -EFAULT;
  if (offset < 0 || offset % kPageBytes != 0) return -EINVAL;
  return with_name(fs, dir, name, [&](Call& call, const Place& place) {
    return make_cursor(call, place, offset, *out);
  });
}

ssize_t arckfs_cursor_read(arckfs* fs, const arckfs_cursor* cursor, void* to, size_t room,
                           off_t* size_or_null) {
  if (fs == nullptr) return -EINVAL;
  if (cursor == nullptr || (to == nullptr && room != 0)) return -EFAULT;
  const Client* client = fs->client_.load(std::memory_order_acquire);
  const auto& known = *reinterpret_cast<const Cursor*>(cursor);
  if (client == nullptr || !known.is_good(*client)) return -ESTALE;
  client->protection.allow_loads();
  const iovec part{to, std::min(room, known.bytes())};
  const bool sound = copy_out(client->pool(), known.entries.data(), {&part, part.iov_len});
  if (!known.is_good(*client) || client->pool().failed()) {
    if (part.iov_len != 0) std::memset(to, 0, part.iov_len);  // it may have been another file's
    return -ESTALE;
  }
  probe::call(*client);
  probe::read(*client, part.iov_len);
  if (size_or_null != nullptr) *size_or_null = static_cast<off_t>(known.size);
  return sound ? static_cast<ssize_t>(part.iov_len) : -EIO;
}
