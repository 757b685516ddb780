// Takes the values that a custom LibFS keeps to the client's nodes.
#pragma once

#include "libfs/api/parts.h"
#include "libfs/dir/walk.h"

namespace arckfs_internal::libfs {

// Makes a call of attempt(call, node), and returns its count or negative errno.
template <typename Attempt>
int64_t with_node(arckfs* fs, arckfs_node value, Attempt attempt) {
  Client* client = fs != nullptr ? fs->client() : nullptr;
  if (client == nullptr) return fs == nullptr ? -EINVAL : -EIO;
  Call call(*client);
  probe::call(*client);
  const auto on_node = [&] {
    Node* node = node_for(*client, value);
    return node != nullptr ? attempt(call, *node) : fail(ESTALE);
  };
  return call.run(on_node).result();
}

// The same, of attempt(call, place) for one name in a directory.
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
inline Outcome check_use(Call& call, Node& node, mode_t type, uint32_t access) {
  if (node.type != type) {
    return fail(S_ISDIR(type)         ? ENOTDIR
                : node.is_directory() ? EISDIR
                : S_ISLNK(node.type)  ? ELOOP
                                      : ENXIO);
  }
  return ReadScope::of_inode(call, node, [&](const ReadScope&) {
    if (node.links == 0) {
      const Guard lock(node.lock);
      if (node.opens == 0) return fail(ESTALE);
    }
    return (call.caller.allowed(node) & access) != 0 ? kDone : fail(EACCES);
  });
}

}  // namespace arckfs_internal::libfs
