// Finds the directory in which a path ends without walking to it: by a plug-in, or by a shortcut.
#include "libfs/base/sized.h"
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
  if (const int error = bytes != 0 ? walk.to_file(*node, {path, bytes}, true, node) : 0)
    return error;
  if (!node->is_directory()) return -ENOTDIR;
  *at = {value_of(*node), static_cast<uint64_t>(walk.links_)};
  return 0;
}

int Walk::ask_plugin(const Resolver& resolver, Node& start, std::string_view path, Node*& out) {
  LentWalk lent{{sizeof(arckfs_walk), call_.client.path_epoch(), follow}, call_, grafted_};
  arckfs_waypoint at{value_of(start), 0};
  const int error =
      resolver.plugin_->resolve(resolver.state_, &lent, &at, path.data(), path.size());
  if (error != 0) return error > 0 ? -EIO : error;
  if (at.links > kMostLinks) return -ELOOP;
  out = node_for(call_.client, at.dir);
  if (out != nullptr) links_ = static_cast<int>(at.links);
  return 0;
}

int Walk::take_shortcut(Node& start, std::string_view path, Node*& out) {
  if (path.size() > Shortcut::kMostBytes) return 0;
  const uint64_t epoch = call_.client.path_epoch();
  Shortcut& shortcut = call_.worker.shortcuts.place_for(value_of(start), path);
  if (shortcut.is_for(epoch, value_of(start), path)) [[likely]] {
    out = node_for(call_.client, shortcut.to);
    if (out != nullptr) return 0;
  }
  Walk walk(call_, grafted_);
  if (const int error = walk.to_file(start, path, true, out)) return error;
  links_ = walk.links_;
  if (links_ != 0) return 0;
  shortcut.epoch = epoch;
  shortcut.from = value_of(start);
  shortcut.to = value_of(*out);
  shortcut.bytes = path.copy(shortcut.text.data(), path.size());
  return 0;
}

[[gnu::flatten]] int Walk::consult(const Resolver& resolver, Node*& start, std::string_view& path) {
  const auto* slash =
      static_cast<const char*>(memrchr(path.data(), '/', path.find_last_not_of('/') + 1));
  // What is remembered was found with the client's own rights.
  if (slash == nullptr || call_.acting != nullptr || call_.client.credentials().per_thread)
    return 0;
  const std::string_view way(path.data(), slash + 1);
  if (way.find_first_not_of('/') == way.npos) return 0;
  Node* directory = nullptr;
  const int error = resolver ? ask_plugin(resolver, *start, way, directory)
                             : take_shortcut(*start, way, directory);
  // Only a walk of the whole path can say what is left of it, or find a forgotten directory again.
  if (error != 0) return error == -EREMOTE || error == -ESTALE ? 0 : error;
  if (directory == nullptr) return 0;
  start = directory;
  path.remove_prefix(way.size());
  return 0;
}

}  // namespace arckfs_internal
