// The life of a write lease, as the verifier sees it: a checkpoint when it begins, and a verdict
// when it ends. These serve the controller's upcalls, of which several may be running.
#pragma once

#include <functional>

#include "verifier/checks/checks.h"
#include "verifier/settle/mapped_stores.h"
#include "verifier/settle/verdict.h"

namespace arckfs_internal::verifier {

class Settler {
 public:
  Settler(Pool& pool, arckfs_tables& tables)
      : pool_(pool), tables_(tables), mapped_(pool, tables), seen_(pool.end()) {}

  // checkpoint.cc. Begins a write lease on a settled file. One verdict copies its metadata pages,
  // stores `lease` as that record, and gives the file `mode`. Fails with ENOSPC if there is no room
  // for the copies, and with EIO if the file is damaged.
  int checkpoint(Ledger& ledger, uint32_t record, arckfs_lease_record lease, uint32_t mode);

  // settle.cc. Finishes each change in the redo logs of a client that has died or been evicted, if
  // it stores only to pages that the client may write. Call it before the client's sets are
  // settled. `records` are the leases under which it could write.
  void replay(uint32_t client, std::span<const uint32_t> logs, std::span<const uint32_t> records,
              bool client_lives);
  // Ends the leases of one set, whose holder has stopped storing to it. One verdict either accepts
  // all that was done under them, or puts every checkpoint back. It cannot fail for lack of room.
  // `handoff` says that a rival is waiting. It changes nothing but the pool's count of hand-offs.
  // With `unfinished` files, it is EBUSY unless it can accept the rest without them.
  int settle(Ledger& ledger, uint32_t client, const arckfs_credentials& who,
             std::span<const uint32_t> records, bool handoff, const arckfs_unfinished& unfinished);

  // orphans.cc. Adopts a new file that is open and has no name, if it passes its checks.
  void adopt(Ledger& ledger, uint32_t client, const arckfs_credentials& who,
             const arckfs_opened& file);
  // Frees, in one verdict, every page of these files, which have no name, lease or pin.
  void destroy(Ledger& ledger, std::span<const uint32_t> inodes);
  // As LostAndFound::name_salvage(). `cleared` is replaced by the directory to clear next, or zero.
  // EBUSY during a rollback.
  int name_salvage(Ledger& ledger, uint32_t& cleared);

  Mutex& backlog_lock() { return backlog_lock_; }
  MappedStores& mapped_stores() { return mapped_; }

  // In a repair, the pages that were poisoned. A fold must not hide what they lost.
  Pages poisoned;
  // Set in a hosted pool, where any client with a capability over files calls itself user 0.
  bool anyone_may_be_user_zero = false;
  // Told of each rollback, after it is durable.
  std::function<void(const arckfs_rollback_record&)> on_rollback;
  // Told of each set that has settled. `inode` is one of its files, or zero.
  std::function<void(uint32_t pid, InodeNumber inode, bool handoff, bool rolled_back, int64_t ns)>
      on_settle;

 protected:
  Pool& pool_;
  arckfs_tables& tables_;
  MappedStores mapped_;

 private:
  // Calls visit(original, copy) for each page of a lease's checkpoint. It stops at any damage.
  void for_each_copy(const arckfs_lease_record& lease,
                     const std::function<void(PageNumber, PageNumber)>& visit) const;
  // Adds to a verdict the freeing of these leases' records and checkpoints.
  void end_leases(Verdict& verdict, std::span<const uint32_t> records, bool handoff) const;
  // Ends the leases by putting their checkpoints back, records the broken rule, and then salvages
  // what it can of the set's new files.
  void roll_back(Ledger& ledger, uint32_t client, const arckfs_credentials& who,
                 std::span<const uint32_t> records, bool handoff, Rule rule, InodeNumber culprit);

  // salvage.cc. A new file, not a directory, whose name a rollback takes away.
  struct Stray {
    std::string name;
    CommitWord word;
  };
  // Lists the new files beneath these directories. Call it before the rollback is committed.
  std::vector<Stray> find_strays(uint32_t client, std::vector<InodeNumber> directories) const;
  // After the rollback: adopts, into lost+found, each stray that passes its checks by itself.
  void salvage(Ledger& ledger, uint32_t client, const arckfs_credentials& who,
               std::span<const Stray> strays);

  // No two upcalls can have the same page, and each takes its own out before it commits.
  PageSet seen_;
  Mutex backlog_lock_;
  Mutex salvaging_;  // for the ring of rollbacks, and the list of pending salvage
};

}  // namespace arckfs_internal::verifier
