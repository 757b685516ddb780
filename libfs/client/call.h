// One call of the API, from start to end.
//
// A call is a series of attempts. An attempt first asks for the leases that it lacks. Then it
// announces, takes its locks and makes its change, with no further request; so whoever waits for
// that change never waits for a third party too. If it finds by then that a lease has gone, or that
// it lacks pages, it lets go of everything and returns kRetry, having changed nothing that a reader
// could see. docs/design.md lists the locks that are held across requests; no hand-off needs them.
//
// An attempt reads the pool in a ReadScope, and changes it in a WriteScope.
#pragma once

#include "libfs/client/caller.h"
#include "libfs/client/client.h"

namespace arckfs_internal::libfs {

inline arckfs_request new_request(arckfs_op op) {
  arckfs_request request;
  std::memset(&request, 0, sizeof request);
  request.op = op;
  return request;
}

class Call {
 public:
  [[gnu::always_inline]] explicit Call(Client& owner)
      : client(owner), pool(owner.pool()), worker(owner.workers.borrow()), caller(owner.identity) {
    owner.protection.allow_loads();
  }
  Call(const Call&) = delete;
  ~Call() {
    if (has_asked_) [[unlikely]] {
      give_up_seniority();
    }
    client.workers.give_back(worker);
  }

  // Repeats attempt() until its outcome is not kRetry.
  template <typename Attempt>
  Outcome run(Attempt attempt) {
    for (;;) {
      Outcome outcome = attempt();
      if (outcome.ok() && !worker.has_chores && !pool.failed()) [[likely]] {
        return outcome;
      }
      if ((outcome = conclude(outcome)) != kRetry) return outcome;
    }
  }

  // The time to stamp files with, as of when this attempt first asked.
  int64_t now() { return now_ != 0 ? now_ : now_ = file_time_ns(); }
  FileLock file_lock(Node& node) const { return client.locks.of_file(worker.number, node); }
  RangeLock range_lock(const Node& node, uint64_t from, uint64_t to) const {
    return client.locks.of_range(worker.number, node, from, to);
  }
  template <typename T>
  void discard(T* object, size_t bytes = sizeof(T)) {
    client.workers.discard(worker, object, bytes);
  }

  // ---- Requests. The caller is in no WriteScope, and so has no name, file or range locked. ----

  // Waits for the controller's reply. A call's first request fixes its seniority among rivals.
  // EINTR, with nothing changed, if a signal ends the wait; see libfs/base/wait.h.
  [[gnu::noinline]] Outcome request(const arckfs_request& request, arckfs_reply& reply);
  // For a request that names files by handles. kRetry if one of them has changed meanwhile.
  Outcome ask_verifier(const arckfs_request& request, arckfs_finding* finding = nullptr);
  // Settles the set that a lease is in. EUCLEAN if this client has been rolled back.
  Outcome settle(Token token) { return report_rollback(settle_quietly(token)); }
  // The same, but leaves a rollback for a later call to report.
  arckfs_reply settle_quietly(Token token);
  // Settles all of the client's sets, and gives its unused pages back.
  Outcome surrender(bool forget_read_leases = false);
  // The reply's outcome; or EUCLEAN, if it tells of a rollback that no call has reported yet.
  Outcome report_rollback(const arckfs_reply& reply);

  // Whether the call has made a request, and so may have a priority hold on the client's leases.
  bool has_asked() const { return has_asked_; }
  void give_up_seniority() {
    has_asked_ = false;
    store_fenced(worker.shared.call, 0);
    step_aside();
  }
  // Follows the end of whatever a rival may be waiting for, and tells the controller if one is.
  void step_aside() const {
    if (load_once(worker.shared.awaited) != 0) [[unlikely]] {
      nudge();
    }
  }

  // Counts pages that stay in use until that lease is settled. Once the client has many, the call
  // settles it before it returns.
  void note_unsettled_frees(Token token, uint64_t pages);
  // Whether the client has been evicted in this attempt; and in how many earlier ones it was.
  bool is_evicted() const { return evicted_; }
  int evictions() const { return evictions_; }
  // Notes that the controller knows no such file. False if this call had found that out before.
  bool note_gone(const Node& node);

  Client& client;
  const Pool& pool;
  Worker& worker;
  Caller caller;
  Shortage shortage;
  // enum arckfs_need, of what the path that is being walked leads to next. If the attempt is going
  // to be refused, no rival need be disturbed.
  uint8_t needs = 0;
  InodeNumber named = kNoInode;  // that file, while it is being leased

 private:
  friend class WriteScope;

  [[gnu::noinline]] Outcome conclude(Outcome outcome);
  Outcome prepare_next_attempt();
  void send(const arckfs_request& request, arckfs_reply& reply);
  [[gnu::cold, gnu::noinline]] void note_eviction();
  [[gnu::cold, gnu::noinline]] void nudge() const;

  bool has_asked_ = false;
  bool had_no_grant_ = false;  // its last scope found the grant recalled, or the user changing
  bool evicted_ = false;       // the client was evicted during that scope
  uint8_t evictions_ = 0;
  int attempts_ = 0;
  int64_t now_ = 0;
  Token settle_afterwards_ = kNoToken;
  std::array<const Node*, 2> gone_{};  // a call has at most two files as arguments
};

}  // namespace arckfs_internal::libfs
