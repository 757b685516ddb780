// Finds a file's path, by searching each directory above it for its name.
#include "libfs/dir/names.h"

namespace arckfs_internal::libfs {
namespace {

constexpr size_t kLongestPath = 64 * PATH_MAX;

// Puts the path of `node` before `out`, where a directory on the way is closed to this client.
Outcome ask_for_path(Call& call, Node& node, const arckfs_handle& directory, std::string& out) {
  TRY(need_adopted(call, node));
  arckfs_request request = new_request(ARCKFS_OP_NAME);
  arckfs_finding& finding = request.finding = {handle_of(node), {directory, 0, 0, {}}};
  for (; finding.file.inode != call.pool.root(); finding.file = finding.place.directory) {
    TRY(call.ask_verifier(request, &finding));
    const std::string_view name(finding.place.name, finding.place.name_bytes);
    if (!is_valid_name(name)) return fail(EUCLEAN);
    out.insert(0, name).insert(0, 1, '/');
    if (out.size() > kLongestPath) return fail(ENAMETOOLONG);
  }
  return kDone;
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

Outcome find_path(Call& call, Node& file, const arckfs_share& opened, std::string& out) {
  const arckfs_handle& directory = opened.directory;
  out.clear();
  for (Node* node = &file; node->inode != call.pool.root();) {
    TRY(need_to_read(call, *node));
    const Token node_token = node->token;
    if (node->links == 0) return node == &file ? fail(ENOENT) : kRetry;
    Node* parent = nullptr;
    if (!node->is_directory() && directory.inode == 0) return fail(ENOENT);
    const Outcome reached = node->is_directory() ? parent_of(call, *node, parent)
                                                 : node_by_handle(call, directory, parent);
    if (reached == fail(ESTALE) || reached == fail(EACCES))
      return ask_for_path(call, *node, directory, out);
    TRY(reached);
    const Token token = parent->token;
    if (!call.client.leases.of(token).shows_contents()) {
      return call.client.still_holds(*parent, token) ? ask_for_path(call, *node, directory, out)
                                                     : kRetry;
    }
    const ReadScope scope(call, *parent, token);
    const size_t before = out.size();
    const bool has_choice = !node->is_directory() && node->links > 1;
    Record record = find_record(DirectoryView(call.pool, parent->inode), node->inode,
                                has_choice ? opened.name_hash : 0);
    NameBuffer buffer;
    if (record) {
      const auto name = durable_name(call, *parent, record, buffer);
      if (!name) return kRetry;
      out.insert(0, *name).insert(0, 1, '/');
    }
    if (!scope.lasts() || !call.client.still_holds(*node, node_token)) {
      return kRetry;
    }
    if (out.size() == before) return fail(ENOENT);
    if (!is_sound_name(buffer, record.word)) return fail(EUCLEAN);
    if (out.size() > kLongestPath) return fail(ENAMETOOLONG);
    node = parent;
  }
  if (out.empty()) out = "/";
  return kDone;
}

}  // namespace arckfs_internal::libfs
