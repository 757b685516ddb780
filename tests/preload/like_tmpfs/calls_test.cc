// Every served call, with every flag, odd argument and kind of descriptor, does what it does on
// tmpfs. Where a row has two faults, it pins the order of their errors.
#include <dirent.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/openat2.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <utime.h>

#include <array>
#include <climits>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "frontends/intercept/base/numbers.h"
#include "tests/preload/harness.h"
#include "tests/preload/like_tmpfs/values.h"

#define CALL(name) #name, SYS_##name

namespace arckfs_test {
namespace {

namespace numbers = arckfs_internal::preload;

constexpr long kBadFlag = 1 << 30;
constexpr int kHere = AT_FDCWD;
// The upper half of the register that holds an int means nothing.
constexpr long kHighHalf = 1L << 32;

Values offsets() { return {0, 5, 9000, -1, -2, INT64_MAX}; }

// ---- Opening ----

Value how(uint64_t flags, uint64_t resolve = 0, uint64_t mode = 0) {
  return object("how-" + Value::label_of(flags) + '-' + Value::label_of(resolve),
                open_how{flags, mode, resolve});
}

PRELOADED_TEST(LikeTmpfs, Opening) {
  const Values usual{O_RDONLY,
                     O_WRONLY,
                     O_ACCMODE,
                     O_RDONLY | O_TRUNC,
                     O_RDONLY | O_CREAT,
                     O_RDWR | O_CREAT | O_EXCL,
                     O_RDWR | O_CREAT | O_NOFOLLOW,
                     O_RDWR | O_DIRECTORY,
                     O_NOFOLLOW | O_DIRECTORY,
                     O_NOATIME,
                     O_PATH | O_NOFOLLOW,
                     O_TMPFILE,
                     O_TMPFILE | O_RDWR | O_CREAT,
                     O_TMPFILE | O_RDWR | O_TRUNC};
  Values every_flag{how(0, 0, 0644), how(O_CREAT, 0, 010644), how(O_PATH | O_RDWR)};
  for (int bit = 0; bit < 40; ++bit) every_flag.push_back(how(uint64_t{1} << bit));
  Values rules{how(0, RESOLVE_BENEATH | RESOLVE_IN_ROOT), how(O_CREAT, RESOLVE_CACHED)};
  for (const uint64_t rule : {1, 2, 4, 8, 16, 64}) {
    for (const int flags : {O_RDONLY, O_CREAT | O_RDWR, O_PATH | O_NOFOLLOW, O_TMPFILE | O_RDWR}) {
      rules.push_back(how(flags, rule));
    }
  }
  const Value magic_link{"magic-link", [](Scene& scene) {
                           const long file = read_only().make(scene);
                           return scene.memory("/proc/self/fd/" + std::to_string(file));
                         }};
  constexpr Returns kOpens = Returns::kDescriptor;
  expect_like_tmpfs({
      {CALL(open), {paths(), usual, 07777}, kOpens},
      {CALL(open), {some_paths() + Values{magic_link}, each_bit(33), 0644}, kOpens},
      {CALL(open), {some_paths(), each_bit(32, O_PATH), 0644}, kOpens},
      {CALL(open), {{"f", "new"}, each_bit(32, O_CREAT | O_WRONLY), 0170644}, kOpens},
      {CALL(open), {"e", each_bit(32, O_TMPFILE | O_WRONLY), 0644}, kOpens},
      {CALL(open), {magic_link, usual, 0644}, kOpens},
      {CALL(creat), {paths(), 0600}, kOpens},
      {CALL(openat), {descriptors(), {"x", "new", ".", "", "../f"}, usual, 0644}, kOpens},
      {CALL(openat2), {kHere, some_paths(), every_flag, sizeof(open_how)}, kOpens},
      {CALL(openat2), {kHere, "f", how(0), {0, 8, 32, 5000}}, kOpens},
      {CALL(openat2), {kHere, paths(), rules, sizeof(open_how)}, kOpens},
      {CALL(openat2), {descriptors(), {"x", "..", "."}, rules, sizeof(open_how)}, kOpens},
  });
}

// ---- Data ----

PRELOADED_TEST(LikeTmpfs, ReadingAndWriting) {
  const Values sizes{0, 4, -1};
  const Values vectors{vector_of_three(), vector_of_three(-1), 0};
  const Values counts{0, 3, -1, IOV_MAX + 1, kHighHalf + 3};
  std::vector<Row> table{
      {CALL(read), {descriptors(), buffer(), sizes}},
      {CALL(read), {{read_only(), opened("write-only", "f", O_WRONLY), closed()}, 0, {0, 4}}},
      {CALL(write), {descriptors(), buffer(), sizes}},
      {CALL(write), {descriptors(), 0, {0, 4}}},
      {CALL(pread64), {descriptors(), buffer(), sizes, offsets()}},
      {CALL(pwrite64), {descriptors(), buffer(), sizes, offsets()}},
      {CALL(readv), {descriptors(), vectors, counts}},
      {CALL(writev), {descriptors(), vectors, counts}},
      {CALL(preadv), {descriptors(), vector_of_three(), {0, 3}, offsets()}},
      {CALL(pwritev), {descriptors(), vector_of_three(), {0, 3}, offsets()}},
      {CALL(lseek), {descriptors(), offsets() + Values{4096, INT64_MIN}, each_number(-1, 5)}},
  };
  const Values flags = each_bit(10) + Values{kBadFlag, kHighHalf, RWF_APPEND | 0x20};
  for (const Row& row : {Row{CALL(preadv2), {}}, Row{CALL(pwritev2), {}}}) {
    table.push_back(
        {row.name, row.number, {descriptors(), vector_of_three(), {0, 3}, {1, -1, -2}, 0, flags}});
  }
  expect_like_tmpfs(table);
}

PRELOADED_TEST(LikeTmpfs, SizesAndSyncing) {
  const Values lengths{0, 3, -1, INT64_MAX};
  expect_like_tmpfs({
      {CALL(truncate), {paths(), {3, 8196, -1}}},
      {CALL(ftruncate), {descriptors(), {0, 3, 8196, 9000, -1}}},
      {CALL(fallocate), {descriptors(), each_bit(9) + each_bit(9, 1), 2, 9000}},
      {CALL(fallocate), {descriptors(), {0, 1, 3, kBadFlag}, {1, 9000, -1}, lengths}},
      {CALL(fadvise64), {descriptors(), {0, -1}, {0, -1}, each_number(-1, 6)}},
      {CALL(readahead), {descriptors(), {0, -1}, lengths}},
      {CALL(sync_file_range), {descriptors(), {0, 1, -1}, lengths, each_bit(4)}},
      {CALL(fsync), {descriptors()}},
      {CALL(fdatasync), {descriptors()}},
      {CALL(syncfs), {descriptors()}},
  });
}

Value position(off_t offset) { return object("at-" + Value::label_of(offset), offset); }

PRELOADED_TEST(LikeTmpfs, Transfers) {
  const Values positions{0, position(1), position(9000), position(-1), position(INT64_MAX)};
  const Values sizes{0, 4, 20000, -1};
  const Value filled = pipe_to_read("pipe", "piped");
  const Value roomy = pipe_to_write("pipe");
  const Values sources{filled, pipe_to_read("widowed-pipe", "", 0, true),
                       pipe_to_read("empty-pipe", "", O_NONBLOCK)};
  const Values sinks{roomy, pipe_to_write("full-pipe", true, O_NONBLOCK)};
  const Values host{host_file(), host_socket(), filled, roomy};
  const Values files = descriptors();
  expect_like_tmpfs({
      {CALL(sendfile), {host + Values{other_file()}, files, 0, {0, 4}}},
      {CALL(sendfile), {files, host + Values{other_file()}, {0, position(1)}, {0, 4}}},
      {CALL(sendfile), {sinks + Values{other_file(), closed()}, read_only(), positions, sizes}},
      {CALL(splice), {files, {0, position(1)}, host + Values{other_file()}, 0, {0, 4}, 0}},
      {CALL(splice), {host, 0, files, {0, position(1)}, {0, 4}, 0}},
      {CALL(splice), {read_only(), positions, sinks, {0, position(0)}, sizes, 0}},
      {CALL(splice), {sources, {0, position(0)}, read_write(), positions, sizes, 0}},
      {CALL(splice), {{read_only(), closed()}, 0, sinks, 0, 4, each_bit(6)}},
      {CALL(splice), {sources, 0, read_write(), 0, 4, each_bit(6)}},
      {CALL(splice), {read_only(), positions, pipe_to_write("full-pipe", true), 0, 4, 2}},
      {CALL(splice), {pipe_to_read("empty-pipe", ""), 0, read_write(), positions, 4, 2}},
      {CALL(tee), {files, roomy, {0, 4}, {0, kBadFlag}}},
      {CALL(tee), {filled, files, {0, 4}, {0, kBadFlag}}},
      {CALL(vmsplice), {files, vector_of_three(), {0, 3}, {0, kBadFlag}}},
      {CALL(copy_file_range), {files, 0, host + Values{other_file()}, 0, {0, 4}, {0, 1}}},
      {CALL(copy_file_range), {host + Values{other_file()}, 0, files, 0, {0, 4}, {0, 1}}},
      {CALL(copy_file_range),
       {read_only(), positions, {other_file(), read_write()}, positions, sizes, 0}},
  });
}

PRELOADED_TEST(LikeTmpfs, AtTheLimitOnFileSize) {
  constexpr rlim_t kLimit = 8200;
  const rlimit limit{kLimit, kLimit};
  static volatile sig_atomic_t signals = 0;
  signal(SIGXFSZ, [](int) { signals = signals + 1; });
  const auto counting = [](const Value& value) {
    return Value(value.label, [=](Scene& scene) {
      signals = 0;
      scene.report([] { return "(signals " + std::to_string(signals) + ")"; });
      return value.make(scene);
    });
  };
  Values files = descriptors();
  for (Value& file : files) file = counting(file);
  const Values near{kLimit - 4, kLimit, kLimit + 1, -1};
  const Values positions{position(kLimit - 4), position(kLimit)};
  // The limit would stop the test's own output, if that is a file.
  FILE* const relay = popen("cat", "w");
  ASSERT_NE(relay, nullptr);
  dup2(fileno(relay), STDOUT_FILENO);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
  expect_like_tmpfs({
      {CALL(write), {files, buffer(), {0, 4, 5}}},
      {CALL(pwrite64), {files, buffer(), {0, 4, 5}, near}},
      {CALL(writev), {files, vector_of_three(5), 3}},
      {CALL(pwritev), {files, vector_of_three(5), {0, 3}, near}},
      {CALL(pwritev2), {files, vector_of_three(5), 3, near, 0, {0, RWF_APPEND, kBadFlag}}},
      {CALL(ftruncate), {files, near}},
      {CALL(truncate), {{counting("f"), counting("d")}, near}},
      {CALL(fallocate), {files, {0, 1, 3, kBadFlag}, near, {0, 4}}},
      {CALL(copy_file_range), {other_file(), 0, files, positions, {0, 5}, 0}},
      {CALL(splice), {pipe_to_read("pipe", "piped"), 0, files, positions, 5, 0}},
  });
}

// ---- Names ----

std::string describe_entries(const void* start) {
  std::set<std::string> entries;
  for (const char* at = static_cast<const char*>(start);;) {
    const auto* entry = reinterpret_cast<const dirent64*>(at);
    if (entry->d_reclen == 0) return testing::PrintToString(entries);
    entries.insert(entry->d_name + (':' + std::to_string(entry->d_type)));
    at += entry->d_reclen;
  }
}

PRELOADED_TEST(LikeTmpfs, Names) {
  const Values within{"x", "new", ".", ""};
  const Values modes{0644,    S_IFREG | 07777, S_IFIFO, S_IFSOCK, S_IFCHR,         S_IFBLK,
                     S_IFDIR, S_IFLNK,         S_IFMT,  1 << 16,  kHighHalf | 0600};
  static const std::string longest(4095, 't');
  static const std::string too_long(4096, 't');
  expect_like_tmpfs({
      {CALL(mkdir), {paths(), 0177777}},
      {CALL(mkdirat), {descriptors(), within, 0755}},
      {CALL(mknod), {some_paths() + Values{"new/", "new/x"}, modes, {0, 0x103, kHighHalf | 0x103}}},
      {CALL(mknodat), {descriptors(), within, {S_IFIFO, S_IFMT}, 0}},
      {CALL(symlink), {{"f", "", longest.c_str(), too_long.c_str()}, paths()}},
      {CALL(symlinkat), {{"f", ""}, descriptors(), within}},
      {CALL(readlink), {paths(), buffer(), {0, 1, 16, -1}}},
      {CALL(readlinkat), {descriptors(), within, buffer(), {0, 16}}},
      {CALL(rmdir), {paths() + Values{"e/", "e/."}}},
      {CALL(unlinkat), {kHere, some_paths(), each_bit(33)}},
      {CALL(unlinkat), {descriptors(), within, {0, AT_REMOVEDIR, kBadFlag}}},
      {CALL(getdents64),
       {descriptors(), described("entries", describe_entries), {0, 8, 4096, kHighHalf}}},
      {CALL(chdir), {paths()}},
      {CALL(fchdir), {descriptors()}},
      {CALL(getcwd), {{scratch(), 0}, {0, 1, 4096}}, Returns::kByteCount},
      {CALL(unlink), {paths()}},
  });
}

// A path in a new directory of a third file system, which holds only `file`.
Value in_tmp(const std::string& name) {
  return {"tmp/" + name, [=](Scene& scene) {
            std::string top = "/tmp/arckfs-test-XXXXXX";
            require(mkdtemp(top.data()) != nullptr, "mkdtemp");
            close(create(top + "/file"));
            scene.report([=] { return std::to_string(std::filesystem::remove_all(top)); });
            return scene.memory(top + '/' + name);
          }};
}

PRELOADED_TEST(LikeTmpfs, LinksAndRenames) {
  const Values elsewhere{in_tmp("file"), in_tmp("new"), in_tmp("new/x")};
  Values movable = paths();
  std::erase_if(movable, [](const Value& path) { return path.label == "\"../theirs\""; });
  expect_like_tmpfs({
      {CALL(link), {paths(), {"new", "g", "new/", "shut/x", ""}}},
      {CALL(link), {{"f", "d"}, paths()}},
      {CALL(linkat), {kHere, some_paths(), kHere, "new", each_bit(33)}},
      {CALL(linkat), {descriptors(), {"", "x"}, kHere, "new", {0, AT_EMPTY_PATH, kBadFlag}}},
      {CALL(linkat), {kHere, {"f", "new"}, descriptors(), {"", "new"}, 0}},
      {CALL(linkat), {kHere, some_paths() + Values{"new/x"}, kHere, elsewhere, {0, kBadFlag}}},
      {CALL(linkat), {kHere, elsewhere, kHere, some_paths() + Values{"new/x"}, {0, kBadFlag}}},
      {CALL(rename), {movable, {"new", "g", "e", "d", "d/new", "new/", ""}}},
      {CALL(rename), {{"f", "d"}, movable}},
      {CALL(renameat2), {kHere, some_paths(), kHere, some_paths(), each_number(1, 8)}},
      {CALL(renameat2), {descriptors(), {"x", ""}, kHere, "new", {0, kBadFlag}}},
      {CALL(renameat), {kHere, {"f", "new"}, descriptors(), {"", "new"}}},
      {CALL(renameat2), {kHere, some_paths() + Values{"new/x"}, kHere, elsewhere, {0, kBadFlag}}},
      {CALL(renameat2), {kHere, elsewhere, kHere, some_paths() + Values{"new/x"}, {0, kBadFlag}}},
  });
}

// ---- Attributes ----

std::string describe_stat(const void* start) {
  const auto* status = static_cast<const struct stat*>(start);
  return testing::PrintToString(std::tuple(status->st_mode, status->st_nlink, status->st_uid,
                                           S_ISDIR(status->st_mode) ? 0 : status->st_size));
}

std::string describe_statx(const void* start) {
  const auto* status = static_cast<const struct statx*>(start);
  constexpr unsigned kAlways = STATX_BASIC_STATS & ~(STATX_MTIME | STATX_CTIME);
  return testing::PrintToString(std::tuple(status->stx_mask & kAlways, status->stx_mode,
                                           S_ISDIR(status->stx_mode) ? 0 : status->stx_size));
}

Value times(const char* label, long access_ns, long modification_ns) {
  return object(label, std::array<timespec, 2>{{{5, access_ns}, {6, modification_ns}}});
}

PRELOADED_TEST(LikeTmpfs, Attributes) {
  const Value status = described("stat", describe_stat);
  const Value extended = described("statx", describe_statx);
  const Values within{"x", "", 0};
  const Values path_flags{0, AT_EMPTY_PATH, kBadFlag};
  const Values nanoseconds{0,
                           times("times", 1, 2),
                           times("now", UTIME_NOW, UTIME_NOW),
                           times("omitted", UTIME_OMIT, UTIME_OMIT),
                           times("half", UTIME_OMIT, UTIME_NOW),
                           times("bad", -1, 1'000'000'000)};
  const Values microseconds{0, times("times", 1, 2), times("bad", 0, 1'000'000)};
  expect_like_tmpfs({
      {CALL(stat), {paths(), {status, 0}}},
      {CALL(lstat), {paths(), status}},
      {CALL(fstat), {descriptors(), {status, 0}}},
      {CALL(newfstatat), {kHere, some_paths(), status, each_bit(33) + Values{0x6000}}},
      {CALL(newfstatat), {descriptors(), within, status, path_flags}},
      {CALL(statx), {kHere, some_paths(), each_bit(33) + Values{0x6000}, 0x7ff, extended}},
      {CALL(statx), {kHere, {"f", "new"}, 0, each_bit(33), {extended, 0}}},
      {CALL(statx), {descriptors(), within, path_flags, 0x7ff, extended}},
      {CALL(statfs), {paths(), {scratch(), 0}}},
      {CALL(fstatfs), {descriptors(), {scratch(), 0}}},
      {CALL(access), {paths(), each_number(0, 8)}},
      {CALL(faccessat), {descriptors(), within, {R_OK, 8}, kBadFlag}},
      {CALL(faccessat2), {kHere, some_paths(), X_OK, each_bit(33)}},
      {CALL(faccessat2), {descriptors(), within, W_OK, path_flags}},
      {CALL(chmod), {paths(), 0177777}},
      {CALL(fchmod), {descriptors(), 0600}},
      {CALL(fchmodat), {descriptors(), within, 0600, kBadFlag}},
      {"fchmodat2", numbers::kSysFchmodat2, {kHere, some_paths(), 0700, each_bit(33)}},
      {"fchmodat2", numbers::kSysFchmodat2, {descriptors(), within, 0700, path_flags}},
      {CALL(chown), {paths(), {-1, 7}, {-1, 8}}},
      {CALL(lchown), {paths(), 7, -1}},
      {CALL(fchown), {descriptors(), {-1, 7}, -1}},
      {CALL(fchownat), {kHere, some_paths(), 7, 8, each_bit(33)}},
      {CALL(fchownat), {descriptors(), within, 7, 8, path_flags}},
      {CALL(utimensat), {kHere, paths(), nanoseconds, 0}},
      {CALL(utimensat), {kHere, some_paths() + Values{0}, times("times", 1, 2), each_bit(33)}},
      {CALL(utimensat), {descriptors(), within, nanoseconds, path_flags}},
      {CALL(futimesat), {descriptors(), within, microseconds}},
      {CALL(utimes), {some_paths(), microseconds}},
      {CALL(utime), {some_paths(), {0, object("times", utimbuf{5, 6})}}},
  });
}

// The kernel's struct xattr_args, and then `extra`.
Value packed(uint32_t size, uint32_t flags, uint64_t extra = 0) {
  const std::string label = testing::PrintToString(std::tuple(size, flags, extra));
  return {"packed" + label, [=](Scene& scene) {
            const std::array<uint64_t, 3> words{static_cast<uint64_t>(buffer().make(scene)),
                                                size | uint64_t{flags} << 32, extra};
            return scene.memory({reinterpret_cast<const char*>(&words), sizeof words});
          }};
}

PRELOADED_TEST(LikeTmpfs, ExtendedAttributes) {
  if (!tmpfs_has_attributes()) {
    GTEST_SKIP() << "tmpfs has user attributes only from Linux 6.6";
  }
  static const std::string too_long = "user." + std::string(251, 'n');
  const Values names{"user.a", "user.b", "user.", "", "odd.a", too_long.c_str()};
  const Values some_names{"user.a", ""};
  const Values within{"x", "", 0};
  const Values path_flags{0, AT_EMPTY_PATH, kBadFlag};
  const Values packs{packed(5, 0), packed(5, 1), packed(5, 4), packed(5, 0, 1)};
  const Values pack_sizes{0, 8, 16, 24, 5000};
  using namespace numbers;  // NOLINT(google-build-using-namespace)
  expect_like_tmpfs({
      // While ../theirs has no attributes: the order of several is not defined.
      {CALL(listxattr), {paths(), buffer(), 16}},
      {CALL(getxattr), {paths(), names, buffer(), 16}},
      {CALL(lgetxattr), {some_paths(), names, buffer(), {0, 1, 16, -1}}},
      {CALL(fgetxattr), {descriptors(), some_names, buffer(), 16}},
      {CALL(setxattr), {paths(), names, buffer(), 3, 0}},
      {CALL(lsetxattr), {some_paths(), names, buffer(), {0, 3, 65537}, each_number(0, 4)}},
      {CALL(fsetxattr), {descriptors(), some_names, buffer(), 3, {0, 4}}},
      {CALL(llistxattr), {some_paths(), buffer(), {0, 1, 16, -1}}},
      {CALL(flistxattr), {descriptors(), buffer(), 16}},
      {CALL(removexattr), {paths(), names}},
      {CALL(lremovexattr), {some_paths(), names}},
      {CALL(fremovexattr), {descriptors(), some_names}},
      {"getxattrat", kSysGetxattrat, {kHere, some_paths(), each_bit(16), "user.a", packs[0], 16}},
      {"getxattrat", kSysGetxattrat, {kHere, {"f", "new"}, 0, "user.a", packs, pack_sizes}},
      {"getxattrat", kSysGetxattrat, {descriptors(), within, path_flags, "user.a", packs[0], 16}},
      {"setxattrat", kSysSetxattrat, {kHere, {"f", "new"}, 0, "user.a", packs, pack_sizes}},
      {"setxattrat", kSysSetxattrat, {descriptors(), within, path_flags, "user.b", packs[0], 16}},
      {"listxattrat", kSysListxattrat, {descriptors(), within, path_flags, buffer(), 16}},
      {"removexattrat", kSysRemovexattrat, {descriptors(), within, path_flags, "user.a"}},
  });
}

// ---- Descriptors ----

Value range(short type, short whence = SEEK_SET, off_t start = 0, off_t length = 0, pid_t pid = 0) {
  struct flock lock;
  std::memset(&lock, 0, sizeof lock);
  std::tie(lock.l_type, lock.l_whence, lock.l_start, lock.l_len, lock.l_pid) =
      std::tie(type, whence, start, length, pid);
  return object("range" + testing::PrintToString(std::tuple(type, whence, start, length, pid)),
                lock);
}

// Its first ten bytes have an open-file lock, and all of it has a flock.
Value locked_file() {
  return {"locked", [](Scene& scene) {
            const long file = read_write().make(scene);
            struct flock lock {
              F_RDLCK, SEEK_SET, 0, 10, 0
            };
            require(fcntl(file, F_OFD_SETLK, &lock) == 0 && flock(file, LOCK_SH) == 0, "lock");
            return file;
          }};
}

// The descriptor's file is also open as locked_file().
Value contested() {
  return {"contested", [](Scene& scene) {
            locked_file().make(scene);
            return read_write().make(scene);
          }};
}

PRELOADED_TEST(LikeTmpfs, Locks) {
  const Values commands{F_GETLK, F_SETLK, F_OFD_GETLK, F_OFD_SETLK};
  const Values types{range(F_RDLCK), range(F_WRLCK), range(F_UNLCK), range(7), 0};
  Values ranges{range(F_WRLCK, 3), range(F_WRLCK, SEEK_SET, 0, 0, 1),
                range(7, SEEK_SET, INT64_MAX, 2)};
  for (const short whence : {SEEK_SET, SEEK_CUR, SEEK_END}) {
    for (const off_t start : {-3L, 0L, 10L, INT64_MAX}) {
      for (const off_t length : {-1L, 0L, 2L, INT64_MAX, INT64_MIN}) {
        ranges.push_back(range(F_WRLCK, whence, start, length));
      }
    }
  }
  expect_like_tmpfs({
      {CALL(fcntl), {descriptors(), commands + Values{F_SETLKW, F_OFD_SETLKW}, types}},
      {CALL(fcntl), {{contested(), locked_file()}, commands, types + ranges}},
      {CALL(flock), {descriptors(), each_number(0, 15) + each_bit(9, LOCK_SH)}},
      {CALL(flock), {contested(), {LOCK_SH, LOCK_EX | LOCK_NB, LOCK_UN}}},
  });
}

PRELOADED_TEST(LikeTmpfs, Descriptors) {
  constexpr int kFree = 200;
  constexpr Returns kOpens = Returns::kDescriptor;
  const Values commands = Values{F_GETFD, F_GETFL, F_GETSIG, F_GETOWN, F_GETLEASE} +
                          each_number(12, 14) + each_number(18, 35) + each_number(1026, 1029) +
                          each_number(1031, 1034) + each_number(1041, 1045);
  const Values words{object("zero", 0L), object("one", 1L), object("nine", 9L), 0};
  const Values requests{FIOCLEX,    FIONCLEX,      FIONBIO, FIOASYNC,
                        FIONREAD,   FIGETBSZ,      TCGETS,  FIBMAP,
                        TIOCGWINSZ, FS_IOC_FIEMAP, 0x12345, kHighHalf | FIOCLEX};
  const Value same{"same", [](Scene& scene) {
                     const int file = open("f", O_RDONLY);
                     const long copy = scene.watch(dup2(file, kFree));
                     close(file);
                     return copy;
                   }};
  const Values any = descriptors() + Values{host_file(), -1};
  expect_like_tmpfs({
      {CALL(close), {any}},
      {CALL(dup), {any}, kOpens},
      {CALL(dup2), {any, {other_file(), host_file(), closed(), kFree, -1, INT_MAX}}, kOpens},
      {CALL(dup2), {same, kFree}},
      {CALL(dup3), {same, kFree, {0, O_CLOEXEC}}},
      {CALL(dup3), {any, {other_file(), kFree, -1}, {0, O_CLOEXEC, O_APPEND}}, kOpens},
      {CALL(close_range), {same, {kFree, kFree - 1, -1}, each_bit(4) + Values{6}}},
      {CALL(fcntl), {any, {F_DUPFD, F_DUPFD_CLOEXEC}, {0, kFree, -1, INT_MAX}}, kOpens},
      {CALL(fcntl), {descriptors(), commands, 0}},
      {CALL(fcntl), {descriptors(), F_SETFD, {1, 2, -1}}},
      {CALL(fcntl), {descriptors(), F_SETFL, each_bit(24)}},
      {CALL(fcntl), {opened("theirs", "../theirs", O_RDONLY), F_SETFL, O_NOATIME | O_NONBLOCK}},
      {CALL(fcntl), {descriptors(), F_SETOWN, {0, getpid(), INT_MAX}}},
      {CALL(fcntl), {descriptors(), F_SETSIG, {SIGUSR1, 99}}},
      {CALL(fcntl), {descriptors(), F_SETLEASE, {F_RDLCK, F_UNLCK, 9}}},
      {CALL(fcntl), {descriptors(), {F_GET_RW_HINT, F_SET_RW_HINT, F_GETOWN_EX}, words}},
      {CALL(fcntl), {same, 1027, {kFree, read_only(), host_file(), closed()}}},  // F_DUPFD_QUERY
      {CALL(ioctl), {descriptors(), requests, words}},
      {CALL(ioctl), {descriptors(), FIOQSIZE, {scratch(), 0}}},
      {CALL(ioctl), {any, FICLONE, {other_file(), host_file(), closed()}}},
      {CALL(ioctl), {other_file(), FICLONE, any}},
  });
}

// ---- Waiting ----

// The entries of poll(): the descriptor, and then a pipe that has nothing to read.
Value polled(const Value& descriptor, short events) {
  return {"polled-" + descriptor.label + '-' + Value::label_of(events), [=](Scene& scene) {
            const std::array<pollfd, 2> given{
                {{static_cast<int>(descriptor.make(scene)), events, -1},
                 {static_cast<int>(pipe_to_read("", "").make(scene)), POLLIN, -1}}};
            const long start = scene.memory({reinterpret_cast<const char*>(&given), sizeof given});
            scene.report([given, now = reinterpret_cast<pollfd*>(start)] {
              return testing::PrintToString(
                  std::tuple(now[0].fd == given[0].fd, now[0].revents, now[1].revents));
            });
            return start;
          }};
}

Value selected(const Value& descriptor) {
  return {"set-" + descriptor.label, [=](Scene& scene) {
            auto* const set = reinterpret_cast<fd_set*>(scene.memory(""));
            const long number = descriptor.make(scene);
            FD_SET(number, set);
            scene.report([=] { return FD_ISSET(number, set) ? "(ready)" : "(not ready)"; });
            return reinterpret_cast<long>(set);
          }};
}

PRELOADED_TEST(LikeTmpfs, Waiting) {
  Values entries{0};
  Values sets{0};
  for (const Value& descriptor : descriptors()) {
    for (const short events : {0, POLLIN, POLLOUT, POLLPRI, POLLRDHUP, -1}) {
      entries.push_back(polled(descriptor, events));
    }
    sets.push_back(selected(descriptor));
  }
  const Value moment{"moment", [](Scene& scene) {
                       auto* const time = reinterpret_cast<timespec*>(scene.memory(""));
                       *time = {0, 1000};
                       return reinterpret_cast<long>(time);
                     }};
  const Values limits{moment, object("bad", timespec{0, -1})};
  const Value epoll{"epoll", [](Scene& scene) { return scene.watch(epoll_create1(0)); }};
  const Values events{object("event", epoll_event{EPOLLIN, {}}), 0};
  expect_like_tmpfs({
      {CALL(poll), {entries, {0, 2, -1}, 0}},
      {CALL(ppoll), {entries, 2, limits, 0, 8}},
      {CALL(select), {{64, -1}, sets, 0, 0, limits}},
      {CALL(select), {64, 0, sets, 0, moment}},
      {CALL(select), {64, 0, 0, sets, moment}},
      {CALL(pselect6), {64, sets, 0, 0, limits, 0}},
      {CALL(pselect6), {64, 0, 0, sets, moment, 0}},
      {CALL(epoll_ctl), {{epoll, closed(), host_file()}, each_number(0, 3), descriptors(), events}},
      {CALL(epoll_ctl), {descriptors(), EPOLL_CTL_ADD, {pipe_to_write("pipe"), closed()}, events}},
      {CALL(epoll_wait), {descriptors(), scratch(), 1, 0}},
  });
}

// ---- Sockets ----

Value address(const char* path) {
  sockaddr_un name{AF_UNIX, {}};
  std::strcpy(name.sun_path, path);
  return object(std::string("address-") + path, name);
}

PRELOADED_TEST(LikeTmpfs, Sockets) {
  const Value unbound{"unbound",
                      [](Scene& scene) { return scene.watch(socket(AF_UNIX, SOCK_DGRAM, 0)); }};
  Values addresses{address("f")};
  for (const char* path : {"d", "lost", "loop", "new/", "new/x", "f/x", "shut/x", "socket"}) {
    addresses.push_back(address(path));
  }
  const Value length = object("length", socklen_t{16});
  constexpr size_t kBytes = sizeof(sockaddr_un);
  expect_like_tmpfs({
      {CALL(bind), {unbound, addresses, {kBytes, kBytes + 1}}},
      {CALL(connect), {unbound, addresses, {kBytes, kBytes + 1}}},
      {CALL(sendto), {unbound, buffer(), 1, 0, addresses, kBytes}},
      {CALL(bind), {descriptors(), address("new"), kBytes}},
      {CALL(connect), {descriptors(), address("socket"), kBytes}},
      {CALL(listen), {descriptors(), 1}},
      {CALL(accept), {descriptors(), 0, 0}},
      {CALL(accept4), {descriptors(), 0, 0, 0}},
      {CALL(shutdown), {descriptors(), SHUT_RDWR}},
      {CALL(getsockname), {descriptors(), buffer(), length}},
      {CALL(getpeername), {descriptors(), buffer(), length}},
      {CALL(getsockopt), {descriptors(), SOL_SOCKET, SO_TYPE, buffer(), length}},
      {CALL(setsockopt), {descriptors(), SOL_SOCKET, SO_RCVBUF, buffer(), 4}},
      {CALL(sendto), {descriptors(), buffer(), 1, 0, 0, 0}},
      {CALL(recvfrom), {descriptors(), buffer(), 1, 0, 0, 0}},
      {CALL(sendmsg), {descriptors(), scratch(), 0}},
      {CALL(recvmsg), {descriptors(), scratch(), 0}},
      {CALL(sendmmsg), {descriptors(), scratch(), 1, 0}},
      {CALL(recvmmsg), {descriptors(), scratch(), 1, 0, 0}},
  });
}

// ---- Mappings ----

// The first of two pages of f, with nothing mapped after them. A writable one has been stored to.
Value mapped(const char* label, int access, int protection, int flags) {
  return {label, [=](Scene& scene) {
            const int file = open("f", access);
            void* const room = mmap(nullptr, 4 * 4096, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
            void* const start = mmap(room, 2 * 4096, protection, flags | MAP_FIXED, file, 0);
            close(file);
            scene.watch_mapping(start, 4 * 4096);
            if ((protection & PROT_WRITE) != 0) *static_cast<char*>(start) = '!';
            return reinterpret_cast<long>(start);
          }};
}

PRELOADED_TEST(LikeTmpfs, Mappings) {
  constexpr int kBoth = PROT_READ | PROT_WRITE;
  constexpr Returns kMaps = Returns::kAddress;
  const Values types{MAP_SHARED, MAP_PRIVATE, MAP_SHARED_VALIDATE};
  const Values mappings{mapped("shared", O_RDWR, kBoth, MAP_SHARED),
                        mapped("private", O_RDONLY, kBoth, MAP_PRIVATE),
                        mapped("read-only", O_RDONLY, PROT_READ, MAP_SHARED)};
  const Value taken{"taken", [](Scene& scene) {
                      return scene.watch_mapping(
                          mmap(nullptr, 2 * 4096, PROT_READ, MAP_PRIVATE | MAP_ANON, -1, 0), 8192);
                    }};
  const Values flags =
      each_bit(32, MAP_SHARED) + each_bit(32, MAP_PRIVATE) + each_bit(32, MAP_SHARED_VALIDATE);
  // Advice 100 and 101 would take the machine's memory out of service.
  const Values advice = each_number(-1, 26) + Values{102, 103};
  expect_like_tmpfs({
      {CALL(mmap), {0, 4096, {PROT_READ, kBoth}, types + Values{0}, descriptors(), {0, 1}}, kMaps},
      {CALL(mmap), {0, {0, 4096, -1}, PROT_READ, types, read_only(), {8192, -4096}}, kMaps},
      {CALL(mmap), {taken, 4096, PROT_READ, flags, read_write(), 0}, kMaps},
      {CALL(mmap), {0, 4096, each_bit(32, PROT_READ), types, read_write(), 0}, kMaps},
      {CALL(msync), {mappings, {0, 4096, -1}, each_number(0, 8)}},
      {CALL(mprotect), {mappings, {0, 4096, -1}, each_bit(32, PROT_READ) + Values{kBoth | 0x40}}},
      {CALL(madvise), {mappings, {0, 4096}, advice}},
      {CALL(munmap), {mappings, {0, 1, -1}}},
      {CALL(mremap), {mappings, {0, 4096}, {0, 4096, 8192}, each_number(0, 8), taken}, kMaps},
  });
}

}  // namespace
}  // namespace arckfs_test
