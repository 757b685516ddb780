// Passes open files to other processes.
#include "libfs/api/parts.h"
#include "libfs/base/no_cancel.h"
#include "libfs/base/spare_descriptors.h"
#include "libfs/internal.h"

namespace arckfs_internal::libfs {
namespace {

// The node of a file that the controller keeps alive. It has no lease until it is first used.
Node* open_node(Call& call, const arckfs_handle& file, mode_t type) {
  for (;;) {
    Node* node = call.client.nodes.get_or_add(call, InodeNumber{file.inode}, type, file.generation);
    const Guard lock(node->lock);
    if (!node->cached) continue;
    if (node->generation != file.generation) {
      // One of the two is dead. If it is the share's, its handle will be found stale.
      if (call.client.holds(*node)) return nullptr;
      call.client.nodes.forget(call, *node);
      continue;
    }
    if (node->token == kNoToken) {
      node->access = file.access;
      node->proof = file.proof;
    }
    ++node->opens;
    return node;
  }
}

}  // namespace

Outcome share(Call& call, arckfs_file& file) {
  if (file.is_shared()) return kDone;
  arckfs_request request = new_request(ARCKFS_OP_SHARE);
  request.share.open = file.number;
  request.share.contents = file.own;
  arckfs_reply reply;
  TRY(call.request(request, reply));
  file.share = reply.share.number;
  file.own.key = reply.share.contents.key;
  file.shared = &call.client.channel->facts().share(file.share);
  return kDone;
}

namespace {

// The controller has listed the share in the file's entry.
Outcome accept_share(Call& call, arckfs_file& file, uint32_t number, mode_t type, Node*& node) {
  file.share = number;
  file.shared = &call.client.channel->facts().share(number);
  file.is_ready_to_pass = true;
  file.own.file = handle_in(call.client.control.opens[file.number]);
  if (file.own.file.inode == 0) return kDone;
  node = open_node(call, file.own.file, type);
  return node != nullptr ? kDone : fail(ESTALE);
}

Outcome take_share(Call& call, arckfs_file& file, uint32_t number, uint64_t key, Node*& node) {
  const Uninterruptible scope;
  arckfs_request request = new_request(ARCKFS_OP_IMPORT);
  request.share.open = file.number;
  request.share.number = number;
  request.share.contents.key = key;
  arckfs_reply reply;
  TRY(call.request(request, reply));
  // Not from the shared copy, which its other holders can write.
  file.own = reply.share.contents;
  return accept_share(call, file, number, reply.share.type, node);
}

}  // namespace

int take_shares(Client& client, std::span<const InheritedFile> files) {
  const Uninterruptible scope;
  if (!list_reaches(client, files.back().file->number)) return -ENOMEM;
  for (const auto& [file, type] : files) {
    arckfs_opened& entry = client.control.opens[file->number];
    store_once(entry.generation, file->share);
    store_once(entry.proof, file->own.key);
    file->own.directory.access = 0;  // the proof was for the parent
    file->own.directory.proof = 0;
  }
  Call call(client);
  int error = 0;
  uint32_t asked_until = 0;
  for (const auto& [file, type] : files) {
    if (file->number >= asked_until) {
      arckfs_request request = new_request(ARCKFS_OP_IMPORT);
      request.share.open = file->number;
      arckfs_reply reply;
      asked_until = call.request(request, reply).ok() ? reply.share.number : UINT32_MAX;
    }
    // One that was left out is asked for by itself, which also tells why.
    Node* node = nullptr;
    const Outcome taken = load_once(client.control.opens[file->number].share) == file->share
                              ? accept_share(call, *file, file->share, type, node)
                              : take_share(call, *file, file->share, file->own.key, node);
    if (taken.ok()) {
      file->opened = node;
    } else {
      error = static_cast<int>(taken.result());
    }
  }
  return error;
}

int import_share(arckfs& fs, const arckfs_ticket& ticket, arckfs_file*& file, Node*& node) {
  if (ticket.opaque[0] == 0 || ticket.opaque[0] >= ARCKFS_MAX_SHARES) return -ESTALE;
  Client* client = fs.client();
  if (client == nullptr) return -EIO;
  file = fs.new_file(*client);
  if (file == nullptr) return -EMFILE;
  file->name_bytes = 0;
  const int error = [&] {
    Call call(*client);
    return take_share(call, *file, ticket.opaque[0], ticket.opaque[1], node).result();
  }();
  if (error != 0) fs.free_file(file);
  return error;
}

namespace {

// A new file whose lease has ended has mostly been adopted. To find out by leasing it would take it
// from whoever has it now, and wait for them.
bool awaits_adoption(Call& call, Node& node) {
  if (!node.is_new() || call.client.holds(node)) return node.is_new();
  arckfs_request request = new_request(ARCKFS_OP_SYNC);
  request.sync = {handle_of(node), ARCKFS_SYNC_DEAD};
  arckfs_reply reply;
  return !call.request(request, reply).ok();
}

// keep(numbers of the shares) returns 0 or a negative errno.
template <typename Keep>
Outcome export_files(Client& client, std::span<arckfs_file* const> files, arckfs_ticket* tickets,
                     Keep keep) {
  const Uninterruptible scope;
  std::vector<uint32_t> numbers;
  std::vector<arckfs_file*> unready;
  bool any_new = false;
  for (arckfs_file* file : files) {
    if (!file->is_ready_to_pass) {
      const Guard lock(file->offset_lock);
      Call call(client);
      TRY(share(call, *file));
      any_new = any_new || (file->node() != nullptr && awaits_adoption(call, *file->node()));
      unready.push_back(file);
    }
    numbers.push_back(file->share);
    if (tickets != nullptr) *tickets++ = {{file->share, file->own.key}};
  }
  TRY(Outcome(keep(numbers)));
  // Either request waits for a grant that is being taken back, and so for its files' adoption. It
  // also brings back a verifier that has died: until the heir attaches, there may be no client.
  Call call(client);
  arckfs_reply reply;
  TRY(any_new ? call.surrender() : call.request(new_request(ARCKFS_OP_COMMIT), reply));
  for (arckfs_file* file : unready) file->is_ready_to_pass = true;
  return kDone;
}

}  // namespace

Result<Mapping> hold_for_child(Client& client, std::span<arckfs_file* const> files) {
  Mapping held;
  const int error = export_files(client, files, nullptr, [&](std::span<const uint32_t> shares) {
                      const auto hold = [&]() -> Status {
                        const int keeper = client.channel->keep(shares);
                        if (keeper < 0) return errno_failure(-keeper);
                        held = Mapping::holding(Descriptor(keeper).get());
                        return held.base() != nullptr ? Status(kOk) : errno_failure(ENOMEM);
                      };
                      const NoCancel no_cancel;
                      const Status kept =
                          with_spare_descriptors(hold, client.channel->own_descriptor());
                      return kept.ok() ? 0 : -kept.failure().code;
                    }).result();
  if (error != 0) return errno_failure(-error);
  return held;
}

bool has_moved(const arckfs_file* file) { return (file->status() & arckfs_file::kMoved) != 0; }

arckfs_ticket ticket_of(const arckfs_file* file) {
  return file->share != 0 ? arckfs_ticket{{file->share, file->own.key}} : arckfs_ticket{};
}

int while_offered(arckfs_file* file, const std::function<int()>& use) {
  if (file->node() == nullptr) return -EIO;
  Client& client = *file->fs->client();
  Descriptor keeper;
  const auto keep = [&](std::span<const uint32_t> shares) {
    keeper = Descriptor(client.channel->keep(shares));
    if (!keeper.valid()) file->change_status(arckfs_file::kOffered, arckfs_file::kOffered);
    return 0;
  };
  int result = export_files(client, {&file, 1}, nullptr, keep).result();
  if (result == 0) result = use();
  if (!keeper.valid()) file->change_status(arckfs_file::kOffered, 0);
  return result;
}

bool can_pass_files_on(arckfs* fs, bool shares_memory) {
  Client* client = fs->client_;
  return client != nullptr && client->channel->can_lose_descriptor() &&
         (shares_memory || hold_for_child(*client, {}).ok());
}

// A ticket is good only while it has a keeper. In a hosted pool the server can make one for a
// holder that cannot. The mutex keeps other imports from taking that keeper for a holder's.
int import_offered(arckfs* fs, const arckfs_ticket& ticket, arckfs_file** out) {
  static constinit std::mutex mutex;
  const std::lock_guard lock(mutex);
  arckfs_file* file = nullptr;
  Node* node = nullptr;
  int error = import_share(*fs, ticket, file, node);
  const bool has_no_keeper = error == -ESTALE && ticket.opaque[0] < ARCKFS_MAX_SHARES;
  if (has_no_keeper) {
    const auto number = static_cast<uint32_t>(ticket.opaque[0]);
    const Descriptor keeper(fs->client()->channel->keep({&number, 1}));
    if (keeper.valid()) error = import_share(*fs, ticket, file, node);
  }
  if (error != 0) return error == -EMFILE ? -ENFILE : error == -EIO ? error : -ENOENT;
  if (node == nullptr) {
    fs->free_file(file);
    return -ENOENT;
  }
  fs->publish(file, node, static_cast<int>(file->own.flags));
  if (has_moved(file) || (has_no_keeper && (file->status() & arckfs_file::kOffered) == 0)) {
    close_quietly(file);
    return -ENOENT;
  }
  *out = file;
  return 0;
}

int mark_as_moved(arckfs_file* file, int mask, int flags) {
  const int before = file->status();
  if ((before & arckfs_file::kMoved) != 0) return kMovedToMount;
  const bool marked =
      (before & mask) == flags && file->exchange_status(before, before | arckfs_file::kMoved);
  return marked ? 0 : -EAGAIN;
}

}  // namespace arckfs_internal::libfs

