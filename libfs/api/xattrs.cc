// The calls on extended attributes.
#include "libfs/file/xattrs.h"

#include <linux/limits.h>
#include <sys/xattr.h>

#include "libfs/attachment/paths.h"

namespace arckfs_internal {
namespace {

constexpr std::string_view kUserPrefix = "user.";

// Why a name that no file of a pool can have is refused, by Linux's order of checks. `access` is
// ARCKFS_MAY_READ or ARCKFS_MAY_WRITE.
int refuse_name(Call& call, Node& file, std::string_view name, uint32_t access) {
  for (const std::string_view privileged : {"security.", "system.", "trusted."}) {
    if (name.starts_with(privileged)) return -EOPNOTSUPP;
  }
  if (name == kUserPrefix && !may_have_xattrs(file.type)) {
    return access == ARCKFS_MAY_READ ? -ENODATA : -EPERM;
  }
  if (const int error = call.need(file, ARCKFS_READ)) return error;
  if ((call.allowed(file) & access) == 0) return -EACCES;
  return name == kUserPrefix ? -EINVAL : -EOPNOTSUPP;
}

int check_name(const char* name) {
  if (name == nullptr) return -EFAULT;
  return *name == '\0' || strnlen(name, XATTR_NAME_MAX + 1) > XATTR_NAME_MAX ? -ERANGE : 0;
}

// Runs attempt(call, file, name without its prefix).
template <typename Attempt>
ssize_t with_xattr(arckfs_file* dir, const char* path, const char* name, int flags, uint32_t access,
                   Attempt attempt) {
  if (const int error = check_name(name)) return error;
  const std::string_view text(name);
  return with_path(dir, path, flags, [&](Call& call, Node& file) -> ssize_t {
    if (!text.starts_with(kUserPrefix) || text == kUserPrefix) {
      return refuse_name(call, file, text, access);
    }
    return attempt(call, file, text.substr(kUserPrefix.size()));
  });
}

// With no room, the caller only wants the size.
ssize_t hand_over(std::string_view bytes, void* to, size_t room) {
  if (room != 0 && bytes.size() > room) return -ERANGE;
  if (room != 0 && !bytes.empty() && to == nullptr) return -EFAULT;
  bytes.copy(static_cast<char*>(to), room);
  return std::ssize(bytes);
}

}  // namespace
}  // namespace arckfs_internal

using namespace arckfs_internal;  // NOLINT(google-build-using-namespace)

ssize_t arckfs_getxattr(arckfs_file* dir, const char* path, const char* name, void* to, size_t room,
                        int flags) {
  return with_xattr(
      dir, path, name, flags, ARCKFS_MAY_READ, [&](Call& call, Node& file, std::string_view key) {
        XattrPage page;
        ssize_t result = may_have_xattrs(file.type) ? read_xattrs(call, file, page) : -ENODATA;
        if (result != 0) return result;
        if ((call.allowed(file) & ARCKFS_MAY_READ) == 0) return ssize_t{-EACCES};
        result = -ENODATA;
        for_each_xattr(page, [&](const Xattr& found) {
          if (found.name == key) result = hand_over(found.value, to, room);
        });
        return result;
      });
}

int arckfs_setxattr(arckfs_file* dir, const char* path, const char* name, const void* from,
                    size_t bytes, int how, int flags) {
  if ((how & ~(XATTR_CREATE | XATTR_REPLACE)) != 0) return -EINVAL;
  if (const int error = check_name(name)) return error;
  if (bytes > XATTR_SIZE_MAX) return -E2BIG;
  if (from == nullptr && bytes != 0) return -EFAULT;
  const std::string_view value(static_cast<const char*>(from), bytes);
  return with_xattr(dir, path, name, flags, ARCKFS_MAY_WRITE,
                    [&](Call& call, Node& file, std::string_view key) {
                      return change_xattr(call, file, key, value, how);
                    });
}

int arckfs_removexattr(arckfs_file* dir, const char* path, const char* name, int flags) {
  return with_xattr(dir, path, name, flags, ARCKFS_MAY_WRITE,
                    [&](Call& call, Node& file, std::string_view key) {
                      return change_xattr(call, file, key, {}, XATTR_REPLACE);
                    });
}

ssize_t arckfs_listxattr(arckfs_file* dir, const char* path, char* to, size_t room, int flags) {
  return with_path(dir, path, flags, [&](Call& call, Node& file) -> ssize_t {
    XattrPage page;
    if (const int error = read_xattrs(call, file, page)) return error;
    std::string names;
    for_each_xattr(page, [&](const Xattr& found) {
      names.append(kUserPrefix).append(found.name).push_back('\0');
    });
    return hand_over(names, to, room);
  });
}
