// Every way of asking reaches the same file, and what is not served fails.
#include <dirent.h>
#include <linux/fs.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/xattr.h>
#include <termios.h>
#include <utime.h>

#include <csignal>
#include <fstream>

#include "tests/preload/harness.h"

extern "C" int old_stat(int version, const char* path, struct stat* out);
asm(".symver old_stat, __xstat@GLIBC_2.2.5");

namespace arckfs_test {
namespace {

PRELOADED_TEST(FileCalls, StdioAndStreamsAgree) {
  std::ofstream("f") << "first\n";
  FILE* stream = fopen("f", "r+");
  ASSERT_NE(stream, nullptr);
  std::array<char, 16> line{};
  EXPECT_STREQ(fgets(line.data(), line.size(), stream), "first\n");
  fseek(stream, 0, SEEK_END);
  fprintf(stream, "%d\n", 22);
  EXPECT_WORKS(fflush(stream));
  struct stat status {};
  EXPECT_WORKS(fstat(fileno(stream), &status));
  EXPECT_EQ(status.st_size, 9);
  EXPECT_WORKS(fsync(fileno(stream)));
  ASSERT_NE(freopen("g", "w", stream), nullptr);
  fputs("other", stream);
  EXPECT_WORKS(fclose(stream));
  EXPECT_EQ(contents_of("f") + contents_of("g"), "first\n22\nother");
}

PRELOADED_TEST(FileCalls, ADirectoryStreamListsAndSeeks) {
  for (int index = 0; index < 3000; ++index) close(create("name-" + std::to_string(index)));
  DIR* stream = opendir(".");
  ASSERT_NE(stream, nullptr);
  int count = 0;
  for (; count < 2000; ++count) ASSERT_NE(readdir(stream), nullptr);
  const long position = telldir(stream);
  const std::string next = readdir(stream)->d_name;
  seekdir(stream, position);
  EXPECT_EQ(readdir(stream)->d_name, next);
  while (readdir(stream) != nullptr) ++count;
  EXPECT_EQ(count + 1, 3002);
  closedir(stream);
}

PRELOADED_TEST(FileCalls, TheStatFamilyAgrees) {
  const int file = create("f", "12345");
  std::array<struct stat, 8> all{};
  EXPECT_WORKS(stat64("f", reinterpret_cast<struct stat64*>(&all[7])));
  EXPECT_WORKS(stat("f", &all[0]));
  EXPECT_WORKS(old_stat(1, "f", &all[1]));
  EXPECT_WORKS(fstat(file, &all[2]));
  EXPECT_WORKS(fstatat(file, "", &all[3], AT_EMPTY_PATH));
  EXPECT_WORKS(syscall(SYS_stat, "f", &all[4]));
  EXPECT_WORKS(syscall(SYS_lstat, in_pool("f").c_str(), &all[5]));
  EXPECT_WORKS(syscall(SYS_fstat, file, &all[6]));
  struct statx extended {};
  EXPECT_WORKS(syscall(SYS_statx, open(".", O_PATH), "f", 0, STATX_BASIC_STATS, &extended));
  EXPECT_EQ(extended.stx_size, 5U);
  for (const struct stat& status : all) {
    EXPECT_EQ(status.st_size, 5);
    EXPECT_EQ(status.st_ino, extended.stx_ino);
    EXPECT_EQ(status.st_dev, makedev(extended.stx_dev_major, extended.stx_dev_minor));
  }
}

PRELOADED_TEST(FileCalls, EachWayOfSettingTimesWorks) {
  const int file = create("f");
  const auto modified = [] {
    struct stat status {};
    stat("f", &status);
    return status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
  };
  const utimbuf seconds{1, 2};
  EXPECT_WORKS(syscall(SYS_utime, "f", &seconds));
  EXPECT_EQ(modified(), 2'000'000'000);
  const std::array<timeval, 2> microseconds{{{1, 0}, {3, 4}}};
  EXPECT_WORKS(syscall(SYS_utimes, "f", microseconds.data()));
  EXPECT_EQ(modified(), 3'000'004'000);
  const std::array<timespec, 2> nanoseconds{{{1, 0}, {5, 6}}};
  EXPECT_WORKS(futimens(file, nanoseconds.data()));
  EXPECT_EQ(modified(), 5'000'000'006);
}

PRELOADED_TEST(FileCalls, FreeSpaceFallsAfterAWrite) {
  struct statfs before {};
  struct statvfs after {};
  EXPECT_WORKS(statfs(".", &before));
  EXPECT_WORKS(fstatvfs(create("f", pattern(1, 16 * kMiB)), &after));
  EXPECT_LT(after.f_bfree, before.f_bfree);
  EXPECT_EQ(pathconf(".", _PC_NAME_MAX), 255);
  EXPECT_ERRNO(statfs("missing", &before), ENOENT);
}

std::vector<std::string> answers_to_probes(const std::string& path) {
  const int file = create(path, "data", O_DSYNC);
  const int path_only = open(path.c_str(), O_PATH);
  std::vector<std::string> answers;
  const auto note = [&](long result) {
    answers.push_back(result < 0 ? error_name(errno) : std::to_string(result));
  };
  uint64_t hint = RWH_WRITE_LIFE_SHORT;
  termios terminal{};
  int unread = 0;
  for (const int descriptor : {file, path_only}) {
    note(fallocate(descriptor, 0, 0, 8192));
    note(fallocate(descriptor, FALLOC_FL_KEEP_SIZE, 0, 65536));
    note(ioctl(descriptor, FIONREAD, &unread));
    note(unread);
    note(lseek(descriptor, 0, SEEK_END));
    note(sync_file_range(descriptor, 0, 0, SYNC_FILE_RANGE_WRITE));
    note(sync_file_range(descriptor, -1, 0, 0));
    note(fdatasync(descriptor));
    note(posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED));
    note(posix_fallocate(descriptor, 0, 100));
    note(readahead(descriptor, 0, 4096));
    note(fcntl(descriptor, F_SET_RW_HINT, &hint));
    note(fcntl(descriptor, F_GETPIPE_SZ));
    note(ioctl(descriptor, FICLONE, file));
    note(ioctl(descriptor, TCGETS, &terminal));
    note(ioctl(descriptor, FIOCLEX));
    note(fchmod(descriptor, 0600));
    note(syscall(SYS_write, descriptor, nullptr, 1));
    note(syscall(SYS_fstat, descriptor, nullptr));
  }
  note(truncate(path.c_str(), 3));
  note(truncate(path.c_str(), -1));
  note(syscall(SYS_openat, file, nullptr, O_RDONLY));
  note(openat(file, "x", O_RDONLY));
  note(fchdir(file));
  return answers;
}

PRELOADED_TEST(FileCalls, HintsAndProbesGetTheAnswersOfTmpfs) {
  EXPECT_EQ(answers_to_probes("f"), answers_to_probes(on_host("f")));
}

// The same steps, in the pool or on the host.
std::vector<std::string> answers_to_flags(const std::string& directory) {
  require(mkdir(directory.c_str(), 0755) == 0 && chdir(directory.c_str()) == 0, directory);
  std::vector<std::string> answers;
  const auto note = [&](long result) {
    answers.push_back(result < 0 ? error_name(errno) : std::to_string(result));
  };
  const int here = open(".", O_PATH);
  const int file = create("f", pattern(1, 4 * 4096));
  note(fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 4096, 8192));
  note(fallocate(file, FALLOC_FL_PUNCH_HOLE, 0, 1));
  note(lseek(file, 0, SEEK_HOLE));
  note(lseek(file, 4096, SEEK_DATA));
  note(lseek(file, 4 * 4096, SEEK_DATA));
  std::string text = "text";
  const iovec part{text.data(), text.size()};
  for (const int flags : {0, RWF_APPEND, RWF_DSYNC, 1 << 30}) {
    note(pwritev2(file, &part, 1, -1, flags));
    note(pwritev2(file, &part, 1, 1, flags));
    note(lseek(file, 0, SEEK_CUR));
  }
  note(pwrite(open("f", O_WRONLY | O_APPEND), "end", 3, 0));
  answers.push_back(contents_of("f"));

  const int second = open("f", O_RDWR);
  struct flock lock {};
  lock.l_type = F_WRLCK;
  note(fcntl(file, F_OFD_SETLK, &lock));
  note(fcntl(second, F_OFD_SETLK, &lock));
  note(fcntl(second, F_OFD_GETLK, &lock));
  answers.push_back(std::to_string(lock.l_type) + " " + std::to_string(lock.l_pid));

  note(mkdirat(here, "d", 01777));
  note(symlinkat("f", here, "link"));
  note(openat(here, "link", O_RDONLY | O_NOFOLLOW));
  note(openat(here, "link", O_RDWR | O_CREAT | O_EXCL, 0644));
  note(openat(here, "f", O_RDONLY | O_DIRECTORY));
  note(linkat(here, "link", here, "soft", 0));
  note(linkat(here, "link", here, "hard", AT_SYMLINK_FOLLOW));
  note(fchmodat(here, "hard", 06755, 0));
  note(fchownat(file, "", -1, -1, AT_EMPTY_PATH));
  note(renameat2(here, "f", here, "d", RENAME_NOREPLACE));
  note(renameat2(here, "f", here, "missing", RENAME_EXCHANGE));
  note(renameat2(here, "f", here, "d", RENAME_EXCHANGE));
  note(unlinkat(here, "d", AT_REMOVEDIR));
  note(unlinkat(here, "f", 0));
  note(unlinkat(here, "d", 1 << 20));
  note(faccessat(here, "link", X_OK, AT_EACCESS | AT_SYMLINK_NOFOLLOW));
  for (const char* name : {"f", "d", "soft", "hard"}) {
    struct stat status {};
    note(fstatat(here, name, &status, AT_SYMLINK_NOFOLLOW));
    answers.push_back(std::to_string(status.st_mode) + " " + std::to_string(status.st_nlink));
  }
  return answers;
}

PRELOADED_TEST(FileCalls, FlagsGetTheAnswersOfTmpfs) {
  const std::vector<std::string> expected = answers_to_flags(on_host("d"));
  const std::vector<std::string> answers = answers_to_flags(in_pool("d"));
  for (size_t step = 0; step < expected.size(); ++step) {
    EXPECT_EQ(answers.at(step), expected[step]) << "answer " << step;
  }
}

// Older kernels refuse it on tmpfs.
PRELOADED_TEST(FileCalls, DirectIoNeedsNoAlignment) {
  EXPECT_NE(fcntl(create("f", "odd", O_DIRECT), F_GETFL) & O_DIRECT, 0);
  EXPECT_EQ(get(open("f", O_RDONLY | O_DIRECT), 9), "odd");
}

PRELOADED_TEST(FileCalls, CopiesMoveBytesAndOffsets) {
  const std::string data = pattern(2, 700'000);
  const int source = create("source", data);
  const int within = create("within");
  const int host = create(on_host("out"));
  const int back = create("back");
  lseek(source, 0, SEEK_SET);
  EXPECT_EQ(copy_file_range(source, nullptr, within, nullptr, kGiB, 0), std::ssize(data));
  EXPECT_EQ(copy_file_range(source, nullptr, within, nullptr, kGiB, 0), 0);
  off_t offset = 0;
  EXPECT_ERRNO(copy_file_range(source, &offset, host, nullptr, 1, 0), EXDEV);
  EXPECT_EQ(sendfile(host, within, &offset, kGiB), std::ssize(data));
  EXPECT_EQ(offset, std::ssize(data));
  lseek(host, 0, SEEK_SET);
  EXPECT_EQ(sendfile(back, host, nullptr, kGiB), std::ssize(data));
  EXPECT_EQ(contents_of("back"), data);
}

PRELOADED_TEST(FileCalls, SendfileAdvancesOnlyByWhatWasSent) {
  const std::string data = pattern(3, 4 * kMiB);
  const int file = create("f", data);
  lseek(file, 0, SEEK_SET);
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), 0);
  std::string received;
  while (received.size() < data.size()) {
    const ssize_t sent = sendfile(ends[0], file, nullptr, data.size());
    ASSERT_GT(sent, 0);
    received += get(ends[1], sent);
    ASSERT_EQ(lseek(file, 0, SEEK_CUR), std::ssize(received));
  }
  EXPECT_EQ(received, data);
}

PRELOADED_TEST(FileCalls, SpliceMovesBytesThroughAPipeAndNeverWaitsForRoom) {
  const std::string data = pattern(1, 200000);
  const int source = create("source", data);
  const int target = create("target");
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  EXPECT_ERRNO(splice(ends[0], nullptr, target, nullptr, 1, SPLICE_F_NONBLOCK), EAGAIN);
  for (off_t from = 0; from < std::ssize(data);) {
    const ssize_t first = splice(source, &from, ends[1], nullptr, 5000, 0);
    const ssize_t moved = first + splice(source, &from, ends[1], nullptr, kMiB, 0);
    ASSERT_GT(first, 0);
    off_t too_far = INT64_MAX / 2;
    EXPECT_ERRNO(splice(ends[0], nullptr, target, &too_far, kMiB, 0), EFBIG);
    ASSERT_EQ(splice(ends[0], nullptr, target, nullptr, kMiB, 0), moved);
  }
  EXPECT_TRUE(contents_of("target") == data);
  EXPECT_ERRNO(splice(source, nullptr, target, nullptr, 1, 0), EINVAL);
}

PRELOADED_TEST(FileCalls, EveryFormReachesTheSameExtendedAttributes) {
  constexpr long kGetxattrat = 464;
  const int file = create("f");
  ASSERT_EQ(symlink("f", "link"), 0);
  std::array<char, 16> got{};
  EXPECT_WORKS(setxattr("link", "user.a", "blue", 4, 0));
  EXPECT_ERRNO(lsetxattr("link", "user.a", "red", 3, 0), EPERM);
  EXPECT_ERRNO(fsetxattr(file, "user.a", "red", 3, XATTR_CREATE), EEXIST);
  const std::array<uint64_t, 2> packed{reinterpret_cast<uint64_t>(got.data()), got.size()};
  EXPECT_EQ(syscall(kGetxattrat, AT_FDCWD, "f", 0, "user.a", &packed, sizeof packed), 4);
  EXPECT_STREQ(got.data(), "blue");
  EXPECT_EQ(flistxattr(file, got.data(), got.size()), 7);
  EXPECT_STREQ(got.data(), "user.a");
  EXPECT_WORKS(removexattr("f", "user.a"));
  EXPECT_ERRNO(fgetxattr(file, "user.a", nullptr, 0), ENODATA);
  EXPECT_ERRNO(listxattr("missing", nullptr, 0), ENOENT);
}

PRELOADED_TEST(FileCalls, APathsLengthIncludesTheWayToThePool) {
  create("f");
  std::string path = in_pool();
  path.append(PATH_MAX - 2 - path.size(), '/').push_back('f');
  EXPECT_WORKS(access(path.c_str(), F_OK));
  EXPECT_ERRNO(access(('/' + path).c_str(), F_OK), ENAMETOOLONG);
}

PRELOADED_TEST(FileCalls, AFileGrowsOnlyToTheLimitOnItsSize) {
  static std::atomic<int> signals;
  signal(SIGXFSZ, [](int) { ++signals; });
  const int file = create("f", "01234");
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{8, before.rlim_max};
  std::string text = "56789";
  const std::array parts{iovec{text.data(), 1}, iovec{text.data() + 1, 4}};
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
  const std::vector<long> results{
      writev(file, parts.data(), 2), writev(file, &parts[1], 1), write(file, "8", 1),
      pwrite(file, "abc", 3, 7),     ftruncate(file, 9),         truncate("f", 9),
      fallocate(file, 0, 0, 9),      ftruncate(file, 8)};
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &before), 0);
  EXPECT_EQ(results, (std::vector<long>{3, -1, -1, 1, -1, -1, -1, 0}));
  EXPECT_EQ(signals, 5);
  EXPECT_EQ(contents_of("f"), "0123456a");
}

