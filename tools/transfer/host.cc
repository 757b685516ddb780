// The host's end of a copy. Every call starts from a descriptor, so no path can be redirected.
#include <dirent.h>
#include <linux/limits.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include <array>

#include "corestate/base/hash.h"
#include "corestate/base/mapping.h"
#include "tools/transfer/entry.h"

namespace arckfs_internal::tools::transfer {
namespace {

constexpr int kMostHostReads = 3;

int outcome(ssize_t returned) { return returned < 0 ? errno : 0; }

bool is_unchanged(const struct stat& before, const struct stat& after) {
  const auto marks = [](const struct stat& info) {
    return std::array{info.st_size, info.st_mtim.tv_sec, info.st_mtim.tv_nsec, info.st_ctim.tv_sec,
                      info.st_ctim.tv_nsec};
  };
  return marks(before) == marks(after);
}

// A part of a file, as it was read.
struct Chunk {
  off_t offset;
  size_t bytes;
  uint64_t digest;
};

class HostEntry : public Entry {
 public:
  static Result<Owned> adopt(int fd, int flags) {
    if (fd < 0) return errno_failure(errno);
    return Owned(new HostEntry(fd, (flags & O_PATH) != 0));
  }

  // A FIFO or a terminal may have been swapped in. Only its owner can keep a file's access time.
  Result<Owned> open(Name name, int flags) const override {
    flags |= O_NOFOLLOW | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
    int opened = openat(fd(), name.c_str(), flags | O_NOATIME, 0600);
    if (opened < 0 && errno == EPERM) opened = openat(fd(), name.c_str(), flags, 0600);
    return adopt(opened, flags);
  }

  int stat(Name name, struct stat& out) const override {
    return outcome(fstatat(fd(), name.c_str(), &out, kNoFollow | AT_NO_AUTOMOUNT));
  }

