// Each call of the C API beside the system call that it must behave like. A Side makes one or the
// other, and returns a negative errno from both.
#pragma once

#include <arckfs/arckfs.h>
#include <dirent.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <span>
#include <string>

namespace arckfs_test {

// An open file on either side.
struct Handle {
  int fd = -1;
  arckfs_file* file = nullptr;

  bool is_open() const { return fd >= 0 || file != nullptr; }
};

class Side {
 public:
  static constexpr mode_t kFirstUmask = 022;

  // Confines this process to `directory` for good, so that no path can lead out of it.
  static Side on_tmpfs(const std::string& directory);
  static Side on_pool(const std::string& pool, bool fast_paths);
  // Whether on_tmpfs() can work here.
  static bool can_confine();

  // Detaches first if attached; every handle is then gone.
  int64_t attach(std::span<Handle> handles);
  int64_t root(Handle& out) const;
  int64_t open(Handle dir, const std::string& path, int flags, mode_t mode, Handle& out) const;
  int64_t reopen(Handle file, int flags, Handle& out) const;
  int64_t close(Handle& file) const;
  int64_t path(Handle directory, std::string& out) const;
  int64_t link(Handle from_dir, const std::string& from, Handle to_dir, const std::string& to,
               int flags) const;
  int64_t chmod(Handle dir, const std::string& path, mode_t mode, int flags) const;

  int64_t umask(mode_t mask) const { return fs_ ? arckfs_umask(fs_, mask) : ::umask(mask); }
  int64_t get_flags(Handle file) const {
    return fs_ ? arckfs_get_flags(file.file) : sys(fcntl(file.fd, F_GETFL));
  }
  int64_t set_flags(Handle file, int flags) const {
    return fs_ ? arckfs_set_flags(file.file, flags) : sys(fcntl(file.fd, F_SETFL, flags));
  }
  int64_t commit(Handle file) const { return fs_ ? arckfs_commit(file.file) : 0; }
  int64_t fsync(Handle file) const { return fs_ ? arckfs_fsync(file.file) : sys(::fsync(file.fd)); }

  int64_t pread(Handle file, void* to, size_t bytes, off_t offset) const {
    return fs_ ? arckfs_pread(file.file, to, bytes, offset)
               : sys(::pread(file.fd, to, bytes, offset));
  }
  int64_t pwrite(Handle file, const void* from, size_t bytes, off_t offset) const {
    return fs_ ? arckfs_pwrite(file.file, from, bytes, offset)
               : sys(::pwrite(file.fd, from, bytes, offset));
  }
  int64_t read(Handle file, void* to, size_t bytes) const {
    return fs_ ? arckfs_read(file.file, to, bytes) : sys(::read(file.fd, to, bytes));
  }
  int64_t write(Handle file, const void* from, size_t bytes) const {
    return fs_ ? arckfs_write(file.file, from, bytes) : sys(::write(file.fd, from, bytes));
  }
  int64_t preadv(Handle file, const iovec* parts, int count, off_t offset, int flags) const {
    return fs_ ? arckfs_preadv(file.file, parts, count, offset, flags)
               : sys(preadv2(file.fd, parts, count, offset, flags));
  }
  int64_t pwritev(Handle file, const iovec* parts, int count, off_t offset, int flags) const {
    return fs_ ? arckfs_pwritev(file.file, parts, count, offset, flags)
               : sys(pwritev2(file.fd, parts, count, offset, flags));
  }
  int64_t lseek(Handle file, off_t offset, int whence) const {
    return fs_ ? arckfs_lseek(file.file, offset, whence) : sys(::lseek(file.fd, offset, whence));
  }
  int64_t ftruncate(Handle file, off_t size) const {
    return fs_ ? arckfs_ftruncate(file.file, size) : sys(::ftruncate(file.fd, size));
  }
  int64_t fallocate(Handle file, int mode, off_t offset, off_t bytes) const {
    return fs_ ? arckfs_fallocate(file.file, mode, offset, bytes)
               : sys(::fallocate(file.fd, mode, offset, bytes));
  }