void have_another_process_limit_size(rlim_t bytes) {
  in_child([&] {
    rlimit limit{};
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = std::min(bytes, limit.rlim_max);
    require(prlimit(getppid(), RLIMIT_FSIZE, &limit, nullptr) == 0, "prlimit");
  });
}

PRELOADED_TEST(FileCalls, ALimitOnSizeThatAnotherProcessHasRaisedStopsNothing) {
  signal(SIGXFSZ, SIG_IGN);
  const int source = create("source", "abcde");
  std::string text = "abcde";
  const std::array parts{iovec{text.data(), 1}, iovec{text.data() + 1, 4}};
  const std::vector<std::function<long(int)>> ways_to_ten_bytes{
      [&](int file) { return write(file, "abcde", 5); },
      [&](int file) { return writev(file, parts.data(), 2); },
      [&](int file) { return pwrite(file, "a", 1, 9); },
      [&](int file) { return pwritev2(file, parts.data(), 2, 0, RWF_APPEND); },
      [&](int /*file*/) { return write(open("f", O_WRONLY | O_APPEND), "abcde", 5); },
      [&](int file) { return ftruncate(file, 10); },
      [&](int /*file*/) { return truncate("f", 10); },
      [&](int file) { return fallocate(file, 0, 0, 10); },
      [&](int file) {
        off_t from = 0;
        return copy_file_range(source, &from, file, nullptr, 5, 0);
      },
      [&](int file) {
        off_t from = 0;
        off_t to = 9;
        return copy_file_range(source, &from, file, &to, 1, 0);
      }};
  std::vector<off_t> sizes;
  for (const auto& grow : ways_to_ten_bytes) {
    const int file = create("f", "01234");
    rlimit limit{};
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = 8;
    require(setrlimit(RLIMIT_FSIZE, &limit) == 0, "setrlimit");
    have_another_process_limit_size(RLIM_INFINITY);
    sizes.push_back(grow(file) < 0 ? -1 : lseek(file, 0, SEEK_END));
  }
  EXPECT_EQ(sizes, std::vector<off_t>(ways_to_ten_bytes.size(), 10));
}

