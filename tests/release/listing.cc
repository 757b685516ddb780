#include "tests/release/listing.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_format.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "corestate/format/format.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace arckfs_test {
namespace {

constexpr time_t kYear2020 = 1'577'836'800;
constexpr off_t kPageSize = ARCKFS_PAGE_BYTES;

// A page of zeros counts as a hole does.
std::string describe_data(const arck::File& file) {
  std::string lost;
  uint64_t hash = 0;
  for (off_t at = 0;; at += kPageSize) {
    const auto next = file.lseek(at, SEEK_DATA);
    if (next.error() == ENXIO) return absl::StrFormat(" data=%016x%s", hash, lost);
    at = next.value() / kPageSize * kPageSize;
    std::string page(kPageSize, '\0');
    const auto read = file.pread(page.data(), page.size(), at);
    if (read.error() == EIO) {
      absl::StrAppendFormat(&lost, " lost=%d", at);
    } else if (page.find_first_not_of('\0') < read.value()) {
      hash = XXH64(page.data(), page.size(), hash + at);
    }
  }
}

std::string describe(const Client& client, const std::string& path) {
  const arck::File& root = client.root();
  const struct stat info = root.stat(path, AT_SYMLINK_NOFOLLOW).value();
  std::string line =
      absl::StrFormat("%s inode=%d mode=%o owner=%d:%d links=%d", absl::CEscape(path), info.st_ino,
                      info.st_mode, info.st_uid, info.st_gid, info.st_nlink);
  if (info.st_mtime < kYear2020) {
    absl::StrAppendFormat(&line, " times=%d.%09d,%d.%09d", info.st_atime, info.st_atim.tv_nsec,
                          info.st_mtime, info.st_mtim.tv_nsec);
  }
  if (S_ISREG(info.st_mode)) {
    absl::StrAppendFormat(&line, " size=%d%s", info.st_size,
                          describe_data(client.open(path, O_RDONLY)));
  } else if (S_ISLNK(info.st_mode)) {
    const std::string target = root.readlink(path).value();
    absl::StrAppendFormat(&line, " target=%016x", XXH64(target.data(), target.size(), 0));
  } else if (info.st_rdev != 0) {
    absl::StrAppendFormat(&line, " device=%d,%d", major(info.st_rdev), minor(info.st_rdev));
  }
  Names attributes = root.listxattr(path, AT_SYMLINK_NOFOLLOW).value();
  std::ranges::sort(attributes);
  for (const std::string& name : attributes) {
    absl::StrAppendFormat(&line, " %s=%s", name, absl::CEscape(root.getxattr(path, name).value()));
  }
  line += '\n';
  if (!S_ISDIR(info.st_mode)) return line;
  for (const std::string& name : client.list(path)) {
    line += describe(client, (path == "/" ? path : path + '/') + name);
  }
  return line;
}

}  // namespace

std::string listing_of(const Client& client) { return describe(client, "/"); }

}  // namespace arckfs_test
