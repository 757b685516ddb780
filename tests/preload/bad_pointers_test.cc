// Memory that a call cannot use gives EFAULT, or a short count, as on Linux.
#include <dirent.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/xattr.h>

#include <algorithm>
#include <cstring>

#include "tests/preload/harness.h"

namespace arckfs_test {
namespace {

constexpr long kPagePastEdge = 4096;

char* map_pages_with(long pages, int protection) {
  void* start =
      mmap(nullptr, pages * kPagePastEdge, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(start != MAP_FAILED, "mmap");
  return static_cast<char*>(start);
}

// The first byte that cannot be touched, after 16 pages that can.
char* edge_of_memory() {
  char* const edge = map_pages_with(17, PROT_READ | PROT_WRITE) + 16 * kPagePastEdge;
  require(mprotect(edge, kPagePastEdge, PROT_NONE) == 0, "mprotect");
  return edge;
}

PRELOADED_TEST(BadPointers, InPaths) {
  char* const edge = edge_of_memory();
  close(create("f"));
  struct stat status {};
  for (const std::string& directory : {in_pool(), on_host("")}) {
    EXPECT_WORKS(chdir(directory.c_str()));
    edge[-1] = 'f';  // and no terminator
    for (char* path : {edge, edge - 1, reinterpret_cast<char*>(1L << 62)}) {
      EXPECT_ERRNO(syscall(SYS_stat, path, &status), EFAULT);
      EXPECT_ERRNO(syscall(SYS_open, path, O_RDWR | O_CREAT, 0600), EFAULT);
      EXPECT_ERRNO(syscall(SYS_chdir, path), EFAULT);
      EXPECT_ERRNO(syscall(SYS_chmod, path, 0600), EFAULT);
      EXPECT_ERRNO(syscall(SYS_readlink, path, &status, 1), EFAULT);
      EXPECT_ERRNO(syscall(SYS_rename, in_pool("f").c_str(), path), EFAULT);
      EXPECT_ERRNO(syscall(SYS_link, path, in_pool("g").c_str()), EFAULT);
      EXPECT_ERRNO(syscall(SYS_symlink, path, in_pool("g").c_str()), EFAULT);
      EXPECT_ERRNO(syscall(SYS_removexattr, in_pool("f").c_str(), path), EFAULT);
    }
  }
  const std::string path = in_pool("f");
  EXPECT_WORKS(stat(std::strcpy(edge - path.size() - 1, path.c_str()), &status));
  std::memset(edge - PATH_MAX, '/', PATH_MAX);
  EXPECT_ERRNO(syscall(SYS_stat, edge - PATH_MAX, &status), ENAMETOOLONG);
}

PRELOADED_TEST(BadPointers, InResults) {
  const int file = create("f", "data");
  EXPECT_WORKS(symlink("target", "link"));
  EXPECT_WORKS(fsetxattr(file, "user.a", "value", 5, 0));
  for (char* out : {edge_of_memory() - 2, map_pages_with(1, PROT_READ)}) {
    EXPECT_ERRNO(syscall(SYS_stat, "f", out), EFAULT);
    EXPECT_ERRNO(syscall(SYS_stat, "missing", out), ENOENT);
    EXPECT_ERRNO(syscall(SYS_fstat, file, out), EFAULT);
    EXPECT_ERRNO(syscall(SYS_statx, AT_FDCWD, "f", 0, STATX_BASIC_STATS, out), EFAULT);
    EXPECT_ERRNO(syscall(SYS_statfs, "f", out), EFAULT);
    EXPECT_ERRNO(syscall(SYS_getcwd, out, PATH_MAX), EFAULT);
    EXPECT_ERRNO(syscall(SYS_readlink, "link", out, 99), EFAULT);
    EXPECT_ERRNO(syscall(SYS_readlink, "/proc/self/cwd", out, 99), EFAULT);
    EXPECT_ERRNO(syscall(SYS_getxattr, "f", "user.a", out, 99), EFAULT);
    EXPECT_ERRNO(syscall(SYS_listxattr, "f", out, 99), EFAULT);
    EXPECT_ERRNO(syscall(SYS_getdents64, open(".", O_RDONLY), out, 999), EFAULT);
    EXPECT_ERRNO(syscall(SYS_fcntl, file, F_GETLK, out), EFAULT);
    EXPECT_ERRNO(syscall(SYS_ioctl, file, FIONREAD, out), EFAULT);
    EXPECT_ERRNO(syscall(SYS_sendfile, create("g"), file, out, 1), EFAULT);
  }
  // Only the bytes that are filled need be there.
  EXPECT_EQ(syscall(SYS_readlink, "link", edge_of_memory() - 6, PATH_MAX), 6);
  EXPECT_EQ(syscall(SYS_getxattr, "f", "user.a", edge_of_memory() - 5, 1 << 20), 5);
}

PRELOADED_TEST(BadPointers, InArguments) {
  const int file = create("f", "data");
  char* const in = edge_of_memory() - 1;
  for (const long number : {SYS_readv, SYS_writev, SYS_preadv, SYS_pwritev2}) {
    EXPECT_ERRNO(syscall(number, file, in, 1, 0, 0, 0), EFAULT) << number;
  }
  EXPECT_ERRNO(syscall(SYS_utimensat, AT_FDCWD, "f", in, 0), EFAULT);
  EXPECT_ERRNO(syscall(SYS_utimes, "f", in), EFAULT);
  EXPECT_ERRNO(syscall(SYS_utime, "f", in), EFAULT);
  EXPECT_ERRNO(syscall(SYS_setxattr, "f", "user.a", in, 2, 0), EFAULT);
  EXPECT_ERRNO(syscall(SYS_fcntl, file, F_SETLK, in), EFAULT);
  EXPECT_ERRNO(syscall(SYS_ioctl, file, FIONBIO, in), EFAULT);
  EXPECT_ERRNO(syscall(SYS_poll, in, 1, 0), EFAULT);
  EXPECT_ERRNO(syscall(SYS_select, file + 1, nullptr, nullptr, in + 1, nullptr), EFAULT);
  EXPECT_ERRNO(syscall(SYS_epoll_ctl, epoll_create1(0), EPOLL_CTL_ADD, file, in), EFAULT);
}

PRELOADED_TEST(BadPointers, ReadsAndWritesStopShort) {
  char* const edge = edge_of_memory();
  for (const std::string& path : {on_host("f"), in_pool("f")}) {
    SCOPED_TRACE(path);
    const int file = create(path, std::string(100'000, 'x'));
    for (const long good : {10L, 3 * kPagePastEdge, 15 * kPagePastEdge + 7}) {
      EXPECT_EQ(syscall(SYS_pread64, file, edge - good, good + 9, 0), good);
      EXPECT_EQ(syscall(SYS_pread64, file, edge - good, good + 9, 99'995), 5);
      const std::array<iovec, 3> parts{
          {{edge - 5, 5}, {edge - good, size_t(good + 9)}, {edge - 5, 5}}};
      EXPECT_EQ(preadv(file, parts.data(), parts.size(), 0), good + 5);
    }
    EXPECT_ERRNO(syscall(SYS_pread64, file, edge, 4, 0), EFAULT);
    EXPECT_ERRNO(syscall(SYS_pwrite64, file, edge, 4, 0), EFAULT);
    EXPECT_ERRNO(syscall(SYS_pread64, open(path.c_str(), O_WRONLY), edge, 4, 0), EBADF);
    for (char* at_end : {edge, static_cast<char*>(nullptr)}) {
      EXPECT_EQ(syscall(SYS_read, file, at_end, 4), 0);
      EXPECT_EQ(syscall(SYS_read, file, at_end, 1 << 20), 0);
    }
    EXPECT_ERRNO(syscall(SYS_write, file, edge - 10, 1L << 60), EFAULT);
  }
  // What a disk's file system keeps of such a write varies. These are tmpfs's counts.
  const int file = create("g");
  EXPECT_EQ(syscall(SYS_write, file, edge - 10, 20), 10);
  const std::array<iovec, 3> parts{{{edge - 5, 5}, {nullptr, 1}, {edge - 5, 5}}};
  EXPECT_EQ(writev(file, parts.data(), parts.size()), 5);
  const rlimit limit{1 << 20, 1 << 20};
  EXPECT_WORKS(setrlimit(RLIMIT_FSIZE, &limit));
  EXPECT_EQ(syscall(SYS_write, file, edge - 10, 20), 10);
  EXPECT_ERRNO(syscall(SYS_write, file, edge, 20), EFAULT);
  EXPECT_EQ(contents_of("g"), std::string(25, 'x'));
}

PRELOADED_TEST(BadPointers, ALargeBufferIsTouchedOnlyWhereItIsFilled) {
  std::array<unsigned char, 64> resident{};
  const size_t bytes = resident.size() * kPagePastEdge;
  char* const buffer = map_pages_with(resident.size(), PROT_READ | PROT_WRITE);
  madvise(buffer, bytes, MADV_NOHUGEPAGE);
  const auto touched = [&] {
    require(mincore(buffer, bytes, resident.data()) == 0, "mincore");
    return std::ranges::count(resident, 1);
  };
  const int file = create("f", std::string(5000, 'x'));
  EXPECT_EQ(read(file, buffer, bytes), 0);
  EXPECT_EQ(touched(), 0);
  EXPECT_GT(getdents64(open(".", O_RDONLY), buffer, bytes), 0);
  EXPECT_EQ(touched(), 1);
  EXPECT_EQ(pread(file, buffer, bytes, 0), 5000);
  EXPECT_EQ(touched(), 2);
}

PRELOADED_TEST(BadPointers, AListingFillsAllOfItsBufferThatIsThere) {
  constexpr long kEntryBytes = 24;
  for (int name = 1000; name < 2000; ++name) close(create(std::to_string(name)));
  char* const edge = edge_of_memory();
  EXPECT_EQ(syscall(SYS_getdents64, open(".", O_RDONLY), edge - 32768, 32768), 1002 * kEntryBytes);
  EXPECT_EQ(syscall(SYS_getdents64, open(".", O_RDONLY), edge - 9000, 32768), 375 * kEntryBytes);
}

}  // namespace
}  // namespace arckfs_test
