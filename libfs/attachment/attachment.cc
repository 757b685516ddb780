#include "libfs/attachment/attachment.h"

#include "libfs/dir/edit.h"

using namespace arckfs_internal;  // NOLINT(google-build-using-namespace)
using namespace libfs;            // NOLINT(google-build-using-namespace)

namespace {
thread_local std::array<char, 1024> attach_error;
}  // namespace

const char* arckfs_attach_error(void) { return attach_error.data(); }

Client* arckfs::reconnect() {
  const Uninterruptible scope;
  const AttachLock lock;
  if (client_ == nullptr) {
    Result<std::unique_ptr<Client>> client =
        Client::connect(*connector, Credentials::of_process(), group_key, options);
    if (client.ok()) {
      client_ = client->release();
    } else {
      set_attach_error(client.failure().cause);
    }
  }
  return client_;
}

arckfs_file* arckfs::Shelf::take() {
  const std::lock_guard lock(*this);
  if (unused.empty()) return nullptr;
  arckfs_file* const file = unused.back();
  unused.pop_back();
  return file;
}

// For a lane whose shelf is empty. Needs files_mutex.
arckfs_file* arckfs::find_file() {
  constexpr size_t kBatch = 8;  // whose entries fill whole lines
  static_assert(ARCKFS_MAX_OPENS % kBatch == 0);
  // Past a batch for each lane the controller's list, which it searches, grows only if it must.
  if (files.size() >= kLanes * kBatch) {
    for (Shelf& other : shelves) {
      if (arckfs_file* file = other.take()) return file;
    }
  }
  if (files.size() == ARCKFS_MAX_OPENS) return nullptr;
  const size_t first = files.size();
  while (files.size() < first + kBatch) {
    arckfs_file& file = files.emplace_back();
    file.fs = this;
    file.name_text =
        static_cast<char*>(name_memory.allocate(ARCKFS_NAME_MAX, alignof(arckfs_file)));
    file.number = files.size() - 1;
  }
  Shelf& shelf = shelves[this_lane()];
  const std::lock_guard lock(shelf);
  for (size_t i = kBatch - 1; i != 0; --i) shelf.unused.push_back(&files[first + i]);
  return &files[first];
}

arckfs_file* arckfs::new_file(Client& client) {
  arckfs_file* file = shelves[this_lane()].take();
  bool listed = file != nullptr && file->number < load_once(client.control.opens_used);
  if (!listed) [[unlikely]] {
    const std::lock_guard lock(files_mutex);
    if (file == nullptr) file = find_file();
    if (file == nullptr) return nullptr;
    listed = list_reaches(client, file->number);
  }
  file->lane = this_lane();
  if (!listed) free_file(file);
  return listed ? file : nullptr;
}

Node* arckfs::free_file(arckfs_file* file) {
  Shelf& shelf = shelves[file->lane];
  const std::lock_guard lock(shelf);
  Node* const node = file->node();
  if (Client* client = client_;
      client != nullptr && file->number < load_once(client->control.opens_used)) {
    store_once(client->control.opens[file->number].inode, 0);
    store_once(client->control.opens[file->number].share, 0);
    if (file->share != 0) client->channel->nudge(ARCKFS_CLOSED_SHARE);
  }
  file->opened.store(nullptr, std::memory_order_relaxed);
  file->shared.store(&file->own, std::memory_order_relaxed);
  file->share = 0;
  file->is_ready_to_pass.store(false, std::memory_order_relaxed);
  file->acting = nullptr;
  shelf.unused.push_back(file);
  return node;
}

void arckfs::publish(arckfs_file* file, Node* node, int flags) {
  file->path_only = (flags & O_PATH) != 0;
  file->readable = !file->path_only && ((flags + 1) & 1) != 0;
  file->writable = !file->path_only && ((flags + 1) & 2) != 0;
  if (single_threaded()) return file->opened.store(node, std::memory_order_relaxed);
  file->opened = node;
  // Either the fork sees this file, or this call does not return until the fork is over.
  if (forking) {
    const std::lock_guard wait(files_mutex);
  }
}

namespace arckfs_internal::libfs {

void set_attach_error(const std::string& cause) {
  std::snprintf(attach_error.data(), attach_error.size(), "%s", cause.c_str());
}

int need_lock_owner(arckfs& fs, arckfs_file*& out) {
  out = fs.lock_owner;
  if (out != nullptr) return 0;
  Client* client = fs.client();
  arckfs_file* made = client != nullptr ? fs.new_file(*client) : nullptr;
  if (made == nullptr) return -ENOLCK;
  made->own = {};
  if (fs.lock_owner.compare_exchange_strong(out, made)) {
    out = made;
  } else {
    fs.free_file(made);
  }
  return 0;
}

bool list_reaches(Client& client, uint32_t number) {
  constexpr uint32_t kStep = 64;
  arckfs_control& control = client.control;
  if (number < control.opens_used) return true;
  const uint32_t used = (number / kStep + 1) * kStep;
  if (!populate(&control.opens[control.opens_used],
                (used - control.opens_used) * sizeof(arckfs_opened))) {
    return false;
  }
  store_once(control.opens_used, used);
  return true;
}

bool add_opener(Node& node) {
  const Guard lock(node.lock);
  if (!node.cached && node.opens == 0) return false;
  ++node.opens;
  return true;
}

void drop_opener(Call& call, Node& node) {
  const Guard lock(node.lock);
  if (--node.opens != 0) return;
  if (!node.cached) return call.discard(&node);
  if (!node.is_new() || node.links != 0) return;
  const Outcome freed = FileScope::under(
      call, node, node.token, [&](const FileScope& scope) ABSL_NO_THREAD_SAFETY_ANALYSIS {
        destroy(scope, node);
        return kDone;
      });
  // The grant is being taken back, and the controller will free the file.
  if (!freed.ok()) call.client.nodes.forget(call, node);
}

void close_quietly(arckfs_file* file) {
  arckfs* fs = file->fs;
  if (Node* node = fs->free_file(file)) {
    Call call(*fs->client());
    probe::call(call.client);
    drop_opener(call, *node);
  }
}

}  // namespace arckfs_internal::libfs
