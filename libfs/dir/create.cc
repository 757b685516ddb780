// Makes files. A new file is built in granted pages, and one store gives it a name.
#include "libfs/dir/edit.h"
#include "libfs/dir/names.h"
#include "libfs/file/pages.h"

namespace arckfs_internal::libfs {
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
Node* build_file(const WriteScope& scope, const Node& directory, const Creation& creation) {
  Call& call = scope.call;
  Pool& medium = scope.medium();
  const arckfs_ownership ownership = ownership_in(directory, call.caller.who(), creation);
  auto* node = new Node(inode_in(scope.pages().take_inode(medium)), creation.mode,
                        call.client.nodes.new_generation(call));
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
  medium.copy(&inode.head, &head, sizeof head);
  EntryStores stores(medium);
  for (std::string_view rest = creation.contents; !rest.empty();) {
    arckfs_entry& entry = *FilePages(scope, *node).make_run(node->data_pages).entries;
    const PageNumber page = scope.pages().take().number;
    const size_t bytes = std::min(rest.size(), kPageBytes);
    medium.copy(&medium.at(page), rest.data(), bytes);
    stores.put(entry, page);
    rest.remove_prefix(bytes);
    node->data_pages = node->data_pages + 1;
  }
  stores.write_back();
  return node;
}

// Makes the new file known if decide() is done, and otherwise forgets it. It is listed as open
// first, or a rival could remove and free it after an eviction that came between the two. It takes
// no lock, since no other thread knows the node until the end.
template <typename Decide>
Outcome make_known(const WriteScope& scope, Node* node, const Creation& creation, Node*& out,
                   Decide decide) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  if (creation.open != nullptr) {
    node->opens = 1;
    list_open(*creation.open, node->handle());
  }
  if (const Outcome decided = decide(); !decided.ok()) [[unlikely]] {
    if (creation.open != nullptr) store_once(creation.open->inode, 0);
    delete node;
    return decided;
  }
  node->token = for_new_file(scope.token);
  scope.call.client.nodes.add_new(scope.call, node);
  out = node;
  return kDone;
}

// The scope is that of the place's directory.
Outcome create_named(const WriteScope& scope, const Place& place, const Creation& creation,
                     Node*& out) {
  Call& call = scope.call;
  if (!has_known_ids(call.caller.who())) return fail(EOVERFLOW);
  if ((S_ISCHR(creation.mode) || S_ISBLK(creation.mode)) &&
      (arckfs_global_caps(&call.caller.who()) & ARCKFS_CAP_MKNOD) == 0) {
    return fail(EPERM);
  }

  const Guard lock(call.client.locks.of_name(*place.directory, place.name.hash));
  NameEdit edit(scope, place, scope.token);
  TRY(edit.open(nullptr));
  TRY(edit.reserve(pages_for(creation.contents.size()), ARCKFS_TO_GROW));

  edit.touch_directory();
  Node* const node = build_file(scope, *place.directory, creation);
  edit.write_name();
  TRY(make_known(scope, node, creation, out, [&] { return edit.commit_name(*node); }));
  edit.added(*out, out->is_directory() ? 1 : 0);
  return kDone;
}

}  // namespace

Outcome check_vacant(Walk& walk, const Place& place, mode_t type) {
  if (place.kind != Place::kName) return fail(EEXIST);
  Node* found = nullptr;
  TRY(walk.look_at(place, found));
  if (found != nullptr) return fail(EEXIST);
  return place.slash && !S_ISDIR(type) ? fail(ENOENT) : kDone;
}

Outcome create(Call& call, const Place& place, const Creation& creation, Node*& out) {
  fetch_for_change(call, place);
  TRY(check_edit(call, *place.directory));
  return FileScope::within(call, *place.directory,
                           [&](auto& scope) { return create_named(scope, place, creation, out); });
}

// No crash can find the file until the verifier has adopted it, and that writes it back.
Outcome create_unnamed(Call& call, Node& directory, const Creation& creation, Node*& out) {
  TRY(need_to_read(call, directory));
  if (!arckfs_may_change_names(call.caller.allowed(directory))) return fail(EACCES);
  if (!has_known_ids(call.caller.who())) return fail(EOVERFLOW);
  return WriteScope::of_grant(call, [&](const WriteScope& scope) {
    TRY(call.client.holds(directory) ? scope.need_pages(1) : kRetry);
    Node* const node = build_file(scope, directory, creation);
    node->links = 0;
    cpu::store_fence();  // other threads may not yet see what bypassed the cache
    return make_known(scope, node, creation, out, [&] { return scope.confirm(); });
  });
}

}  // namespace arckfs_internal::libfs
