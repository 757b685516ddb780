// The calls on extended attributes.
#include "libfs/file/xattrs.h"

#include <linux/limits.h>
#include <sys/xattr.h>

#include "libfs/api/paths.h"

namespace arckfs_internal::libfs {
namespace {

constexpr std::string_view kUserPrefix = "user.";

// Why a name that no file of a pool can have is refused, by Linux's order of checks. `access` is
// ARCKFS_MAY_READ or ARCKFS_MAY_WRITE.
Outcome refuse_name(Call& call, Node& file, std::string_view name, uint32_t access) {
  for (const std::string_view privileged : {"security.", "system.", "trusted."}) {
    if (name.starts_with(privileged)) return fail(EOPNOTSUPP);
  }
  if (name == kUserPrefix && !may_have_xattrs(file.type)) {
    return access == ARCKFS_MAY_READ ? fail(ENODATA) : fail(EPERM);
  }
  TRY(need_to_read(call, file));
  if ((call.caller.allowed(file) & access) == 0) return fail(EACCES);
  return name == kUserPrefix ? fail(EINVAL) : fail(EOPNOTSUPP);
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
  return with_path(dir, path, flags, [&](Call& call, Node& file) {
    if (!text.starts_with(kUserPrefix) || text == kUserPrefix) {
      return refuse_name(call, file, text, access);
    }
    return attempt(call, file, text.substr(kUserPrefix.size()));
  });
}

// With no room, the caller only wants the size.
Outcome hand_over(std::string_view bytes, void* to, size_t room) {
  if (room != 0 && bytes.size() > room) return fail(ERANGE);
  if (room != 0 && !bytes.empty() && to == nullptr) return fail(EFAULT);
  bytes.copy(static_cast<char*>(to), room);
  return done(std::ssize(bytes));
}

}  // namespace
}  // namespace arckfs_internal::libfs

using namespace arckfs_internal;  // NOLINT(google-build-using-namespace)
using namespace libfs;            // NOLINT(google-build-using-namespace)

ssize_t arckfs_getxattr(arckfs_file* dir, const char* path, const char* name, void* to, size_t room,
                        int flags) {
  return with_xattr(
      dir, path, name, flags, ARCKFS_MAY_READ, [&](Call& call, Node& file, std::string_view key) {
        XattrPage page;
        TRY(may_have_xattrs(file.type) ? read_xattrs(call, file, page) : fail(ENODATA));
        if ((call.caller.allowed(file) & ARCKFS_MAY_READ) == 0) return fail(EACCES);
        Outcome result = fail(ENODATA);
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
  return with_path(dir, path, flags, [&](Call& call, Node& file) {
    XattrPage page;
    TRY(read_xattrs(call, file, page));
    std::string names;
    for_each_xattr(page, [&](const Xattr& found) {
      names.append(kUserPrefix).append(found.name).push_back('\0');
    });
    return hand_over(names, to, room);
  });
}
