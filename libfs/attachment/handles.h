// What the API's two opaque types are.
#pragma once

#include <arckfs/process.h>

#include "libfs/client/call.h"
#include "libfs/client/probes.h"
#include "libfs/dir/walk.h"

struct alignas(64) arckfs_file {
  // Among the status flags: it was made by O_TMPFILE, and may yet get its first name.
  static constexpr int kLinkable = 1 << 30;

  // Its offset and status flags: in `own`, until another process or a lock needs to know the file.
  arckfs_share& state() const { return *shared.load(std::memory_order_acquire); }
  bool is_shared() const { return shared.load(std::memory_order_acquire) != &own; }
  int status() const { return static_cast<int>(arckfs_internal::load_once(state().flags)); }
  void change_status(int mask, int flags) {
    const std::lock_guard lock(offset_lock);
    arckfs_internal::store_once(state().flags, (status() & ~mask) | (flags & mask));
  }
  // Null in the child of a fork that could not attach.
  arckfs_internal::Node* node() const { return opened.load(std::memory_order_acquire); }

  arckfs* fs = nullptr;
  uint32_t number = 0;  // its entry in the control area
  uint8_t lane = 0;     // to which it goes back when closed
  bool readable = false;
  bool writable = false;
  bool path_only = false;
  // If set, calls on paths from here are checked, and make files, as this user. For root's mount.
  const arckfs_credentials* acting = nullptr;
  std::atomic<arckfs_internal::Node*> opened = nullptr;
  std::atomic<arckfs_share*> shared = &own;
  uint32_t share = 0;
  arckfs_internal::VersionLock offset_lock;  // also guards `share`; taken before any other
  arckfs_share own{};                        // its handles never change
};

struct arckfs {
  using Client = arckfs_internal::Client;

  // Null if the child of a fork cannot attach.
  Client* client() {
    Client* attached = client_.load(std::memory_order_acquire);
    return attached != nullptr ? attached : reconnect();
  }
  Client* reconnect();

  // An unused file, or null if there is none. Never called under an announcement.
  arckfs_file* new_file(Client& client);
  arckfs_file* find_file();
  // Takes it off the controller's list too. Returns its node.
  arckfs_internal::Node* free_file(arckfs_file* file);
  // The file is complete: from now on a fork passes it on.
  void publish(arckfs_file* file, arckfs_internal::Node* node, int flags);

  std::unique_ptr<arckfs_internal::Connector> connector;
  std::atomic<Client*> client_ = nullptr;
  uint64_t options = 0;
  uint64_t group_key = 0;
  arckfs_internal::Resolver resolver;
  std::atomic<mode_t> umask = 0;

  // Owns this process's F_SETLK locks. It has a share and no node.
  std::atomic<arckfs_file*> lock_owner = nullptr;
  std::atomic<bool> locks_inherited = false;  // so nodes cannot say which files have some

  struct Shelf : arckfs_internal::VersionLock {
    arckfs_file* take();
    std::vector<arckfs_file*> unused;
  };
  // These are all held across a fork, the mutex first. A file is closed under its shelf's lock.
  std::mutex files_mutex;
  std::deque<arckfs_file> files;
  arckfs_internal::PerLane<Shelf> shelves;
  std::atomic<bool> forking = false;
  // Keeps the shares of its open files until the child has them.
  arckfs_internal::Result<arckfs_internal::Mapping> fork_keeper = arckfs_internal::Mapping();
  std::string loss_at_fork;  // why files that this process inherited give EIO; or empty
};

namespace arckfs_internal {

// attach.cc. What arckfs_attach() does once it has a connector.
Result<arckfs*> attach(std::unique_ptr<Connector> connector, uint64_t options,
                       const char* trust_group = nullptr);

// Sets what arckfs_attach_error() gives in this thread.
void set_attach_error(const std::string& cause);

// fork.cc
// Held across a fork, and while a descriptor that a child must not inherit is open. It may be taken
// again by its holder, even in the child, which a recursive mutex does not allow.
struct AttachLock {
  AttachLock() { lock(); }
  AttachLock(const AttachLock&) = delete;
  ~AttachLock() { unlock(); }
  static void lock();
  static void unlock();
};
void watch_forks();
// These two need the AttachLock.
void carry_across_forks(arckfs* fs);
void leave_at_forks(arckfs* fs);

// zerocopy.cc. Needs the AttachLock. A child has lost the memory already.
void end_loans(const arckfs& fs, bool in_child);

// plugin.cc. Null for the library's own.
Result<const arckfs_libfs*> load_libfs(const std::string& name);

// open.cc
int open_by_handle(arckfs* fs, const arckfs_handle& handle, int flags, arckfs_file** out);
// With the access that it has, whatever its mode has become.
int reopen_as_is(arckfs_file* file, arckfs_file** out);

// locks.cc
int need_lock_owner(arckfs& fs, arckfs_file*& out);

// files.cc. Makes the list of open files long enough for this entry. Needs files_mutex.
bool list_reaches(Client& client, uint32_t number);
// Leaves the process's record locks on the file alone.
void close_quietly(arckfs_file* file);
// Counts one more open file on the node; false if it has been forgotten.
bool add_opener(Node& node);
// Undoes that, once the file is off the controller's list.
void drop_opener(Call& call, Node& node);

// sharing.cc. Gives the file a share, if it has none. Needs its offset_lock.
int share(Call& call, arckfs_file& file);
// Lists `file`, which is new to this client, as holding that share.
int take_share(Call& call, arckfs_file& file, uint32_t number, uint64_t key, Node*& node);
// A new file, not yet published, that holds a ticket's share. It has no node if that owns locks.
int import_share(arckfs& fs, const arckfs_ticket& ticket, arckfs_file*& file, Node*& node);
// Shares the files, and returns a mapping that keeps their shares alive in any process that
// inherits it. It needs no free descriptor.
Result<Mapping> hold_for_child(Client& client, std::span<arckfs_file* const> files);

// Runs attempt(call, node) until it gives a result.
template <typename Attempt>
auto with_node(arckfs_file* file, Attempt attempt) {
  using Value = decltype(attempt(std::declval<Call&>(), std::declval<Node&>()));
  if (file == nullptr) return Value{-EBADF};
  Node* node = file->node();
  if (node == nullptr) return Value{-EIO};
  Call call(*file->fs->client_.load(std::memory_order_acquire));
  probe::call(call.client);
  return call.run([&] { return attempt(call, *node); });
}

}  // namespace arckfs_internal
