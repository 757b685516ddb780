// Confinement to a tmpfs directory, and the calls that the kernel has no single match for.
#include "tests/library/differential/side.h"

#include <linux/capability.h>
#include <sched.h>

#include <array>
#include <climits>
#include <cstdio>
#include <fstream>

#include "tests/support/child.h"

#include "libfs/attachment/attachment.h"

namespace arckfs_test {
namespace {

bool write_setting(const std::string& name, const std::string& text) {
  return static_cast<bool>(std::ofstream("/proc/self/" + name) << text << std::flush);
}

std::string identity_map(unsigned id) {
  return std::to_string(id) + ' ' + std::to_string(id) + " 1";
}

// An ordinary user borrows the right to chroot from a user namespace, and then gives it back.
bool confine(const std::string& directory) {
  const uid_t uid = geteuid();
  const gid_t gid = getegid();
  if (uid != 0 &&
      !(unshare(CLONE_NEWUSER) == 0 && write_setting("uid_map", identity_map(uid)) &&
        write_setting("setgroups", "deny") && write_setting("gid_map", identity_map(gid)))) {
    return false;
  }
  if (chdir(directory.c_str()) != 0 || chroot(".") != 0) return false;
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  return uid == 0 || syscall(SYS_capset, &header, none.data()) == 0;
}

}  // namespace

bool Side::can_confine() {
  const Event confined;
  in_child([&] {
    if (confine("/")) confined.set();
  });
  return confined.is_set();
}

Side Side::on_tmpfs(const std::string& directory) {
  Side side;
  side.own_descriptors_ = ::open("/proc/self/fd", O_PATH | O_CLOEXEC);
  require(side.own_descriptors_ >= 0, "open /proc/self/fd");
  require(confine(directory), "chroot " + directory);
  return side;
}

Side Side::on_pool(const std::string& pool, bool fast_paths) {
  Side side;
  side.pool_ = pool;
  side.fast_paths_ = fast_paths;
  return side;
}

int64_t Side::attach(std::span<Handle> handles) {
  for (Handle& handle : handles) {
    if (handle.fd >= 0) ::close(handle.fd);
    handle = {};
  }
  ::umask(kFirstUmask);
  if (pool_.empty()) return 0;
  if (fs_ != nullptr) arckfs_detach(fs_);
  if (const int error = arckfs_attach(pool_.c_str(), nullptr, &fs_)) return error;
  fs_->client_.load()->has_fast_paths = fast_paths_;
  return 0;
}

int64_t Side::root(Handle& out) const {
  if (fs_) return arckfs_root(fs_, &out.file);
  return keep(::open("/", O_RDONLY), out) == 0 ? 0 : keep(::open("/", O_PATH), out);
}

int64_t Side::open(Handle dir, const std::string& path, int flags, mode_t mode, Handle& out) const {
  return fs_ ? arckfs_open(dir.file, path.c_str(), flags, mode, &out.file)
             : keep(openat(dir.fd, path.c_str(), flags, mode), out);
}

int64_t Side::reopen(Handle file, int flags, Handle& out) const {
  return fs_ ? arckfs_reopen(file.file, flags, &out.file)
             : open({.fd = own_descriptors_}, std::to_string(file.fd), flags, 0, out);
}

int64_t Side::close(Handle& file) const {
  const int64_t returned = fs_ ? arckfs_close(file.file) : sys(::close(file.fd));
  file = {};
  return returned;
}

int64_t Side::path(Handle directory, std::string& out) const {
  std::array<char, 4 * PATH_MAX> text{};
  const int64_t length = fs_ ? arckfs_path(directory.file, text.data(), text.size())
                             : readlink({.fd = own_descriptors_}, std::to_string(directory.fd),
                                        text.data(), text.size());
  if (length < 0) return length;
  out = text.data();
  return out.ends_with(" (deleted)") ? -ENOENT : length;
}

// Older kernels let only root link a descriptor, but anyone may link its name under /proc.
int64_t Side::link(Handle from_dir, const std::string& from, Handle to_dir, const std::string& to,
                   int flags) const {
  if (fs_) return arckfs_link(from_dir.file, from.c_str(), to_dir.file, to.c_str(), flags);
  if (from.empty() && (flags & AT_EMPTY_PATH) != 0) {
    return sys(linkat(own_descriptors_, std::to_string(from_dir.fd).c_str(), to_dir.fd, to.c_str(),
                      AT_SYMLINK_FOLLOW));
  }
  return sys(linkat(from_dir.fd, from.c_str(), to_dir.fd, to.c_str(), flags & ~AT_EMPTY_PATH));
}

// What fchmodat2() does, for kernels that lack it.
int64_t Side::chmod(Handle dir, const std::string& path, mode_t mode, int flags) const {
  if (fs_) return arckfs_chmod(dir.file, path.c_str(), mode, flags);
  struct stat found {};
  if (const int64_t returned = stat(dir, path, found, flags); returned < 0) return returned;
  if (S_ISLNK(found.st_mode)) return -EOPNOTSUPP;
  return sys(path.empty() ? fchmodat(own_descriptors_, std::to_string(dir.fd).c_str(), mode, 0)
                          : fchmodat(dir.fd, path.c_str(), mode, 0));
}

}  // namespace arckfs_test
