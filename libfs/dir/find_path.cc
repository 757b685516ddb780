// Finds a file's path, by searching each directory above it for its name.
#include "libfs/dir/names.h"

namespace arckfs_internal {
namespace {

constexpr size_t kLongestPath = 64 * PATH_MAX;

// Puts the path of `node` before `out`, where a directory on the way is closed to this client.
int ask_for_path(Call& call, Node& node, const arckfs_handle& directory, std::string& out) {
  if (const int error = call.need_adopted(node)) return error;
  arckfs_finding finding{handle_of(node), {directory, 0, 0, {}}};
  for (; finding.file.inode != call.pool.root(); finding.file = finding.place.directory) {
    if (const int error = call.find(ARCKFS_OP_NAME, finding)) return error;
    const std::string_view name(finding.place.name, finding.place.name_bytes);
    if (!is_valid_name(name)) return -EUCLEAN;
    out.insert(0, name).insert(0, 1, '/');
    if (out.size() > kLongestPath) return -ENAMETOOLONG;
  }
  return 0;
}

// The record of `inode` whose name has that hash, or else any of its records.
Record find_record(const DirectoryView& directory, InodeNumber inode, uint64_t name_hash) {
  Record other{};
  NameBuffer buffer;
  const Record exact = directory.find_if([&](Record candidate) {
    if (candidate.word.inode() != inode) return false;
    other = candidate;
    return name_hash == 0 || hash_name(candidate.name(buffer)) == name_hash;
  });
  return exact ? exact : other;
}

}  // namespace

int find_path(Call& call, Node& file, const arckfs_share& opened, std::string& out) {
  const arckfs_handle& directory = opened.directory;
  out.clear();
  for (Node* node = &file; node->inode != call.pool.root();) {
    if (const int error = call.need(*node, ARCKFS_READ)) return error;
    const uint64_t node_token = node->token;
    if (node->links == 0) return node == &file ? -ENOENT : kRetry;
    Node* parent = nullptr;
    if (!node->is_directory() && directory.inode == 0) return -ENOENT;
    const int error =
        node->is_directory() ? parent_of(call, *node, parent) : call.reach(directory, parent);
    if (error == -ESTALE || error == -EACCES) return ask_for_path(call, *node, directory, out);
    if (error != 0) return error;
    const uint64_t token = parent->token;
    if (!call.client.sees(token)) {
      return call.client.still_holds(*parent, token) ? ask_for_path(call, *node, directory, out)
                                                      : kRetry;
    }
    const LongRead reading(call);
    const size_t before = out.size();
    const bool has_choice = !node->is_directory() && node->links > 1;
    Record record = find_record(DirectoryView(call.pool, parent->inode), node->inode,
                                has_choice ? opened.name_hash : 0);
    NameBuffer buffer;
    if (record) {
      const auto name = settled_name(call, *parent, record, buffer);
      if (!name) return kRetry;
      out.insert(0, *name).insert(0, 1, '/');
    }
    if (!call.client.still_holds(*parent, token) || !call.client.still_holds(*node, node_token)) {
      return kRetry;
    }
    if (out.size() == before) return -ENOENT;
    if (!is_sound_name(buffer, record.word)) return -EUCLEAN;
    if (out.size() > kLongestPath) return -ENAMETOOLONG;
    node = parent;
  }
  if (out.empty()) out = "/";
  return 0;
}

}  // namespace arckfs_internal
