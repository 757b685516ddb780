// One client of a pool: its connection, and the parts that all its calls share.
#pragma once

#include "libfs/base/protection.h"
#include "libfs/client/admission.h"
#include "libfs/client/change_counts.h"
#include "libfs/client/copy_threads.h"
#include "libfs/client/guesses.h"
#include "libfs/client/identity.h"
#include "libfs/client/locks.h"
#include "libfs/client/node_cache.h"
#include "libfs/client/pins.h"
#include "libfs/client/shortage.h"
#include "libfs/client/workers.h"

namespace arckfs_internal::libfs {

class Client {
  // Only a WriteScope gives out the right to store to it.
  friend class WriteScope;
  Pool pool_;

 public:
  // `options` are the flags of arckfs_options. Needs the AttachLock.
  static Result<std::unique_ptr<Client>> connect(Connector& connector,
                                                 std::unique_ptr<Credentials> credentials,
                                                 uint64_t group_key, uint64_t options);
  // In a forked child, in place of the destructor: unmaps what it can, and touches nothing else.
  void abandon();

  const Pool& pool() const { return pool_; }
  arckfs_inode_page& inode_page(const Node& node) const { return pool_.inode_page(node.inode); }
  bool holds(const Node& node) const { return static_cast<bool>(leases.of(node.token)); }
  // Whether what has just been read of the file, and of its node, under `token` is good.
  bool still_holds(const Node& node, Token token) const {
    cpu::order_loads();
    return node.token == token && leases.of(token);
  }

  std::unique_ptr<Channel> channel;
  arckfs_control& control = *channel->facts().control;
  const Leases leases{control};
  Protection protection;
  // Tests clear this, to have every call take the general path.
  bool has_fast_paths = true;
  const bool has_several_devices = channel->facts().superblock.geometry.device_count > 1;
  const dev_t device = st_dev_of(channel->facts().superblock);
  const pid_t pid = getpid();
  std::unique_ptr<CopyThreads> copy_threads;  // null without delegation
  Locks locks{*channel};
  Identity identity;
  ChangeCounts changes{control, pool_.end()};
  // For each page that has been added to an adopted file: the lease under which it was.
  PageMap<Token> added_under{pool_.end()};
  NodeCache nodes{pool_.end()};
  alignas(128) Workers workers{*channel, pool_};
  Pins pins{*channel, protection};
  alignas(128) Guesses guesses;
  alignas(128) SpaceDebts debts;
  std::atomic<uint64_t> rollbacks_reported = 0;
  std::atomic<int> permit_credit = 0;  // see libfs/dir/permits.cc
  // A request for a lock has gone unanswered. It may yet be served, and so give a lock log to
  // another file just as a change is added to it.
  std::atomic<bool> lock_request_lost = false;
  alignas(128) Admission admission{ARCKFS_MAX_WORKERS / 4, ARCKFS_MAX_WORKERS / 2};
  // They are counted apart, since what ends their waits may be another of this client's requests.
  Admission lock_waiters{ARCKFS_MAX_WORKERS / 4, ARCKFS_MAX_WORKERS * 3 / 8};

 private:
  Client(std::unique_ptr<Channel> connection, std::unique_ptr<Credentials> credentials,
         uint64_t group_key, Protection key);
};

// If set, is told when a lease that had ended, or an inherited file's first, has been granted.
inline void (*on_lease_regained)(const Node&) = nullptr;
// If set, is called before a thread asks the controller for pages.
inline void (*on_fetching_pages)() = nullptr;

}  // namespace arckfs_internal::libfs
