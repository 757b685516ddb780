// One client of a pool: its connection, its workers, and what it has cached.
#pragma once

#include <deque>

#include "corestate/views/redo.h"
#include "libfs/channel/channel.h"
#include "libfs/client/guesses.h"
#include "libfs/client/node.h"
#include "libfs/client/page_cache.h"
#include "libfs/base/page_map.h"
#include "libfs/client/pins.h"
#include "libfs/base/protection.h"
#include "libfs/client/shortcuts.h"

namespace arckfs_internal {

class Call;
class CopyThreads;

// What a call needs to itself. A thread borrows one for each call, mostly the same one, so nothing
// has to be done when a thread starts or ends.
struct alignas(128) Worker {
  struct Retired {
    uint64_t epoch;
    void* object;
    void (*destroy)(void*);
  };

  Worker(uint32_t index, arckfs_control& control, Pool& pool, PageDepot& depot)
      : number(index),
        shared(control.workers[index]),
        pages(pool, depot, control.evicted),
        change(pool) {}
  ~Worker();

  bool try_borrow(uint64_t now) {
    uint64_t idle = 0;
    if (!single_threaded()) return epoch.compare_exchange_strong(idle, now);
    if (epoch.load(std::memory_order_relaxed) != idle) return false;
    epoch.store(now, std::memory_order_relaxed);
    return true;
  }

  // Zero while idle. Nothing retired in this epoch or later is freed while the call runs.
  std::atomic<uint64_t> epoch = 0;
  const uint32_t number;
  arckfs_worker& shared;
  PageCache pages;
  Change change;
  std::vector<PageNumber> scratch;
  std::deque<Retired> retired;
  size_t retired_weight = 0;
  uint64_t next_generation = 0;
  int32_t uncounted_nodes = 0;
  Shortcuts shortcuts;
};

class Client {
 public:
  // `options` are the flags of arckfs_options. Needs the AttachLock.
  static Result<std::unique_ptr<Client>> connect(Connector& connector,
                                                 std::unique_ptr<Credentials> credentials,
                                                 uint64_t group_key, uint64_t options);
  Client(const Client&) = delete;
  ~Client();
  // In a forked child, in place of the destructor: unmaps what it can, and touches nothing else.
  void abandon();

  // ---- Leases. A token is honoured in some mode, or in none. ----

  uint64_t lease_word(uint64_t token) const {
    return load_once(control.leases[arckfs_lease_number(token)]);
  }
  uint32_t mode_of(uint64_t token) const { return arckfs_honoured(lease_word(token), token); }
  bool holds(const Node& node) const { return mode_of(node.token) != 0; }
  // Whether the token is honoured, and for more than the inode page.
  bool sees(uint64_t token) const {
    const uint64_t word = lease_word(token);
    return arckfs_honoured(word, token) != 0 && (word & ARCKFS_BLIND) == 0;
  }
  // Whether what was just read under `token` is good.
  bool still_holds(const Node& node, uint64_t token) const {
    cpu::order_loads();
    return node.token == token && mode_of(token) != 0;
  }
  // Whether `other` is held exclusively, in the same set as `writer`.
  bool joined(uint64_t writer, uint64_t other) const {
    const uint64_t word = lease_word(other);
    const uint64_t writer_word = lease_word(writer);
    return arckfs_honoured(word, other) >= ARCKFS_CLAIM &&
           arckfs_honoured(writer_word, writer) == ARCKFS_WRITE &&
           arckfs_lease_number(word) == arckfs_lease_number(writer_word);
  }
  // Zero while the grant is being taken back.
  uint64_t grant_serial() const {
    return load_once(control.leases[ARCKFS_GRANT_SLOT]) >> ARCKFS_SERIAL_SHIFT;
  }
  uint64_t grant_token() const { return arckfs_lease_word(grant_serial(), ARCKFS_GRANT_SLOT, 0); }

  // ---- Locks ----

  // Ask for these after taking the lease: a change of user is a change of group.
  RangeLock range_lock(const Worker& worker, const Node& node, uint64_t from, uint64_t to) const {
    Stripe* const group = group_locks_.load(std::memory_order_acquire);
    if (group == nullptr) [[likely]] {
      return {stripes(), node.inode, from, to};
    }
    return {group, node.inode, from, to, holder(worker)};
  }
  // The same one for a page, to watch but not to take.
  const Stripe& page_lock(const Node& node, uint64_t offset) const {
    const Stripe* const group = group_locks_.load(std::memory_order_acquire);
    return (group != nullptr ? group : stripes())[RangeLock::stripe_of(node.inode, offset)];
  }
  FileLock file_lock(const Worker& worker, Node& node) const {
    Stripe* const group = group_locks_.load(std::memory_order_acquire);
    if (group == nullptr || !S_ISREG(node.type)) [[likely]] {
      return {node.lock, nullptr, {}};
    }
    return {node.lock, &file_stripe(group, node.inode), holder(worker)};
  }
  // Moves whenever a member of the trust group changes these bytes, or the file's size.
  uint64_t group_version(InodeNumber inode, uint64_t from, uint64_t to) const {
    Stripe* const group = group_locks_.load(std::memory_order_acquire);
    if (group == nullptr) return 0;
    return RangeLock(group, inode, from, to).acquisitions() + file_stripe(group, inode).acquisitions();
  }
  // The bits of the hash that a commit word has are enough.
  Stripe& name_lock(const Node& directory, uint64_t hash) const {
    return stripes()[RangeLock::kStripes + (hash + directory.inode) % kNameStripes];
  }

