// Lets a plug-in find the directory in which a path ends.
#include "libfs/dir/walk.h"

namespace arckfs_internal {
namespace {

struct LentWalk : arckfs_walk {
  Call& call;
  bool grafted;
};

}  // namespace

Status Resolver::start(const arckfs_libfs* plugin) {
  if (plugin == nullptr) return kOk;
  if (plugin->size < sizeof *plugin || plugin->resolve == nullptr) {
    return Failure{EINVAL, "the LibFS has no resolver, or is of an unknown version"};
  }
  if (const int error = plugin->attach != nullptr ? plugin->attach(&state_) : 0) {
    errno = std::abs(error);
    return system_failure("the LibFS did not start");
  }
  plugin_ = plugin;
  return kOk;
}

Resolver::~Resolver() {
  if (plugin_ != nullptr && plugin_->detach != nullptr) plugin_->detach(state_);
}

int Walk::follow(arckfs_walk* lent, arckfs_stop* at, const char* path, size_t bytes) {
  Walk walk(static_cast<LentWalk*>(lent)->call, static_cast<LentWalk*>(lent)->grafted);
  Node* node = node_for(walk.call_.client, at->dir);
  if (node == nullptr) return -ESTALE;
  if (at->links > kMostLinks) return -ELOOP;
  if (bytes != 0 && std::memchr(path, '\0', bytes) != nullptr) return -EINVAL;
  walk.links_ = static_cast<int>(at->links);
  if (const int error = bytes != 0 ? walk.to_file(*node, {path, bytes}, true, node) : 0)
    return error;
  if (!node->is_directory()) return -ENOTDIR;
  *at = {value_of(*node), static_cast<uint64_t>(walk.links_)};
  return 0;
}

int Walk::consult(const Resolver& resolver, Node*& start, std::string_view& path) {
  const size_t slash = path.rfind('/', path.find_last_not_of('/'));
  if (slash == path.npos || path.find_first_not_of('/') > slash) return 0;
  LentWalk lent{{call_.client.path_epoch(), follow}, call_, grafted_};
  arckfs_stop at{value_of(*start), 0};
  const int error = resolver.plugin_->resolve(resolver.state_, &lent, &at, path.data(), slash + 1);
  Node* const directory = error == 0 ? node_for(call_.client, at.dir) : nullptr;
  // Only a walk of the whole path can say what is left of it, or find a forgotten directory again.
  if (directory == nullptr)
    return error == -EREMOTE || error == -ESTALE ? 0 : error > 0 ? -EIO : error;
  if (at.links > kMostLinks) return -ELOOP;
  start = directory;
  links_ = static_cast<int>(at.links);
  path.remove_prefix(slash + 1);
  return 0;
}

}  // namespace arckfs_internal
