// Extended attributes. Each call comes in four forms, which differ in how they name the file.
#include <linux/limits.h>

#include <algorithm>

#include "frontends/intercept/base/numbers.h"
#include "frontends/intercept/calls/io_buffers.h"
#include "frontends/intercept/dispatch/paths.h"

namespace arckfs_internal::preload {
namespace {

// A file as libarckfs takes it, and the call's arguments that follow.
struct XattrCall {
  arckfs_file* directory;
  const char* path;
  int flags;
  std::array<Argument, 4> rest;
};

// Null if the name cannot be read. Given that, libarckfs reports EFAULT in its turn.
const char* name_or_null(const char* name) {
  return string_length(name, XATTR_NAME_MAX + 1) >= 0 ? name : nullptr;
}

long get_xattr(const XattrCall& on) {
  return fill_buffer(on.rest[1], on.rest[2], XATTR_SIZE_MAX, [&](char* to, size_t room) {
    return arckfs_getxattr(on.directory, on.path, name_or_null(on.rest[0]), to, room, on.flags);
  });
}

long set_xattr(const XattrCall& on) {
  const auto [name, from, bytes, how] = on.rest;
  const bool is_good = readable(from, std::min<size_t>(bytes, XATTR_SIZE_MAX));
  return arckfs_setxattr(on.directory, on.path, name_or_null(name), is_good ? from : Argument{0},
                         bytes, how, on.flags);
}

long list_xattrs(const XattrCall& on) {
  return fill_buffer(on.rest[0], on.rest[1], XATTR_LIST_MAX, [&](char* to, size_t room) {
    return arckfs_listxattr(on.directory, on.path, to, room, on.flags);
  });
}

long remove_xattr(const XattrCall& on) {
  return arckfs_removexattr(on.directory, on.path, name_or_null(on.rest[0]), on.flags);
}

// The kernel's struct xattr_args, which holds the rest of the arguments of getxattrat() and
// setxattrat().
template <auto kServe>
long with_packed_arguments(const XattrCall& on) {
  struct Packed {
    long value;
    uint32_t bytes;
    uint32_t how;
  };
  constexpr size_t kMostBytes = 4096;
  const Packed* packed = on.rest[1];
  const size_t size = on.rest[2];
  if (size < sizeof *packed) return -EINVAL;
  if (size > kMostBytes) return -E2BIG;
  if (!readable(packed, size)) return -EFAULT;
  // A later version of the structure will do, if it asks for nothing new.
  const std::span newer(reinterpret_cast<const char*>(packed + 1), size - sizeof *packed);
  if (std::ranges::any_of(newer, [](char byte) { return byte != 0; })) return -E2BIG;
  if (kServe == get_xattr && packed->how != 0) return -EINVAL;
  return kServe({on.directory,
                 on.path,
                 on.flags,
                 {{on.rest[0], {packed->value}, {packed->bytes}, {packed->how}}}});
}

template <auto kServe, int kFlags>
long xattr_by_path(Call& call) {
  return on_path(call, {AT_FDCWD, 0, kFlags}, [&](const Place& place) {
    return kServe(
        {place.directory, place.path, kFlags | place.flags, {call[1], call[2], call[3], call[4]}});
  });
}

template <auto kServe>
long xattr_by_descriptor(Call& call) {
  return on_descriptor(call[0], [&](FileRef& file) {
    if (is_path_only(file)) return as_if_closed(call, 0);
    return kServe({file.get(), "", AT_EMPTY_PATH, {call[1], call[2], call[3], call[4]}});
  });
}

template <auto kServe>
long xattr_at(Call& call) {
  return on_path(call, {call[0], 1, call[2]}, [&](const Place& place) {
    const bool by_descriptor = (call.integer(2) & AT_EMPTY_PATH) != 0 && *place.path == '\0' &&
                               place.flags == 0 && !place.working;
    if (by_descriptor && is_path_only(place.held)) return as_if_closed(call, 0);
    return kServe(
        {place.directory, place.path, call.integer(2) | place.flags, {call[3], call[4], call[5]}});
  });
}

ROUTES kXattrRoutes = std::to_array<Route>({
    {SYS_getxattr, xattr_by_path<get_xattr, 0>},
    {SYS_setxattr, xattr_by_path<set_xattr, 0>},
    {SYS_listxattr, xattr_by_path<list_xattrs, 0>},
    {SYS_removexattr, xattr_by_path<remove_xattr, 0>},
    {SYS_lgetxattr, xattr_by_path<get_xattr, kNoFollow>},
    {SYS_lsetxattr, xattr_by_path<set_xattr, kNoFollow>},
    {SYS_llistxattr, xattr_by_path<list_xattrs, kNoFollow>},
    {SYS_lremovexattr, xattr_by_path<remove_xattr, kNoFollow>},
    {SYS_fgetxattr, xattr_by_descriptor<get_xattr>},
    {SYS_fsetxattr, xattr_by_descriptor<set_xattr>},
    {SYS_flistxattr, xattr_by_descriptor<list_xattrs>},
    {SYS_fremovexattr, xattr_by_descriptor<remove_xattr>},
    {kSysGetxattrat, xattr_at<with_packed_arguments<get_xattr>>},
    {kSysSetxattrat, xattr_at<with_packed_arguments<set_xattr>>},
    {kSysListxattrat, xattr_at<list_xattrs>},
    {kSysRemovexattrat, xattr_at<remove_xattr>},
});

}  // namespace

}  // namespace arckfs_internal::preload
