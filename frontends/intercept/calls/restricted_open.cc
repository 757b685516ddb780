// Walks a path one name at a time. libarckfs is never allowed to follow a link, and ".." returns to
// the directory that the walk came from, so a concurrent rename cannot lead it astray.
#include "frontends/intercept/calls/restricted_open.h"

#include <linux/limits.h>

#include <cerrno>
#include <string>
#include <vector>

#include "frontends/intercept/process/open_file.h"
#include "libfs/api/open.h"

namespace arckfs_internal::preload {
namespace {

constexpr int kMostLinks = 40;

class Walk {
 public:
  Walk(arckfs_file* start, const char* path, const open_how& how)
      : start_(start), rest_(path), how_(how) {}

  int open(arckfs_file** out) {
    if (rest_.empty()) return -ENOENT;
    if (rest_.size() >= PATH_MAX) return -ENAMETOOLONG;
    const int flags = static_cast<int>(how_.flags);
    for (;;) {
      if (const int error = restart_if_absolute(); error < 0) return error;
      const std::string name = rest_.empty() ? "." : rest_.substr(0, rest_.find('/'));
      rest_.erase(0, name.size());
      const bool last = rest_.empty();
      if ((flags & O_CREAT) != 0 && !last && rest_.find_first_not_of('/') == rest_.npos &&
          name != "." && name != "..") {
        const int error = check_search();
        return error < 0 ? error : -EISDIR;
      }
      int result = last && !follows_last_link(flags) ? 0 : expand_link(name);
      if (result > 0) continue;
      if (result == 0 && last && name != "..") {
        result = arckfs_open(here(), name.c_str(), flags | O_NOFOLLOW, how_.mode, out);
        if (result == 0 && (flags & O_NOFOLLOW) == 0) forget_no_follow(*out);
        return result;
      }
      if (result == 0) result = enter(name);
      if (result < 0) return result;
      rest_.erase(0, rest_.find_first_not_of('/'));
    }
  }

 private:
  [[nodiscard]] bool asked(uint64_t rule) const { return (how_.resolve & rule) != 0; }
  arckfs_file* here() { return entered_.empty() ? start_ : entered_.back().get(); }

  int check_search() { return arckfs_access(here(), ".", F_OK, AT_EACCESS); }

  int restart_if_absolute() {
    if (!rest_.starts_with('/')) return 0;
    if (!asked(RESOLVE_IN_ROOT)) return -EXDEV;
    entered_.clear();
    rest_.erase(0, rest_.find_first_not_of('/'));
    return 0;
  }

  // Returns 1 if `name` is a link, whose target now heads the rest of the path.
  int expand_link(const std::string& name) {
    std::string target(PATH_MAX, '\0');
    const ssize_t length = arckfs_readlink(here(), name.c_str(), target.data(), target.size());
    if (length < 0) return 0;
    if (asked(RESOLVE_NO_SYMLINKS) || ++links_ > kMostLinks) return -ELOOP;
    rest_.insert(0, target, 0, length);
    return 1;
  }

  int enter(const std::string& name) {
    if (name == ".") return 0;
    if (name == ".." && asked(RESOLVE_BENEATH | RESOLVE_IN_ROOT)) {
      if (const int error = check_search(); error < 0) return error;
      if (entered_.empty()) return asked(RESOLVE_BENEATH) ? -EXDEV : 0;
      entered_.pop_back();
      return 0;
    }
    arckfs_file* directory = nullptr;
    const int result =
        arckfs_open(here(), name.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW, 0, &directory);
    if (result < 0) return result == -EREMOTE ? -EXDEV : result;
    entered_.push_back(FileRef::wrap(directory));
    return 0;
  }

  arckfs_file* start_;
  std::string rest_;
  const open_how& how_;
  std::vector<FileRef> entered_;
  int links_ = 0;
};

}  // namespace

int open_restricted(arckfs_file* start, const char* path, const open_how& how, arckfs_file** out) {
  return Walk(start, path, how).open(out);
}

}  // namespace arckfs_internal::preload
