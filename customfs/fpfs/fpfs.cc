// FPFS: a LibFS for deep trees, after the one in Trio (SOSP 2023).
//
// The library remembers where each thread's last 16 or so paths led. FPFS remembers thousands, so
// that finding a file takes one lookup here and one in its directory, however deep that is.
//
// It never has to work out what a rename, a removal or a chmod has spoiled. An entry is the
// library's own answer, and is believed only in the epoch in which it was given.
//
//   arckfs run --libfs fpfs -- COMMAND
#include <arckfs/libfs.h>

#include <algorithm>
#include <cerrno>
#include <string_view>

#include "../cache.h"

namespace arckfs_customfs {
namespace {

struct Answer {
  uint64_t epoch;
  arckfs_waypoint stop;
};

// The scope is the stop that a path starts from. That includes its count of symbolic links, so an
// answer is never given to a path that has fewer left.
using Paths = Cache<3, Answer, 16384>;

int attach(void** state) {
  *state = Paths::map();
  return *state != nullptr ? 0 : -ENOMEM;
}

void detach(void* state) { static_cast<Paths*>(state)->unmap(); }

int cross(Paths& paths, arckfs_walk& walk, arckfs_waypoint& at, std::string_view path) {
  const arckfs_node start = path.starts_with('/') ? arckfs_node{} : at.dir;
  const Paths::Key key({start.inode, start.generation, at.links}, path);
  if (Answer known; paths.find(key, known) && known.epoch == walk.epoch) {
    at = known.stop;
    return 0;
  }
  const int error = walk.follow(&walk, &at, path.data(), path.size());
  if (error == 0) paths.offer(key, {walk.epoch, at});
  return error;
}

// A path too long for one entry goes in pieces, each of which ends with a slash.
int resolve(void* state, arckfs_walk* walk, arckfs_waypoint* at, const char* text, size_t bytes) {
  for (std::string_view path(text, bytes); !path.empty();) {
    const size_t slash = path.rfind('/', Paths::kLongestName - 1);
    const size_t piece = slash != path.npos ? slash + 1 : path.size();
    if (const int error = cross(*static_cast<Paths*>(state), *walk, *at, {path.data(), piece})) {
      return error;
    }
    // Not at a spare slash, which would make the rest absolute.
    path.remove_prefix(std::min(path.find_first_not_of('/', piece), path.size()));
  }
  return 0;
}

}  // namespace
}  // namespace arckfs_customfs

const arckfs_libfs arckfs_plugin = {sizeof(arckfs_libfs), arckfs_customfs::attach,
                                    arckfs_customfs::detach, arckfs_customfs::resolve};
