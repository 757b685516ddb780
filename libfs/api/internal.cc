// The functions of libfs/internal.h that only reach into an attachment, or make one request.
#include "libfs/internal.h"

#include "libfs/api/parts.h"

namespace arckfs_internal::libfs {
namespace {

// Whether this process, or a program that led to it, may have entered a user namespace.
constinit std::atomic<bool> ids_may_be_hidden{false};

// Each request is a call of its own, and so is served after all that are waiting.
int ask_controller(arckfs* fs, const arckfs_request& request, arckfs_reply& reply) {
  return Call(*fs->client()).request(request, reply).result();
}

// Empty for the root, and for a directory that cannot be found.
std::string path_of_directory(arckfs* fs, const arckfs_handle& handle) {
  arckfs_file* directory = nullptr;
  // A handle that came by a ticket has no proof, and opens only what this client has met.
  if (open_by_handle(fs, handle, O_PATH, &directory) < 0) {
    const std::optional<std::string> found = libfs::ask_for_path(fs, handle.inode);
    arckfs_file* root = nullptr;
    if (!found || arckfs_root(fs, &root) < 0) return {};
    const int error = arckfs_open(root, ("./" + *found).c_str(), O_PATH, 0, &directory);
    close_quietly(root);
    if (error < 0) return {};
  }
  std::string path(PATH_MAX, '\0');
  const bool is_same = directory->own.file.inode == handle.inode &&
                       directory->own.file.generation == handle.generation;
  const ssize_t length = is_same ? arckfs_path(directory, path.data(), path.size()) : 0;
  close_quietly(directory);
  path.resize(length > 1 ? length : 0);
  return path;
}

}  // namespace

PoolTraits traits_of(arckfs* fs) {
  Client* client = fs->client();
  if (client == nullptr) return {};
  const Call keeps_credentials(*client);
  const Channel::Facts& facts = client->channel->facts();
  const Credentials& user = client->identity.credentials();
  return {facts.shows != Channel::Facts::kWholePool, facts.controller == std::string_view("kernel"),
          client->protection.is_whole(), user.under_module && !user.privileged};
}

uint32_t root_inode(arckfs* fs) {
  const Client* const client = fs->client();
  return client != nullptr ? client->pool().root() : InodeNumber{};
}

std::string_view loss_at_fork(const arckfs* fs) { return fs->loss_at_fork; }

std::string bookmark_of(const arckfs* fs) { return fs->connector->bookmark(); }

const arckfs_handle& handle_of(const arckfs_file* file) { return file->own.file; }

arckfs_file* open_known_directory(arckfs* fs, arckfs_node directory) {
  Client* client = fs->client();
  if (client == nullptr) return nullptr;
  arckfs_handle handle{};
  {
    const Call keeps_nodes(*client);
    Node* node = node_for(*client, directory);
    if (node == nullptr || !node->is_directory()) return nullptr;
    handle = handle_of(*node);
  }
  arckfs_file* opened = nullptr;
  return open_by_handle(fs, handle, O_PATH, &opened) == 0 ? opened : nullptr;
}

bool was_opened_as(arckfs_file* file, std::string_view name) {
  const arckfs_share& opened = file->own;
  if (opened.name_hash == 0 || opened.name_hash == hash_name(name)) return true;
  struct stat now {};
  return arckfs_fstat(file, &now) == 0 &&
         (S_ISDIR(now.st_mode) || (opened.links == 1 && now.st_nlink == 1));
}

std::string_view opened_name(const arckfs_file* file) { return file->name(); }

void set_opened_name(arckfs_file* file, std::string_view name) { file->set_name(name); }

std::optional<std::string> path_before_removal(arckfs_file* file) {
  struct stat now {};
  if (arckfs_fstat(file, &now) < 0) return {};
  const bool lost_link =
      !S_ISDIR(now.st_mode) && file->own.name_hash != 0 && now.st_nlink < file->own.links;
  if (now.st_nlink != 0 && !lost_link) return {};
  return path_of_directory(file->fs, file->own.directory) + '/' +
         (file->name().empty() ? '#' + std::to_string(now.st_ino) : std::string(file->name()));
}

bool was_created(const arckfs_file* file) { return (file->status() & arckfs_file::kCreated) != 0; }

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

void act_as(arckfs_file* dir, const arckfs_credentials* user) { dir->acting = user; }

uid_t maker_of_files(arckfs* fs) {
  Client* client = fs->client();
  if (client == nullptr) return ARCKFS_NO_ID;
  const Call call(*client);
  const controller::UserNamespace* const space = call.caller.credentials().space;
  return space != nullptr ? space->users.to_inside(call.caller.who().uid) : call.caller.who().uid;
}

void expect_threads_to_differ() { Credentials::expect_threads_to_differ(); }

const std::string* namespace_refusal() { return Credentials::of_process()->refusal(); }

void note_ids_before_hiding() {
  Credentials::of_process();
  ids_may_be_hidden = true;
}

std::vector<uint32_t> hidden_ids() {
  return ids_may_be_hidden ? last_known_ids() : std::vector<uint32_t>();
}

void inherit_hidden_ids(const std::vector<uint32_t>& ids) {
  set_last_known_ids(ids);
  ids_may_be_hidden = true;
}

void set_interceptor(const Interceptor& interceptor, const char* bookmark) {
  static constinit ThreadKit kit{};
  kit = {interceptor.start_thread, interceptor.join_thread, interceptor.system_call};
  thread_kit = &kit;
  Credentials::sees_every_change = true;
  inherited_bookmark = bookmark;
}

bool has_copy_threads(const arckfs* fs) {
  const Client* client = fs->client_;
  return client != nullptr && client->copy_threads != nullptr;
}

void without_copy_threads(const arckfs* fs, const std::function<void()>& action) {
  fs->client_.load()->copy_threads->while_stopped(action);
}

void listen_for_growth(void (*listener)()) { on_fetching_pages = listener; }

void listen_for_hand_offs(void (*listener)(arckfs_node)) {
  static void (*tell)(arckfs_node) = nullptr;
  tell = listener;
  on_lease_regained = [](const Node& node) { tell(value_of(node)); };
}

arckfs_process verifier_of(arckfs* fs) { return fs->client()->channel->daemon(); }

const arckfs_geometry& geometry_of(arckfs* fs) {
  return fs->client()->channel->facts().superblock.geometry;
}

std::span<const int32_t> numa_nodes_of(arckfs* fs) { return fs->client()->channel->facts().nodes; }

int ask_about(arckfs* fs, arckfs_topic topic, size_t most, std::vector<arckfs_fact>& facts,
              const std::function<void()>& progress) {
  arckfs_request request = new_request(ARCKFS_OP_SURVEY);
  request.survey.topic = topic;
  for (arckfs_reply reply; facts.size() < most; request.survey.from = reply.survey.next) {
    if (const int error = ask_controller(fs, request, reply)) return error;
    progress();
    facts.insert(facts.end(), reply.survey.facts,
                 reply.survey.facts + std::min<uint32_t>(reply.survey.count, ARCKFS_MAX_FACTS));
    if (reply.survey.next <= request.survey.from) break;
  }
  return 0;
}

std::optional<std::string> ask_for_path(arckfs* fs, uint32_t inode) {
  arckfs_request request = new_request(ARCKFS_OP_LOCATE);
  request.location.inode = inode;
  std::string path;
  for (arckfs_reply reply; path.size() < PATH_MAX; request.location.from = path.size()) {
    if (ask_controller(fs, request, reply) != 0) break;
    const arckfs_location& part = reply.location;
    path.append(part.bytes, std::min<size_t>(part.count, sizeof part.bytes));
    if (part.count < sizeof part.bytes) return path;
  }
  return {};
}

}  // namespace arckfs_internal::libfs