PRELOADED_TEST(FileCalls, ALimitOnSizeThatAnotherProcessHasLoweredStopsAGrowingFile) {
  signal(SIGXFSZ, SIG_IGN);
  const int file = create("f");
  const std::string block = pattern(1, 64 * kKiB);
  have_another_process_limit_size(kMiB);
  while (write(file, block.data(), block.size()) > 0) continue;
  EXPECT_EQ(error_name(errno), "EFBIG");
}

PRELOADED_TEST(FileCalls, ThePoolSaysThatReadingLeavesTheAccessTime) {
  struct statvfs about {};
  EXPECT_WORKS(statvfs(".", &about));
  EXPECT_NE(about.f_flag & ST_NOATIME, 0U);
}

PRELOADED_TEST(FileCalls, AnUnnamedFileIsLinkedThroughProc) {
  const int file = open(".", O_TMPFILE | O_WRONLY, 0644);
  put(file, "text");
  const std::string link = "/proc/self/fd/" + std::to_string(file);
  EXPECT_WORKS(linkat(AT_FDCWD, link.c_str(), AT_FDCWD, "f", AT_SYMLINK_FOLLOW));
  EXPECT_EQ(contents_of("f"), "text");
}

PRELOADED_TEST(FileCalls, APrivateMappingIsOfTheFileAndChangesNothing) {
  const std::string data = pattern(1, 10000);
  const int file = create("f", data);
  auto* const start =
      static_cast<char*>(mmap(nullptr, 5 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 4096));
  ASSERT_NE(start, MAP_FAILED);
  EXPECT_TRUE(std::string(start, 8192) == data.substr(4096) + std::string(2288, '\0'));
  start[0] = '\0';
  EXPECT_TRUE(contents_of("f") == data);
  EXPECT_WORKS(madvise(start, 4096, MADV_DONTNEED));
  EXPECT_EQ(start[0], data[4096]);
  EXPECT_ERRNO(write(create(on_host("sink")), start + 8192, 1), EFAULT);
  EXPECT_ERRNO(syscall(SYS_mmap, nullptr, 1, PROT_READ, MAP_PRIVATE, open("f", O_WRONLY), 0),
               EACCES);
  EXPECT_ERRNO(syscall(SYS_mmap, nullptr, 1, PROT_READ, MAP_PRIVATE, file, 1), EINVAL);
}

