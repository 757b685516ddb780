// Finds the directory in which a path ends without walking to it: by a plug-in, or by the path
// cache.
#include "libfs/base/sized.h"
#include "libfs/dir/walk.h"

namespace arckfs_internal::libfs {
namespace {

struct LentWalk : arckfs_walk {
  Call& call;
  bool grafted;
};

}  // namespace

Status Resolver::start(const arckfs_libfs* plugin) {
  if (plugin == nullptr) return kOk;
  if (!is_known(*plugin) || plugin->resolve == nullptr) {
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

int Walk::follow(arckfs_walk* lent, arckfs_waypoint* at, const char* path, size_t bytes) {
  Walk walk(static_cast<LentWalk*>(lent)->call, static_cast<LentWalk*>(lent)->grafted);
  Node* node = node_for(walk.call_.client, at->dir);
  if (node == nullptr) return -ESTALE;
  if (at->links > kMostLinks) return -ELOOP;
  if (bytes != 0 && std::memchr(path, '\0', bytes) != nullptr) return -EINVAL;
  walk.links_ = static_cast<int>(at->links);
  const Outcome walked = bytes != 0 ? walk.to_file(*node, {path, bytes}, true, node) : kDone;
  if (!walked.ok()) return static_cast<int>(walked.result());
  if (!node->is_directory()) return -ENOTDIR;
  *at = {value_of(*node), static_cast<uint64_t>(walk.links_)};
  return 0;
}

Outcome Walk::ask_plugin(const Resolver& resolver, Node& start, std::string_view path, Node*& out) {
  LentWalk lent{{sizeof(arckfs_walk), call_.client.changes.path_epoch(), follow}, call_, grafted_};
  arckfs_waypoint at{value_of(start), 0};
  const int error =
      resolver.plugin_->resolve(resolver.state_, &lent, &at, path.data(), path.size());
  if (error != 0) return fail(error > 0 ? EIO : -error);
  if (at.links > kMostLinks) return fail(ELOOP);
  out = node_for(call_.client, at.dir);
  if (out != nullptr) links_ = static_cast<int>(at.links);
  return kDone;
}

Outcome Walk::try_path_cache(Node& start, std::string_view path, Node*& out) {
  if (path.size() > CachedPath::kMostBytes) return kDone;
  const uint64_t epoch = call_.client.changes.path_epoch();
  CachedPath& cached = call_.worker.paths.slot_for(value_of(start), path);
  if (cached.is_for(epoch, value_of(start), path)) [[likely]] {
    out = node_for(call_.client, cached.to);
    if (out != nullptr) return kDone;
  }
  Walk walk(call_, grafted_);
  TRY(walk.to_file(start, path, true, out));
  links_ = walk.links_;
  if (links_ != 0) return kDone;
  cached.epoch = epoch;
  cached.from = value_of(start);
  cached.to = value_of(*out);
  cached.bytes = path.copy(cached.text.data(), path.size());
  return kDone;
}

[[gnu::flatten]] Outcome Walk::consult(const Resolver& resolver, Node*& start,
                                       std::string_view& path) {
  const auto* slash =
      static_cast<const char*>(memrchr(path.data(), '/', path.find_last_not_of('/') + 1));
  // What is remembered was found with the client's own rights, and under no restrictions.
  if (slash == nullptr || rules_ != nullptr || call_.caller.acting != nullptr ||
      call_.caller.credentials().per_thread)
    return kDone;
  const std::string_view way(path.data(), slash + 1);
  if (way.find_first_not_of('/') == way.npos) return kDone;
  Node* directory = nullptr;
  const uint8_t needs = std::exchange(call_.needs, ARCKFS_TO_SEARCH);
  const Outcome found = resolver ? ask_plugin(resolver, *start, way, directory)
                                 : try_path_cache(*start, way, directory);
  call_.needs = needs;
  // Only a walk of the whole path can say what is left of it, or find a forgotten directory again.
  if (!found.ok()) return found == fail(EREMOTE) || found == fail(ESTALE) ? kDone : found;
  if (directory == nullptr) return kDone;
  start = directory;
  path.remove_prefix(way.size());
  return kDone;
}

}  // namespace arckfs_internal::libfs
