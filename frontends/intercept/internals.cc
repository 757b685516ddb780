#include "frontends/intercept/internals.h"

#include "libfs/api/parts.h"

namespace arckfs_internal::preload {

FileId id_of(const arckfs_file* file) { return {file->own.file.inode, file->own.file.generation}; }

arckfs_file* open_known_directory(arckfs* fs, const FileId& id) {
  Client* client = fs->client();
  if (client == nullptr) return nullptr;
  arckfs_handle handle{};
  {
    const arckfs_internal::Call keeps_nodes(*client);
    Node* node = client->nodes.get(id.inode);
    if (node == nullptr || node->generation != id.generation || !node->is_directory())
      return nullptr;
    handle = handle_of(*node);
  }
  arckfs_file* directory = nullptr;
  return open_by_handle(fs, handle, O_PATH, &directory) == 0 ? directory : nullptr;
}

bool was_opened_as(arckfs_file* file, std::string_view name) {
  const arckfs_share& opened = file->own;
  if (opened.name_hash == 0 || opened.name_hash == hash_name(name)) return true;
  struct stat now {};
  return arckfs_fstat(file, &now) == 0 &&
         (S_ISDIR(now.st_mode) || (opened.links == 1 && now.st_nlink == 1));
}

int close_keeping_locks(arckfs_file* file) {
  close_quietly(file);
  return 0;
}

void mark_to_unlock_at_exec(arckfs_file* file, bool marked) {
  const arckfs_file* const owner = file->fs->lock_owner;
  if (owner == nullptr || file->node() == nullptr) return;
  for (const uint32_t number : {file->number, owner->number}) {
    uint8_t& needed = file->fs->client()->control.opens[number].needed;
    store_once(needed, marked ? needed | ARCKFS_UNLOCK_AT_EXEC : needed & ~ARCKFS_UNLOCK_AT_EXEC);
  }
}

bool can_map_pages(arckfs* fs) {
  const Client* client = fs->client();
  return client == nullptr || client->channel->facts().shows != Channel::Facts::kWholePool;
}

bool is_under_module(arckfs* fs) {
  const Client* client = fs->client();
  return client == nullptr || client->channel->facts().controller == std::string_view("kernel");
}

bool is_protected(arckfs* fs) {
  const Client* client = fs->client();
  return client != nullptr && client->protection.is_whole();
}

std::string_view loss_at_fork(const arckfs* fs) { return fs->loss_at_fork; }

uid_t maker_of_files(arckfs* fs) {
  Client* client = fs->client();
  if (client == nullptr) return ARCKFS_NO_ID;
  const arckfs_internal::Call call(*client);
  const UserNamespace* const space = call.caller.credentials().space;
  return space != nullptr ? space->users.to_inside(call.caller.who().uid) : call.caller.who().uid;
}

std::string bookmark_of(const arckfs* fs) { return fs->connector->bookmark(); }

CopyThreads* copy_threads_of(const arckfs* fs) {
  const Client* client = fs->client_;
  return client != nullptr ? client->copy_threads.get() : nullptr;
}

void listen_for_growth(void (*listener)()) { on_fetching_pages = listener; }

void listen_for_hand_offs(void (*listener)(const FileId&)) {
  static void (*tell)(const FileId&) = nullptr;
  tell = listener;
  on_lease_regained = [](const Node& node) { tell({node.inode, node.generation}); };
}

}  // namespace arckfs_internal::preload