  // ---- What a custom LibFS has cached ----
  // Whoever tells of a change holds the lock that guards it.

  uint64_t path_epoch() const { return load_once(control.paths) + own_paths_.load(); }
  // Beyond any that a client of this process has had, or will reach.
  static uint64_t fresh_epoch();
  // Before the file's contents change.
  void note_changed(const Node& node) {
    if (node.watched) [[unlikely]] {
      ++changes.at(node.inode);
    }
  }
  // It has lost a name, or has a new mode or owner.
  void note_moved(const Node& node) {
    note_changed(node);
    if (!S_ISREG(node.type)) ++own_paths_;
  }

  // ---- The rest ----

  arckfs_inode_page& inode_page(const Node& node) const {
    return pool.at<arckfs_inode_page>(node.inode);
  }
  const Credentials& credentials() const { return *credentials_.load(std::memory_order_acquire); }
  int change_credentials(std::unique_ptr<Credentials> fresh);
  int change_credentials(Call& call, std::unique_ptr<Credentials> fresh);
  uint64_t unused_pages() const;

  Worker& borrow_worker();
  // Frees the object once every call now running has ended.
  template <typename T>
  void retire(Worker& worker, T* object, size_t bytes = sizeof(T)) {
    retire(worker, object, bytes, [](void* retired) { delete static_cast<T*>(retired); });
  }

  std::unique_ptr<Channel> channel;
  arckfs_control& control;
  Pool pool;
  Protection protection;
  std::unique_ptr<CopyThreads> copy_threads;  // null without delegation
  const dev_t device;                         // st_dev
  const bool has_several_devices = channel->facts().superblock.geometry.device_count > 1;
  const pid_t pid = getpid();
  std::atomic<uint32_t> serial = 0;
  PageMap<Node*> nodes;
  // For a page of an adopted file: the serial of the lease under which it was added, if any.
  PageMap<uint64_t> added_under;
  PageMap<uint64_t> changes;  // to a file that is watched
  Pins pins;
  alignas(128) Guesses guesses;

  // Held while the user changes. No change to the pool starts while the flag is set.
  std::mutex credentials_mutex;
  std::atomic<bool> changing_user = false;

  // It may yet be served, and give a lock log to another file just as a note is added.
  std::atomic<bool> lock_request_lost = false;

  // Held by a call that has met ENOSPC, so that other threads do not take what it frees.
  std::mutex scarcity_mutex;

  alignas(128) std::atomic<uint64_t> rollbacks_reported = 0;
  std::atomic<uint32_t> generations = 0;
  std::atomic<int64_t> node_count = 0;
  std::atomic<uint64_t> pages_awaiting_commit = 0;  // freed, but named by a checkpoint
  std::atomic<uint64_t> indebted_grant = 0;         // a grant that has drawn on the reserve

 private:
  static constexpr size_t kNameStripes = 256;

  Client(std::unique_ptr<Channel> connection, std::unique_ptr<Credentials> credentials,
         uint64_t group_key, Protection key);
  int identify(Call& call, const Credentials& who);
  Holder holder(const Worker& worker) const {
    return {(number_ + 1) << ARCKFS_WORKER_BITS | worker.number, channel.get()};
  }
  static Stripe& file_stripe(Stripe* group, InodeNumber inode) {
    return group[ARCKFS_RANGE_LOCKS + inode * 0x9e3779b1U / 65536 % ARCKFS_FILE_LOCKS];
  }
  Stripe* stripes() const { return reinterpret_cast<Stripe*>(stripes_.base()); }
  bool add_worker(uint32_t number);
  [[gnu::noinline]] Worker& find_worker();
  void retire(Worker& worker, void* object, size_t weight, void (*destroy)(void*));

  alignas(128) Mapping stripes_;
  std::atomic<Stripe*> group_locks_ = nullptr;
  std::atomic<uint32_t> number_ = 0;
  const uint64_t group_key_;
  std::atomic<const Credentials*> credentials_;
  std::atomic<uint64_t> epoch_ = 1;
  std::atomic<uint64_t> own_paths_ = fresh_epoch();
  std::array<std::atomic<Worker*>, ARCKFS_MAX_WORKERS> workers_{};
  std::mutex workers_mutex_;
  PageDepot depot_;
};

// If set, is told when a lease that had ended, or an inherited file's first, has been granted.
inline void (*on_lease_regained)(const Node&) = nullptr;
// If set, is called before a thread asks the controller for pages.
inline void (*on_fetching_pages)() = nullptr;

static_assert(ARCKFS_MAX_WORKERS == 1 << ARCKFS_WORKER_BITS && ARCKFS_WORKER_BITS == 8);

inline Worker& Client::borrow_worker() {
  Worker* worker = workers_[worker_hint].load(std::memory_order_acquire);
  return worker != nullptr && worker->try_borrow(epoch_.load()) ? *worker : find_worker();
}

}  // namespace arckfs_internal
