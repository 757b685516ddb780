// A page of attributes never changes. A change writes a new one, and commits by pointing to it.
#include "libfs/file/xattrs.h"

#include <sys/xattr.h>

#include "libfs/client/read_scope.h"
#include "libfs/file/pages.h"

namespace arckfs_internal::libfs {
namespace {

// False if the pointer is damaged.
bool copy_xattrs(const Pool& pool, uint64_t page, XattrPage& out) {
  if (page == 0) out = {};
  if (pool.usable(page)) cpu::copy(out.data(), &pool.at(PageNumber(page)), out.size());
  return page == 0 || pool.usable(page);
}

Outcome check_may_change(const Call& call, const Node& node) {
  if (!may_have_xattrs(node.type) ||
      !arckfs_sticky_allows_xattrs(&call.caller.who(), node.mode, node.uid))
    return fail(EPERM);
  return (call.caller.allowed(node) & ARCKFS_MAY_WRITE) != 0 ? kDone : fail(EACCES);
}

// Returns how many bytes of `after` are used.
Outcome edit_xattrs(const XattrPage& before, XattrPage& after, std::string_view name,
                    std::optional<std::string_view> value, int how) {
  after = {};
  size_t used = 0;
  bool existed = false;
  for_each_xattr(before, [&](const Xattr& old) {
    existed = existed || old.name == name;
    if (old.name != name) append_xattr(after, used, old);
  });
  if ((how & (existed ? XATTR_CREATE : XATTR_REPLACE)) != 0)
    return fail(existed ? EEXIST : ENODATA);
  return value && !append_xattr(after, used, {name, *value}) ? fail(ENOSPC) : done(used);
}

Outcome change_locked(const FileScope& scope, std::string_view name,
                      std::optional<std::string_view> value, int how) {
  Pool& medium = scope.medium();
  XattrPage before;
  XattrPage after;
  const uint64_t old = load_once(scope.inode.xattrs);
  // Attributes that were lost give way to the first that is set.
  if (!copy_xattrs(medium, old == ARCKFS_LOST_PAGE && value ? 0 : old, before)) return fail(EIO);
  const Outcome used = edit_xattrs(before, after, name, value, how);
  TRY(used);

  const FilePages pages(scope);
  PageNumber page = kNoPage;
  if (used.result() != 0) {
    TRY(scope.need_pages(1));
    page = pages.take(0).number;
    medium.copy(&medium.at(page), after.data(), after.size());
    medium.fence();  // the page is whole before anything points to it
  }
  medium.put(scope.inode.head.ctime_ns, file_time_ns());
  TRY(scope.commit(scope.inode.xattrs, page));
  pages.count_data_pages((page != 0 ? 1 : 0) - (old != 0 ? 1 : 0));
  pages.drop(PageNumber(old));
  pages.release_dropped();
  return kDone;
}

}  // namespace

Outcome read_xattrs(Call& call, Node& node, XattrPage& out) {
  // Finding that there are none takes no more than stat does.
  const Outcome none = ReadScope::of_inode(call, node, [&](const ReadScope& scope) {
    const auto is_empty = [&] { return load_once(scope.inode.xattrs) == 0; };
    return read_consistently(call.file_lock(node), is_empty) ? kDone : kDeclined;
  });
  if (none != kDeclined) {
    out = {};
    return none;
  }
  return ReadScope::of_contents(call, node, [&](const ReadScope& scope) {
    const auto copy = [&] { return copy_xattrs(call.pool, load_once(scope.inode.xattrs), out); };
    return read_consistently(call.file_lock(node), copy) ? kDone : fail(EIO);
  });
}

Outcome change_xattr(Call& call, Node& node, std::string_view name,
                     std::optional<std::string_view> value, int how) {
  TRY(need_to_read(call, node));
  TRY(check_may_change(call, node));
  // A write lease would cost an adopted file its set-ID bits, since it lets the data change too.
  const arckfs_credentials& thread = call.caller.credentials().of_this_thread();
  if (!node.is_new() && call.client.leases.of(node.token).mode() != ARCKFS_WRITE &&
      arckfs_mode_after_write(&thread, node.mode, node.gid) != node.mode) {
    XattrPage before;
    XattrPage after;
    TRY(read_xattrs(call, node, before));
    TRY(edit_xattrs(before, after, name, value, how));
    return fail(EPERM);
  }
  return FileScope::within(call, node, [&](FileScope& scope) {
    TRY(scope.lock_file());
    TRY(check_may_change(call, node));
    return change_locked(scope, name, value, how);
  });
}

}  // namespace arckfs_internal::libfs