PRELOADED_TEST(FileCalls, AnOpenFileSaysWhetherItsOpenMadeIt) {
  constexpr int kQueryCreated = 1028;
  EXPECT_EQ(fcntl(create("f"), kQueryCreated), 1);
  EXPECT_EQ(fcntl(create("f"), kQueryCreated), 0);
}

PRELOADED_TEST(FileCalls, TheLockThatIsReportedIsTheFirstInTheFile) {
  const int holder = create("f");
  for (const off_t start : {20, 5, 10}) {
    struct flock range {
      F_WRLCK, SEEK_SET, start, 2, 0
    };
    EXPECT_WORKS(fcntl(holder, F_OFD_SETLK, &range));
  }
  struct flock found {
    F_RDLCK, SEEK_SET, 0, 0, 0
  };
  EXPECT_WORKS(fcntl(open("f", O_RDONLY), F_OFD_GETLK, &found));
  EXPECT_EQ(found.l_start, 5);
}

PRELOADED_TEST(FileCalls, WhatIsNotServedFails) {
  const int file = create("f", "#!/bin/sh\n");
  fchmod(file, 0755);
  EXPECT_ERRNO(inotify_add_watch(inotify_init(), "f", IN_MODIFY), EOPNOTSUPP);
  EXPECT_ERRNO(execl("./f", "f", nullptr), ETXTBSY);
  EXPECT_ERRNO(execl("./missing", "missing", nullptr), ENOENT);
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  EXPECT_ERRNO(tee(file, ends[1], 1, 0), EINVAL);
}

}  // namespace
}  // namespace arckfs_test