  int64_t mkdir(Handle dir, const std::string& path, mode_t mode) const {
    return fs_ ? arckfs_mkdir(dir.file, path.c_str(), mode)
               : sys(mkdirat(dir.fd, path.c_str(), mode));
  }
  int64_t mknod(Handle dir, const std::string& path, mode_t mode, dev_t device) const {
    return fs_ ? arckfs_mknod(dir.file, path.c_str(), mode, device)
               : sys(mknodat(dir.fd, path.c_str(), mode, device));
  }
  int64_t symlink(const std::string& target, Handle dir, const std::string& path) const {
    return fs_ ? arckfs_symlink(target.c_str(), dir.file, path.c_str())
               : sys(symlinkat(target.c_str(), dir.fd, path.c_str()));
  }
  int64_t readlink(Handle dir, const std::string& path, char* to, size_t room) const {
    return fs_ ? arckfs_readlink(dir.file, path.c_str(), to, room)
               : sys(readlinkat(dir.fd, path.c_str(), to, room));
  }
  int64_t unlink(Handle dir, const std::string& path, int flags) const {
    return fs_ ? arckfs_unlink(dir.file, path.c_str(), flags)
               : sys(unlinkat(dir.fd, path.c_str(), flags));
  }
  int64_t rename(Handle from_dir, const std::string& from, Handle to_dir, const std::string& to,
                 unsigned flags) const {
    return fs_ ? arckfs_rename(from_dir.file, from.c_str(), to_dir.file, to.c_str(), flags)
               : sys(renameat2(from_dir.fd, from.c_str(), to_dir.fd, to.c_str(), flags));
  }
  int64_t readdir(Handle dir, void* to, size_t room) const {
    return fs_ ? arckfs_readdir(dir.file, to, room) : sys(getdents64(dir.fd, to, room));
  }

  int64_t fstat(Handle file, struct stat& out) const {
    return fs_ ? arckfs_fstat(file.file, &out) : sys(::fstat(file.fd, &out));
  }
  int64_t stat(Handle dir, const std::string& path, struct stat& out, int flags) const {
    return fs_ ? arckfs_stat(dir.file, path.c_str(), &out, flags)
               : sys(fstatat(dir.fd, path.c_str(), &out, flags));
  }
  int64_t access(Handle dir, const std::string& path, int mode, int flags) const {
    return fs_ ? arckfs_access(dir.file, path.c_str(), mode, flags)
               : sys(syscall(SYS_faccessat2, dir.fd, path.c_str(), mode, flags));
  }
  int64_t chown(Handle dir, const std::string& path, uid_t uid, gid_t gid, int flags) const {
    return fs_ ? arckfs_chown(dir.file, path.c_str(), uid, gid, flags)
               : sys(fchownat(dir.fd, path.c_str(), uid, gid, flags));
  }
  int64_t utimens(Handle dir, const std::string& path, const timespec* times, int flags) const {
    return fs_ ? arckfs_utimens(dir.file, path.c_str(), times, flags)
               : sys(utimensat(dir.fd, path.c_str(), times, flags));
  }

  int64_t getxattr(Handle file, const char* name, std::span<char> to) const {
    return fs_ ? arckfs_getxattr(file.file, "", name, to.data(), to.size(), AT_EMPTY_PATH)
               : sys(fgetxattr(file.fd, name, to.data(), to.size()));
  }
  int64_t setxattr(Handle file, const char* name, const std::string& value, int how) const {
    return fs_ ? arckfs_setxattr(file.file, "", name, value.data(), value.size(), how,
                                 AT_EMPTY_PATH)
               : sys(fsetxattr(file.fd, name, value.data(), value.size(), how));
  }
  int64_t removexattr(Handle file, const char* name) const {
    return fs_ ? arckfs_removexattr(file.file, "", name, AT_EMPTY_PATH)
               : sys(fremovexattr(file.fd, name));
  }
  int64_t listxattr(Handle file, std::span<char> to) const {
    return fs_ ? arckfs_listxattr(file.file, "", to.data(), to.size(), AT_EMPTY_PATH)
               : sys(flistxattr(file.fd, to.data(), to.size()));
  }

  int64_t lock(Handle file, int command, struct flock& range) const {
    return fs_ ? arckfs_lock(file.file, command, &range) : sys(fcntl(file.fd, command, &range));
  }
  int64_t flock(Handle file, int operation) const {
    return fs_ ? arckfs_flock(file.file, operation) : sys(::flock(file.fd, operation));
  }

 private:
  static int64_t sys(int64_t returned) { return returned < 0 ? -errno : returned; }
  static int64_t keep(int fd, Handle& out) {
    out.fd = fd;
    return fd < 0 ? -errno : 0;
  }

  std::string pool_;
  bool fast_paths_ = true;
  arckfs* fs_ = nullptr;      // null on tmpfs
  int own_descriptors_ = -1;  // /proc/self/fd, on tmpfs
};

}  // namespace arckfs_test
