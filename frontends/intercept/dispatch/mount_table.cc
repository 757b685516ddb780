#include "frontends/intercept/dispatch/mount_table.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>

#include "frontends/intercept/dispatch/paths.h"
#include "frontends/intercept/process/pool.h"
#include "frontends/intercept/process/settings.h"

namespace arckfs_internal::preload {
namespace {

// The kernel gives each mount the lowest free number, so it never comes to this one.
constexpr uint64_t kUnmountedId = 1'000'000'000;

// As arckfs_statvfs() reports them.
constexpr std::string_view kMountOptions = "rw,nosuid,nodev,noatime";

// Zero if the path leads nowhere, or the kernel is older than 5.8.
uint64_t mount_id_of(const std::string& path) {
  struct statx status {};
  kernel(SYS_statx, AT_FDCWD, path.c_str(), AT_STATX_DONT_SYNC, STATX_MNT_ID, &status);
  return (status.stx_mask & STATX_MNT_ID) != 0 ? status.stx_mnt_id : 0;
}

// That of the mount which the pool covers a part of.
uint64_t parent_mount_id() {
  for (std::string path = settings->at; !path.empty(); path.resize(path.rfind('/'))) {
    if (const uint64_t id = mount_id_of(path)) return id;
  }
  return mount_id_of("/");
}

std::string as_mount_field(std::string_view text) {
  std::string field;
  for (const char byte : text) {
    if (std::string_view(" \t\n\\").find(byte) == std::string_view::npos) {
      field += byte;
    } else {
      field += '\\';
      for (const int shift : {6, 3, 0}) field += static_cast<char>('0' + (byte >> shift & 7));
    }
  }
  return field;
}

// Empty if the pool cannot be attached, which only mountinfo's device number needs.
std::string line_for_pool(OwnFile table) {
  const std::string source = as_mount_field(settings->pool);
  const std::string at = as_mount_field(settings->at);
  const std::string options(kMountOptions);
  if (table == OwnFile::kMounts) return source + ' ' + at + " arckfs " + options + " 0 0\n";
  struct stat root {};
  if (pool.open_root() < 0 || arckfs_fstat(pool.root(), &root) < 0) return {};
  const dev_t device = pool.mount_device() != 0 ? pool.mount_device() : root.st_dev;
  return std::to_string(mount_id_of_pool()) + ' ' + std::to_string(parent_mount_id()) + ' ' +
         std::to_string(major(device)) + ':' + std::to_string(minor(device)) + " / " + at + ' ' +
         options + " - arckfs " + source + " rw\n";
}

bool read_table(long table, std::string& text) {
  for (;;) {
    const size_t had = text.size();
    text.resize(had + kPageBytes);
    const long bytes = kernel(SYS_read, table, text.data() + had, kPageBytes);
    text.resize(had + std::max(bytes, 0L));
    if (bytes <= 0) return bytes == 0;
  }
}

// Puts a file that holds `text`, and that can never change, in the place of `table`.
bool replace_table(long table, const std::string& text, int flags) {
  rlimit limit{};
  kernel(SYS_getrlimit, RLIMIT_FSIZE, &limit);
  if (text.size() > limit.rlim_cur) return false;  // Writing it would raise SIGXFSZ.
  const long copy = kernel(SYS_memfd_create, +"arckfs-mounts", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (copy < 0) return false;
  const bool replaced =
      kernel(SYS_pwrite64, copy, text.data(), text.size(), 0) == std::ssize(text) &&
      kernel(SYS_fcntl, copy, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) == 0 &&
      kernel(SYS_dup3, copy, table, flags & O_CLOEXEC) == table;
  kernel(SYS_close, copy);
  return replaced;
}

// If any step fails, the program gets the kernel's own list.
[[gnu::noinline]] long open_table(OwnFile table, const char* path, int flags) {
  if ((flags & (O_ACCMODE | O_PATH | O_CREAT | O_TRUNC)) != 0 || is_under_strict_filter() ||
      is_mounted()) {
    return kPass;
  }
  const Section section;
  const long opened = kernel(SYS_openat, AT_FDCWD, path, flags);
  if (opened < 0) return kPass;
  std::string text;
  if (read_table(opened, text) && replace_table(opened, text + line_for_pool(table), flags)) {
    return opened;
  }
  kernel(SYS_close, opened);
  return kPass;
}

}  // namespace

long open_mount_table(const char* path, int flags) {
  const OwnFile file = own_file_at(path);
  return file == OwnFile::kMounts || file == OwnFile::kMountInfo ? open_table(file, path, flags)
                                                                 : kPass;
}

uint64_t mount_id_of_pool() {
  if (pool.mount_device() == 0) return kUnmountedId;
  static constinit std::atomic<uint64_t> known{0};
  if (known == 0) known = mount_id_of(settings->at);
  return known;
}

}  // namespace arckfs_internal::preload
