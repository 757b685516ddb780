// Takes the values that a custom LibFS keeps to the client's nodes.
#pragma once

#include "libfs/dir/walk.h"
#include "libfs/attachment/handles.h"

namespace arckfs_internal {

// Runs attempt(call, node) until it gives a result.
template <typename Attempt>
auto with_node(arckfs* fs, arckfs_node value, Attempt attempt) {
  using Value = decltype(attempt(std::declval<Call&>(), std::declval<Node&>()));
  Client* client = fs != nullptr ? fs->client() : nullptr;
  if (client == nullptr) return Value{fs == nullptr ? -EINVAL : -EIO};
  Call call(*client);
  probe::call(*client);
  return call.run([&] {
    Node* node = node_for(*client, value);
    return node != nullptr ? attempt(call, *node) : Value{-ESTALE};
  });
}

// Runs attempt(call, place) for one name in a directory.
template <typename Attempt>
int with_name(arckfs* fs, arckfs_node directory, const char* name, Attempt attempt) {
  if (name == nullptr) return -EFAULT;
  const std::string_view text(name, strnlen(name, ARCKFS_NAME_MAX + 1));
  if (text.size() > ARCKFS_NAME_MAX) return -ENAMETOOLONG;
  if (!is_valid_name(text)) return -EINVAL;
  return with_node(fs, directory, [&](Call& call, Node& node) {
    return attempt(call, Place{&node, Name(text)});
  });
}

// What opening it for this access would say.
inline int check_use(Call& call, Node& node, mode_t type, uint32_t access) {
  if (node.type != type) {
    return S_ISDIR(type)         ? -ENOTDIR
           : node.is_directory() ? -EISDIR
           : S_ISLNK(node.type)  ? -ELOOP
                                 : -ENXIO;
  }
  if (const int error = call.need(node, ARCKFS_READ)) return error;
  const uint64_t token = node.token;
  if (node.links == 0 && call.client.still_holds(node, token)) {
    const std::lock_guard lock(node.lock);
    if (node.opens == 0) return -ESTALE;
  }
  const bool allowed = (call.allowed(node) & access) != 0;
  return !call.client.still_holds(node, token) ? kRetry : allowed ? 0 : -EACCES;
}

}  // namespace arckfs_internal
