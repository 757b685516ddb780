// Makes files and links. A new file is built in granted pages, and one store gives it a name.
#include "libfs/dir/edit.h"
#include "libfs/dir/names.h"
#include "libfs/file/index_edit.h"

namespace arckfs_internal {
namespace {

arckfs_ownership ownership_in(const Node& directory, const arckfs_credentials& who,
                              const Creation& creation) {
  mode_t mode = creation.mode & ~creation.umask;
  if ((directory.mode & S_ISGID) == 0) return {mode, who.uid, who.gid};
  if (S_ISDIR(mode)) {
    mode |= S_ISGID;
  } else if ((creation.mode & S_IXGRP) != 0 && !arckfs_may_set_gid(&who, directory.gid)) {
    mode &= ~S_ISGID;
  }
  return {mode, who.uid, directory.gid};
}

// A user namespace can hide them.
bool has_known_ids(const arckfs_credentials& who) {
  return who.uid != ARCKFS_NO_ID && who.gid != ARCKFS_NO_ID;
}

// The most that a new file of this size takes, with its inode and index.
size_t pages_for(size_t bytes) {
  const size_t data = divide_up(bytes, kPageBytes);
  return 1 + data + (data > ARCKFS_DIRECT_ENTRIES ? data / (ARCKFS_LEAF_ENTRIES - 1) + 3 : 0);
}

// Durable after the next fence.
Node* build_file(Call& call, const Node& directory, const Creation& creation) {
  Pool& pool = call.pool;
  const arckfs_ownership ownership = ownership_in(directory, call.who(), creation);
  auto* node = new Node(call.worker.pages.take_inode(), creation.mode, call.new_generation());
  node->mode = ownership.mode;
  node->uid = ownership.uid;
  node->gid = ownership.gid;
  node->links = node->is_directory() ? 2 : 1;
  if (node->is_directory()) node->parent.store(directory.handle());

  const int64_t now = call.now();
  const arckfs_inode_head head{creation.contents.size(),
                               now,
                               now,
                               now,
                               node->generation,
                               join_halves(ownership.uid, ownership.gid),
                               ownership.mode,
                               creation.device};
  arckfs_inode_page& inode = call.client.inode_page(*node);
  pool.copy(&inode.head, &head, sizeof head);
  EntryStores stores(pool);
  for (std::string_view rest = creation.contents; !rest.empty();) {
    arckfs_entry& entry = *make_run(call, *node, kNewFile, node->data_pages).entries;
    const PageNumber page = call.worker.pages.take().number;
    const size_t bytes = std::min(rest.size(), kPageBytes);
    pool.copy(&pool.at(page), rest.data(), bytes);
    stores.put(entry, page);
    rest.remove_prefix(bytes);
    node->data_pages = node->data_pages + 1;
  }
  stores.write_back();
  return node;
}

void make_known(Call& call, Node& node, uint64_t token, const Creation& creation) {
  node.token = token | kNewFile;
  if (creation.open != nullptr) {
    node.opens = 1;
    list_open(*creation.open, node.handle());
  }
  call.cache(&node);
}

}  // namespace

int check_vacant(Walk& walk, const Place& place, mode_t type) {
  if (place.kind != Place::kName) return -EEXIST;
  Node* found = nullptr;
  if (const int error = walk.look_at(place, found)) return error;
  if (found != nullptr) return -EEXIST;
  return place.slash && !S_ISDIR(type) ? -ENOENT : 0;
}

int create(Call& call, const Place& place, const Creation& creation, Node*& out) {
  Node& directory = *place.directory;
  Pool& pool = call.pool;
  fetch_for_change(call, place);
  if (const int error = check_edit(call, directory)) return error;
  if (const int error = call.need(directory, ARCKFS_WRITE)) return error;
  const uint64_t token = directory.token;
  const Announcement announcement(call, token);
  if (!announcement) return kRetry;
  if (!has_known_ids(call.who())) return -EOVERFLOW;
  if ((S_ISCHR(creation.mode) || S_ISBLK(creation.mode)) &&
      (arckfs_global_caps(&call.who()) & ARCKFS_CAP_MKNOD) == 0) {
    return -EPERM;
  }

  const std::lock_guard lock(call.client.name_lock(directory, place.name.hash));
  NameEdit edit(call, place, token);
  if (const int error = edit.open(nullptr)) return error;
  if (const int error = edit.reserve(pages_for(creation.contents.size()))) return error;

  out = build_file(call, directory, creation);
  arckfs_name_line* const line = edit.record().line;
  spread_name(line, place.name.text,
              [&](char* to, std::string_view part) { pool.put(to, part.data(), part.size()); });
  // The first line goes to the medium with its commit word.
  pool.write_back(line + 1, (lines_for(place.name.text.size()) - 1) * kLineBytes);
  pool.fence();  // a crash here leaves free lines, and pages that are still only granted
  pool.store(line->word, CommitWord::make(place.name, out->inode, creation.mode).bits);
  pool.fence();

  make_known(call, *out, token, creation);
  edit.added(*out, out->is_directory() ? 1 : 0);
  return 0;
}

// No crash can find the file until the verifier has adopted it, and that writes it back.
int create_unnamed(Call& call, Node& directory, const Creation& creation, Node*& out) {
  if (const int error = call.need(directory, ARCKFS_READ)) return error;
  if (!arckfs_may_change_names(call.allowed(directory))) return -EACCES;
  if (!has_known_ids(call.who())) return -EOVERFLOW;
  const uint64_t token = call.client.grant_token();
  const Announcement announcement(call, token);
  if (!announcement || !call.client.holds(directory) || !call.has_pages(1, ARCKFS_TO_GROW)) {
    return kRetry;
  }
  out = build_file(call, directory, creation);
  out->links = 0;
  cpu::store_fence();  // other threads may not yet see what bypassed the cache
  make_known(call, *out, token, creation);
  return 0;
}

int link(Call& call, Node& file, const Place& place, bool may_be_first) {
  if (const int error = call.need(file, ARCKFS_READ)) return error;
  const arckfs_ownership ownership = file.ownership();
  if (!arckfs_may_link(&call.who(), &ownership)) return -EPERM;
  if (const int error = check_edit(call, *place.directory)) return error;
  if (file.is_directory()) return -EPERM;
  if (file.links == 0 && !may_be_first) return -ENOENT;
  if (const int error = call.need_adopted(file)) return error;
  if (const int error = call.need_adopted(*place.directory)) return error;

  arckfs_request request = new_request(ARCKFS_OP_PRIVILEGED);
  request.privileged.kind = may_be_first ? ARCKFS_PRIV_FIRST_LINK : ARCKFS_PRIV_LINK;
  request.privileged.file = handle_of(file);
  describe(place, nullptr, request.privileged.to);
  return call.ask_verifier(request);
}

}  // namespace arckfs_internal
