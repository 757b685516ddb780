// A page of attributes never changes. A change writes a new one, and commits by pointing to it.
#include "libfs/file/xattrs.h"

#include <sys/xattr.h>

namespace arckfs_internal {
namespace {

// False if the pointer is damaged.
bool copy_xattrs(const Pool& pool, uint64_t page, XattrPage& out) {
  if (page == 0) out = {};
  if (pool.usable(page)) cpu::copy(out.data(), &pool.at(page), out.size());
  return page == 0 || pool.usable(page);
}

int check_may_change(const Call& call, const Node& node) {
  if (!may_have_xattrs(node.type) || !arckfs_sticky_allows_xattrs(&call.who(), node.mode, node.uid))
    return -EPERM;
  return (call.allowed(node) & ARCKFS_MAY_WRITE) != 0 ? 0 : -EACCES;
}

// Returns how many bytes of `after` are used.
ssize_t edit_xattrs(const XattrPage& before, XattrPage& after, std::string_view name,
                    std::optional<std::string_view> value, int how) {
  after = {};
  size_t used = 0;
  bool existed = false;
  for_each_xattr(before, [&](const Xattr& old) {
    existed = existed || old.name == name;
    if (old.name != name) append_xattr(after, used, old);
  });
  if ((how & (existed ? XATTR_CREATE : XATTR_REPLACE)) != 0) return existed ? -EEXIST : -ENODATA;
  return value && !append_xattr(after, used, {name, *value}) ? -ENOSPC : static_cast<ssize_t>(used);
}

}  // namespace

int read_xattrs(Call& call, Node& node, XattrPage& out) {
  uint64_t token = 0;
  if (const int error = call.need(node, ARCKFS_READ)) return error;
  const uint64_t& pointer = call.client.inode_page(node).xattrs;
  // Finding that there are none takes no more than stat does.
  if (token = node.token; load_once(pointer) != 0) {
    if (const int error = call.need_contents(node, token)) return error;
  }
  const bool sound = read_consistently(
      call.file_lock(node), [&] { return copy_xattrs(call.pool, load_once(pointer), out); });
  return !call.client.still_holds(node, token) ? kRetry : sound ? 0 : -EIO;
}

int change_xattr(Call& call, Node& node, std::string_view name,
                 std::optional<std::string_view> value, int how) {
  if (const int error = call.need(node, ARCKFS_READ)) return error;
  if (const int error = check_may_change(call, node)) return error;
  XattrPage before;
  XattrPage after;
  // A write lease would cost an adopted file its set-ID bits, since it lets the data change too.
  if (!node.is_new() && call.client.mode_of(node.token) != ARCKFS_WRITE &&
      arckfs_mode_after_write(&call.client.credentials().of_this_thread(), node.mode, node.gid) !=
          node.mode) {
    if (const int error = read_xattrs(call, node, before)) return error;
    const ssize_t used = edit_xattrs(before, after, name, value, how);
    return used < 0 ? static_cast<int>(used) : -EPERM;
  }
  if (const int error = call.need(node, ARCKFS_WRITE)) return error;
  const uint64_t token = node.token;
  const Announcement announcement(call, token);
  if (!announcement) return kRetry;
  const FileLock whole = call.file_lock(node);
  const std::lock_guard lock(whole);
  if (node.token != token || call.has_lost_seat(token)) return kRetry;
  if (const int error = check_may_change(call, node)) return error;

  Pool& pool = call.pool;
  arckfs_inode_page& inode = call.client.inode_page(node);
  const uint64_t old = load_once(inode.xattrs);
  // Attributes that were lost give way to the first that is set.
  if (!copy_xattrs(pool, old == ARCKFS_LOST_PAGE && value ? 0 : old, before)) return -EIO;
  const ssize_t used = edit_xattrs(before, after, name, value, how);
  if (used < 0) return static_cast<int>(used);

  PageNumber page = 0;
  if (used != 0) {
    if (!call.has_pages(1, ARCKFS_TO_GROW)) return kRetry;
    page = call.worker.pages.take().number;
    call.note_added(token, page);
    pool.copy(&pool.at(page), after.data(), after.size());
    pool.fence();
  }
  pool.put(inode.head.ctime_ns, file_time_ns());
  call.worker.change.store(inode.xattrs, page);
  call.commit_change();
  call.count_data_pages(node, (page != 0 ? 1 : 0) - (old != 0 ? 1 : 0));
  call.release(token, old);
  return 0;
}

}  // namespace arckfs_internal
