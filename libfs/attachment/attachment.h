// The API's two opaque types: an attachment to a pool, and its open files.
#pragma once

#include <arckfs/process.h>

#include <deque>
#include <memory_resource>

#include "libfs/base/attach_lock.h"
#include "libfs/client/probes.h"
#include "libfs/dir/walk.h"

struct alignas(64) arckfs_file {
  // Among the status flags: it was made by O_TMPFILE, and may yet get its first name.
  static constexpr int kLinkable = 1 << 30;
  // Its offset and status flags are now the kernel's, in an open file of the mount.
  static constexpr int kMoved = 1 << 29;
  // A holder that cannot make a keeper wants the mount to accept its ticket.
  static constexpr int kOffered = 1 << 28;
  // The open that gave it made the file, under a name.
  static constexpr int kCreated = 1 << 27;
  static constexpr int kPrivateFlags = kLinkable | kMoved | kOffered | kCreated;

  // Its offset and status flags: in `own`, until another process or a lock needs to know the file.
  arckfs_share& state() const { return *shared.load(std::memory_order_acquire); }
  bool is_shared() const { return shared.load(std::memory_order_acquire) != &own; }
  int status() const { return static_cast<int>(arckfs_internal::load_once(state().flags)); }
  // False if the status is no longer `before`.
  bool exchange_status(int before, int after) {
    const std::lock_guard lock(offset_lock);
    return __sync_bool_compare_and_swap(&state().flags, before, after);
  }
  // False if the file has moved, and the kernel has any of those flags.
  bool change_status(int mask, int flags) {
    for (;;) {
      const int before = status();
      if ((before & kMoved) != 0 && (mask & ~kPrivateFlags) != 0) return false;
      if (exchange_status(before, (before & ~mask) | (flags & mask))) return true;
    }
  }
  // Null in the child of a fork that could not attach.
  arckfs_internal::libfs::Node* node() const { return opened.load(std::memory_order_acquire); }
  std::string_view name() const { return {name_text, name_bytes}; }
  void set_name(std::string_view name) {
    name_bytes = std::min(name.size(), size_t{ARCKFS_NAME_MAX});
    arckfs_internal::cpu::copy(name_text, name.data(), name_bytes);
  }

  arckfs* fs = nullptr;
  uint32_t number = 0;  // its entry in the control area
  uint8_t lane = 0;     // to which it goes back when closed
  bool readable = false;
  bool writable = false;
  bool path_only = false;
  // If set, calls on paths from here are checked, and make files, as this user. For root's mount.
  const arckfs_credentials* acting = nullptr;
  std::atomic<arckfs_internal::libfs::Node*> opened = nullptr;
  std::atomic<arckfs_share*> shared = &own;
  uint32_t share = 0;
  // It has a share and has been adopted, as it must be for another process to take it.
  std::atomic<bool> is_ready_to_pass = false;
  arckfs_internal::libfs::VersionLock offset_lock;  // also guards `share`; taken before any other
  arckfs_share own{};                               // its handles never change
  // The name by which it was opened, if this process knows of one.
  uint8_t name_bytes = 0;
  char* name_text = nullptr;  // has room for ARCKFS_NAME_MAX bytes
};

struct arckfs {
  using Client = arckfs_internal::libfs::Client;

  // Null if the child of a fork cannot attach.
  Client* client() {
    Client* attached = client_.load(std::memory_order_acquire);
    return attached != nullptr ? attached : reconnect();
  }
  Client* reconnect();

  // An unused file, or null if there is none. Never called in a WriteScope.
  arckfs_file* new_file(Client& client);
  arckfs_file* find_file();
  // Takes it off the controller's list too. Returns its node.
  arckfs_internal::libfs::Node* free_file(arckfs_file* file);
  // The file is complete: from now on a fork passes it on.
  void publish(arckfs_file* file, arckfs_internal::libfs::Node* node, int flags);

  std::unique_ptr<arckfs_internal::libfs::Connector> connector;
  std::atomic<Client*> client_ = nullptr;
  uint64_t options = 0;
  uint64_t group_key = 0;
  arckfs_internal::libfs::Resolver resolver;
  std::atomic<mode_t> umask = 0;

  // Owns this process's F_SETLK locks. It has a share and no node.
  std::atomic<arckfs_file*> lock_owner = nullptr;
  std::atomic<bool> locks_inherited = false;  // so nodes cannot say which files have some

  struct Shelf : arckfs_internal::libfs::VersionLock {
    arckfs_file* take();
    std::vector<arckfs_file*> unused;
  };
  // These are all held across a fork, the mutex first. A file is closed under its shelf's lock.
  std::mutex files_mutex;
  // The child of a fork stores to every file, and copies each page that has one. So they lie close
  // together, and their names elsewhere.
  std::pmr::monotonic_buffer_resource file_memory{std::pmr::new_delete_resource()};
  std::pmr::monotonic_buffer_resource name_memory{std::pmr::new_delete_resource()};
  std::pmr::deque<arckfs_file> files{&file_memory};
  arckfs_internal::libfs::PerLane<Shelf> shelves;
  std::atomic<bool> forking = false;
  // Keeps the shares of its open files until the child has them.
  arckfs_internal::Result<arckfs_internal::Mapping> fork_keeper = arckfs_internal::Mapping();
  std::string loss_at_fork;  // why files that this process inherited give EIO; or empty
};

namespace arckfs_internal::libfs {

// Sets what arckfs_attach_error() gives in this thread.
void set_attach_error(const std::string& cause);

// Makes the controller's list of open files long enough for this entry. Needs files_mutex.
bool list_reaches(Client& client, uint32_t number);
// Counts one more open file on the node; false if it has been forgotten.
bool add_opener(Node& node);
// Undoes that, once the file is off the controller's list.
void drop_opener(Call& call, Node& node);
// Closes a file, and leaves the process's record locks on it alone.
void close_quietly(arckfs_file* file);
// The owner of the process's record locks, which is made at first use.
int need_lock_owner(arckfs& fs, arckfs_file*& out);

// Makes a call of attempt(call, node), and returns its count or negative errno.
template <typename Attempt>
int64_t with_node(arckfs_file* file, Attempt attempt) {
  if (file == nullptr) return -EBADF;
  Node* node = file->node();
  if (node == nullptr) return -EIO;
  Call call(*file->fs->client_.load(std::memory_order_acquire));
  probe::call(call.client);
  return call.run([&] { return attempt(call, *node); }).result();
}

}  // namespace arckfs_internal::libfs