  Result<Identity> identity() const override {
    struct statx info {};
    if (statx(fd(), kItself, kNoFollow, STATX_INO | STATX_BTIME, &info) != 0) {
      return errno_failure(errno);
    }
    const uint64_t birth = info.stx_btime.tv_sec * uint64_t{1'000'000'000} + info.stx_btime.tv_nsec;
    return Identity{makedev(info.stx_dev_major, info.stx_dev_minor), info.stx_ino,
                    (info.stx_mask & STATX_BTIME) != 0 ? birth : 0};
  }

  Result<libfs::Attributes> attributes() const override {
    libfs::Attributes found{};
    int error = stat(kItself, found.info);
    if (error == 0) error = read_xattrs(found);
    if (error != 0) return errno_failure(error);
    return found;
  }

  Result<std::vector<std::string>> list() const override {
    return list_names([&](char* to, size_t room) {
      const ssize_t filled = getdents64(fd(), to, room);
      return filled < 0 ? -errno : filled;
    });
  }

  Result<std::string> read_link() const override {
    std::string target(PATH_MAX, '\0');
    const ssize_t length = readlinkat(fd(), kItself, target.data(), target.size());
    if (length < 0) return errno_failure(errno);
    return target.substr(0, length);
  }

  // Nothing can hold such a file still, so its times must tell whether it changed. A store through
  // a mapping need not move them, so it is also read twice.
  Result<libfs::Attributes> read(libfs::Sink& sink) const override {
    for (int reads = 0; reads < kMostHostReads; ++reads) {
      if (reads != 0 && !sink.start_over()) return errno_failure(ECANCELED);
      Result<libfs::Attributes> before = attributes();
      if (!before.ok()) return before;
      struct stat after {};
      std::vector<Chunk> chunks;
      int error = read_data(sink, before->info.st_size, chunks);
      if (error == 0) error = compare(chunks);
      if (error == 0) error = stat(kItself, after);
      if (error == 0 && is_unchanged(before->info, after)) return before;
      if (error != 0 && error != ENODATA) return errno_failure(error);
    }
    return Failure{EBUSY, "it kept changing while it was read"};
  }

  int make(Name name, mode_t type, dev_t device) const override {
    return outcome(S_ISDIR(type) ? mkdirat(fd(), name.c_str(), 0700)
                                 : mknodat(fd(), name.c_str(), type | 0600, device));
  }
  int make_link(Name name, const std::string& target) const override {
    return outcome(symlinkat(target.c_str(), fd(), name.c_str()));
  }
  int link(Name name, const Entry& to, Name new_name) const override {
    return outcome(linkat(fd(), name.c_str(), fd_of(to), new_name.c_str(), 0));
  }

  // NFS has no RENAME_NOREPLACE. There a directory can replace an empty one, and nothing else.
  int move(Name name, const Entry& to, Name new_name) const override {
    int error =
        outcome(renameat2(fd(), name.c_str(), fd_of(to), new_name.c_str(), RENAME_NOREPLACE));
    struct stat info {};
    if (error != EINVAL || stat(name, info) != 0) return error;
    if (S_ISDIR(info.st_mode)) {
      return outcome(renameat(fd(), name.c_str(), fd_of(to), new_name.c_str()));
    }
    error = link(name, to, new_name);
    return error != 0 ? error : remove(name, false);
  }

  int remove(Name name, bool directory) const override {
    return outcome(unlinkat(fd(), name.c_str(), directory ? AT_REMOVEDIR : 0));
  }

  int write(uint64_t offset, std::string_view bytes) const override {
    while (!bytes.empty()) {
      const ssize_t written = pwrite(fd(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
      if (written <= 0) return written < 0 ? errno : EIO;
      bytes.remove_prefix(written);
      offset += written;
    }
    return 0;
  }
  int resize(uint64_t bytes) const override {
    return outcome(ftruncate(fd(), static_cast<off_t>(bytes)));
  }
  int set_xattr(const std::string& key, std::string_view value) const override {
    return outcome(fsetxattr(fd(), key.c_str(), value.data(), value.size(), 0));
  }
  int set_owner(Name name, uid_t uid, gid_t gid) const override {
    return outcome(fchownat(fd(), name.c_str(), uid, gid, kNoFollow));
  }
  int set_mode(Name name, mode_t mode) const override {
    return outcome(name.empty() ? fchmod(fd(), mode)
                                : fchmodat(fd(), name.c_str(), mode, AT_SYMLINK_NOFOLLOW));
  }
  int set_times(Name name, const timespec& accessed, const timespec& modified) const override {
    const std::array times{accessed, modified};
    return outcome(name.empty() ? futimens(fd(), times.data())
                                : utimensat(fd(), name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW));
  }
  int drop_inherited_access() const override {
    const int error = outcome(fremovexattr(fd(), "system.posix_acl_default"));
    return error == ENODATA || error == EOPNOTSUPP ? 0 : error;
  }

  int close() override { return outcome(::close(fd_.release())); }
  // One call for the whole file system costs far less than one for each file.
  int sync() const override {
    const int error = outcome(syncfs(fd()));
    return error != 0 ? error : outcome(fsync(fd()));
  }

 private:
  HostEntry(int fd, bool path_only) : fd_(fd), path_only_(path_only) {}

  int fd() const { return fd_.get(); }
  static int fd_of(const Entry& other) { return static_cast<const HostEntry&>(other).fd(); }

  // The calls take no O_PATH descriptor, but its name in /proc leads to the file and no further.
  int read_xattrs(libfs::Attributes& out) const {
    static std::array<char, XATTR_LIST_MAX> keys;
    static std::array<char, XATTR_SIZE_MAX> value;
    const std::string path = "/proc/self/fd/" + std::to_string(fd());
    const ssize_t filled = path_only_ ? listxattr(path.c_str(), keys.data(), keys.size())
                                      : flistxattr(fd(), keys.data(), keys.size());
    if (filled < 0) return errno == EOPNOTSUPP || errno == ENOENT ? 0 : errno;
    for (const char* key = keys.data(); key < keys.data() + filled; key += std::strlen(key) + 1) {
      const ssize_t bytes = path_only_ ? getxattr(path.c_str(), key, value.data(), value.size())
                                       : fgetxattr(fd(), key, value.data(), value.size());
      if (bytes < 0 && errno != ENODATA) return errno;
      if (bytes >= 0) out.xattrs.emplace_back(key, std::string(value.data(), bytes));
    }
    return 0;
  }

  // ENODATA if the file ends early.
  int read_data(libfs::Sink& sink, off_t size, std::vector<Chunk>& chunks) const {
    for (off_t at = 0; at < size;) {
      at = lseek(fd(), at, SEEK_DATA);
      const off_t hole = at < 0 ? at : lseek(fd(), at, SEEK_HOLE);
      if (hole < 0) return errno == ENXIO ? 0 : errno;
      for (const off_t end = std::min(hole, size); at < end;) {
        const ssize_t bytes =
            pread(fd(), buffer.data(), std::min<off_t>(end - at, buffer.size()), at);
        if (bytes <= 0) return bytes < 0 ? errno : ENODATA;
        chunks.push_back({at, static_cast<size_t>(bytes), checksum(buffer.data(), bytes)});
        if (!sink.put(at, {buffer.data(), static_cast<size_t>(bytes)})) return ECANCELED;
        at += bytes;
      }
    }
    return 0;
  }

  // ENODATA if the file no longer holds those bytes.
  int compare(const std::vector<Chunk>& chunks) const {
    for (const Chunk& chunk : chunks) {
      const ssize_t bytes = pread(fd(), buffer.data(), chunk.bytes, chunk.offset);
      if (bytes < 0) return errno;
      if (checksum(buffer.data(), bytes) != chunk.digest) return ENODATA;
    }
    return 0;
  }

  static inline std::array<char, libfs::Sink::kMostBytes> buffer;

  Descriptor fd_;
  const bool path_only_;
};

}  // namespace

Result<Entry::Owned> reach_on_host(const std::string& path) {
  return HostEntry::adopt(open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC), O_PATH);
}

}  // namespace arckfs_internal::tools::transfer
