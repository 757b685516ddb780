// The ways in which the pool may differ from tmpfs. In none does a call succeed at something else.
#include <fnmatch.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cstdio>

#include "tests/preload/like_tmpfs/comparison.h"

namespace arckfs_test {
namespace {

using Version = std::pair<int, int>;

// The three patterns are the shell's, with its extensions. Two are for the outcomes' first words.
struct Excuse {
  const char* call;
  const char* on_tmpfs;
  const char* in_pool;
  Version before{1000, 0};  // It holds only for older kernels than this.
};

// clang-format off
constexpr Excuse kExcuses[] = {
    // ---- What a pool refuses, as other file systems or older kernels do ----
    {"renameat2(*, [45])", "*", "EINVAL"},                                  // RENAME_WHITEOUT
    {"mknod(*, 0x2000, 0)", "0", "EPERM"},                                  // a user's whiteout
    {"openat2(*, how-0x100000000-0, *)", "*", "EINVAL"},                    // OPENAT2_REGULAR
    {"fcntl(*, 0x400, *)", "*", "EINVAL"},                                  // leases
    {"fcntl(*, 0x402, *)", "*", "EINVAL"},                                  // F_NOTIFY
    {"fcntl(*, 0x40[9a], *)", "*", "EINVAL"},                               // seals
    {"fcntl(*, 36, range(2, *)", "0", "EINVAL"},                            // F_OFD_GETLK of F_UNLCK
    {"ioctl(*, 1, *)", "E*", "ENOTTY"},                                     // FIBMAP
    {"mmap(*, 131, *)", "works", "EOPNOTSUPP"},                             // MAP_ABOVE4G
    {"madvise(shared, *, 9)", "0", "EOPNOTSUPP"},                           // MADV_REMOVE
    {"madvise(@(shared|read-only), *, 10[23])", "0", "EINVAL"},             // guard regions

    // ---- What Linux does not promise ----
    {"getdents64(removed-directory, *)", "ENOENT", "ENOENT"},  // what a failure leaves in the buffer
    {"@(read|write|pread64|pwrite64)(*, buffer, -1*)", "EFAULT", "EINVAL"},  // a size over SSIZE_MAX
    {"write(*, 0, 4)", "EFAULT", "EFAULT"},  // whether a failure moves the times
    // A writable shared mapping moves the times as it is made, and not at its first store.
    {"mmap(0, 0x1000, 3, [13], @(read-write|appending), 0)", "works", "works"},
    // The link in /proc itself, whose mode is the stand-in's.
    {"open(magic-link, 0x220000, *)", "works", "works"},

    // ---- What the running kernel lacks ----
    {"*", "ENOSYS", "*", {6, 13}},  // fchmodat2() and the *xattrat() calls
    {"open*(*@(0x4000|0x4041|0x414001)[,-]*)", "EINVAL", "works", {6, 6}},  // O_DIRECT
    {"fcntl(*, 4, 0x4000)", "EINVAL", "0", {6, 6}},
    {"p@(read|write)v2(*, @(32|48))", "EOPNOTSUPP", "*", {6, 9}},           // RWF_NOAPPEND
    {"p@(read|write)v2(*, 0x100)", "EOPNOTSUPP", "[0-9]", {7, 0}},              // RWF_NOSIGNAL
    {"fallocate(*, 128, *)", "EOPNOTSUPP", "EBADF", {7, 0}},                // FALLOC_FL_WRITE_ZEROES
    {"linkat(*, 0x1000)", "ENOENT", "*", {6, 10}},                          // a user's AT_EMPTY_PATH
    {"fcntl(*, 0x403, *)", "E@(INVAL|BADF)", "*", {6, 10}},                 // F_DUPFD_QUERY
    {"fcntl(*, 0x404, *)", "E@(INVAL|BADF)", "[01]", {6, 12}},              // F_CREATED_QUERY
    {"@(newfstatat|statx)(*, 0, *0x1000*)", "EFAULT", "0", {6, 11}},        // a null path

    // ---- Checks that later kernels make, or make in another order ----
    {"@(read|write)v(@(write-only|read-only|no-access|*directory), *)", "E@(INVAL|FAULT)", "EBADF", {7, 0}},
    {"@(read|write)v(*, 0x100000003)", "EINVAL", "*", {7, 0}},
    {"fallocate(*, @(9|33), *)", "EINVAL", "EOPNOTSUPP", {7, 0}},
    {"@(fadvise64|readahead)(+([a-z-]), -1, *)", "0", "EINVAL", {7, 3}},    // a negative offset
    {"fcntl(*, 36, range(7, *)", "EINVAL", "EOVERFLOW", {6, 6}},
    {"mremap(private, 0, *, 3, taken)", "EINVAL", "EINVAL", {7, 0}},        // after unmapping the target
    {"?(l)getxattr(*, \"?(user.n{251})\", *)", "E*", "ERANGE", {6, 13}},    // a bad name and path
    {"sendfile(pipe, *directory, 0, 0)", "EINVAL", "0", {7, 0}},
    {"splice(read-only, *, *pipe, *)", "!(EINVAL)", "EINVAL", {6, 5}},      // a range past INT64_MAX
};
// clang-format on

Version running_kernel() {
  utsname system{};
  uname(&system);
  Version version;
  std::sscanf(system.release, "%d.%d", &version.first, &version.second);
  return version;
}

bool matches(const char* pattern, const std::string& text) {
  return fnmatch(pattern, text.c_str(), FNM_EXTMATCH) == 0;
}

}  // namespace

bool is_excused(const std::string& call, const std::string& on_tmpfs, const std::string& in_pool) {
  const auto result = [](const std::string& outcome) {
    return outcome.substr(0, outcome.find(' '));
  };
  return std::ranges::any_of(kExcuses, [&](const Excuse& excuse) {
    return running_kernel() < excuse.before && matches(excuse.call, call) &&
           matches(excuse.on_tmpfs, result(on_tmpfs)) && matches(excuse.in_pool, result(in_pool));
  });
}

}  // namespace arckfs_test