using namespace arckfs_internal;  // NOLINT(google-build-using-namespace)
using namespace libfs;            // NOLINT(google-build-using-namespace)

int arckfs_ticket_export(arckfs* fs, arckfs_file* const* files, size_t count,
                         arckfs_ticket* tickets) {
  if (fs == nullptr || (count != 0 && (files == nullptr || tickets == nullptr))) return -EINVAL;
  Client* client = fs->client();
  if (client == nullptr) return -EIO;
  std::vector<arckfs_file*> all(files, files + count);
  for (arckfs_file*& file : all) {
    if (file == nullptr) {
      if (const int error = need_lock_owner(*fs, file)) return error;
    } else if (file->fs != fs || file->node() == nullptr) {
      return -EBADF;
    }
  }
  Descriptor keeper;
  const int error = export_files(*client, all, tickets, [&](std::span<const uint32_t> shares) {
                      keeper = Descriptor(client->channel->keep(shares));
                      return std::min(keeper.get(), 0);
                    }).result();
  return error != 0 ? error : keeper.release();
}

int arckfs_ticket_import(arckfs* fs, const arckfs_ticket* ticket, arckfs_file** out) {
  if (fs == nullptr || ticket == nullptr) return -EINVAL;
  if (out == nullptr) return -EFAULT;
  arckfs_file* file = nullptr;
  Node* node = nullptr;
  if (const int error = import_share(*fs, *ticket, file, node)) return error;
  if (node != nullptr) {
    fs->publish(file, node, static_cast<int>(file->own.flags));
    *out = file;
    return 0;
  }
  arckfs_file* none = nullptr;
  if (!fs->lock_owner.compare_exchange_strong(none, file)) {
    const bool same = none->share == file->share;
    fs->free_file(file);
    if (!same) return -EBUSY;  // this process has taken locks of its own
  }
  fs->locks_inherited = true;
  *out = nullptr;
  return 0;
}
