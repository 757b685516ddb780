// One call of the API, from start to end.
//
// A call is a series of attempts. An attempt that lacks a lease or pages changes nothing, lets go
// of its locks and its announcement, and returns kRetry. No request is ever made while holding
// either, so nobody who waits for this thread also waits for a third party. Only an open
// file's offset_lock is held across requests, and no hand-off waits for that.
#pragma once

#include "libfs/client/client.h"

namespace arckfs_internal {

inline constexpr int kRetry = -ERESTART;

inline arckfs_request new_request(arckfs_op op) {
  arckfs_request request;
  std::memset(&request, 0, sizeof request);
  request.op = op;
  return request;
}

class Call {
 public:
  [[gnu::always_inline]] explicit Call(Client& owner)
      : client(owner), pool(owner.pool), worker(owner.borrow_worker()) {
    owner.protection.allow_loads();
  }
  Call(const Call&) = delete;
  ~Call() {
    if (has_asked_) [[unlikely]] {
      store_once(worker.shared.call, 0);
    }
    worker.epoch.store(0, std::memory_order_release);
  }

  // Repeats attempt() until it gives a result.
  template <typename Attempt>
  auto run(Attempt attempt) {
    for (;;) {
      decltype(attempt()) result = attempt();
      if (result >= 0 && !has_chores_ && !pool.failed()) [[likely]] {
        return result;
      }
      const int error = result < 0 ? static_cast<int>(result) : 0;
      if (const int verdict = conclude_with_fresh_user(error)) result = verdict;
      if (result != kRetry) return result;
    }
  }

  const arckfs_credentials& who() const {
    if (acting != nullptr) return *acting;
    const Credentials& credentials = client.credentials();
    if (credentials.per_thread) [[unlikely]] {
      judged_by_thread_ = true;
    }
    return credentials.of_this_thread();
  }
  // Before a change to an adopted file's contents. Clears its set-ID bits where Linux would and the
  // controller will not. Returns 0, kRetry or an error.
  int clear_set_id_bits(Node& node);
  // Waits for another thread's change of user, and keeps off the next.
  [[gnu::noinline]] std::unique_lock<std::mutex> lock_credentials();
  // For a user namespace that awaits its maps. If it has them now, the attempt must give kRetry.
  [[gnu::noinline]] bool maps_have_come();
  uint32_t allowed(const Node& node) const {
    return arckfs_allowed(&who(), node.mode, node.uid, node.gid);
  }

  // The time for files, as of when this attempt first asked.
  int64_t now() { return now_ != 0 ? now_ : now_ = file_time_ns(); }

  RangeLock range_lock(const Node& node, uint64_t from, uint64_t to) const {
    return client.range_lock(worker, node, from, to);
  }
  FileLock file_lock(Node& node) const { return client.file_lock(worker, node); }

  // ---- Requests, in call.cc. ----

  [[gnu::noinline]] int request(const arckfs_request& request, arckfs_reply& reply);
  // For a request that names files by handles. kRetry if one of them has changed meanwhile.
  int ask_verifier(const arckfs_request& request, arckfs_finding* finding = nullptr);
  // Settles the set that a token belongs to.
  int commit(uint64_t token) { return report_rollback(commit_quietly(token)); }
  // Leaves a rollback for a later call to report.
  arckfs_reply commit_quietly(uint64_t token);
  int surrender(bool forget_read_leases = false);

  // ---- Leases, in leases.cc. Each returns 0, kRetry or an error. ----

  int need(Node& node, arckfs_lease_mode mode) {
    // A write lease that was taken with CAP_FSETID has left bits that this caller may have to
    // clear.
    if (client.mode_of(node.token) >= mode &&
        (mode != ARCKFS_WRITE || (node.mode & (S_ISUID | S_ISGID)) == 0 || node.is_directory()))
        [[likely]] {
      return 0;
    }
    return mode == ARCKFS_WRITE ? renew_to_write(node) : renew(node, mode, 0);
  }
  // A read lease that is not blind. It is good under the `token` that it gives.
  int need_contents(Node& node, uint64_t& token) {
    token = node.token;
    if (client.sees(token)) [[likely]] {
      return 0;
    }
    return uncover(node, token);
  }
  // A read lease on an adopted file that nobody is writing, this client included.
  int need_settled(Node& node) { return renew(node, ARCKFS_READ, 0, true); }
  // The same as need(), in one set with the write lease that `writer` is the token of.
  int need_joined(Node& node, arckfs_lease_mode mode, uint64_t writer);
  // Finds or makes the node of a file, with a read lease. ESTALE if the handle is no longer good.
  [[gnu::noinline]] int reach(const arckfs_handle& handle, Node*& out);
  // ARCKFS_OP_LOOKUP or ARCKFS_OP_NAME.
  [[gnu::noinline]] int find(arckfs_op op, arckfs_finding& finding);
  // Leases the file that a record in `directory` names.
  [[gnu::noinline]] int lease_named(Node& directory, const arckfs_name_line* line,
                                    InodeNumber inode);
  // Has a new file adopted, so that the verifier can act on it.
  [[gnu::noinline]] int need_adopted(const Node& node);

  // ---- Nodes, in nodes.cc. ----

  void cache(Node* node);
  // Returns whichever node is then in that place. A node that it makes has no lease.
  Node* cache_if_absent(InodeNumber inode, mode_t type, uint64_t generation);
  // The caller holds node.lock.
  void uncache(Node& node);
  void trim_cache();
  uint64_t new_generation();

  // ---- Under an announcement. These note what is lacking, and run() then fetches it. ----

  bool has_pages(size_t count, arckfs_grant_purpose purpose) {
    if (worker.pages.count() >= count && (purpose != ARCKFS_TO_GROW || count == 0 ||
                                          client.indebted_grant.load(std::memory_order_relaxed) !=
                                              worker.pages.serial())) [[likely]] {
      return true;
    }
    lacking_ = {purpose, static_cast<uint32_t>(std::min<size_t>(count, UINT32_MAX)), 0, 0, 0};
    return false;
  }
  // The same, where `far` of them are for take_striped(). A call asks for those once, and then
  // makes do with any.
  bool has_pages(size_t count, size_t far, arckfs_grant_purpose purpose) {
    if (far == 0 || !client.has_several_devices) [[likely]] {
      return has_pages(count, purpose);
    }
    const size_t striped = worker.pages.striped_count();
    if (striped < far && !std::exchange(asked_for_stripes_, true)) {
      stripes_lacking_ = far;
      return false;
    }
    return has_pages(count - std::min(far, striped), purpose);
  }
  bool has_log() {
    if (worker.pages.log == 0) lacking_ = {ARCKFS_TO_LOG, 1, 0, 0, 0};
    return worker.pages.log != 0;
  }
  // What the announced lease says of the file.
  bool is_mapped() const { return (announced_ & ARCKFS_MAPPED) != 0; }
  bool is_exposed() const { return (announced_ & ARCKFS_EXPOSED) != 0; }
  bool is_joint() const { return (announced_ & ARCKFS_JOINT) != 0; }
  // Ask once the last lock is held: it may have been freed from a member that died in mid-change.
  bool has_lost_seat(uint64_t token) const { return is_joint() && client.mode_of(token) == 0; }
  // Under the file's lock.
  void count_data_pages(Node& node, int64_t more) {
    if (is_joint()) [[unlikely]] {
      int64_t& tally = client.inode_page(node).tally;
      return pool.put(tally, load_once(tally) + more);
    }
    node.data_pages = node.data_pages + more;
  }
  // Commits worker.change. Its log and overflow pages are in hand.
  void commit_change() {
    worker.change.overflow_pages() == 0 ? worker.change.commit(worker.pages.log)
                                        : commit_large_change();
  }

  // A page that a checkpoint names is freed by the verifier; any other can be reused at once.
  void note_added(uint64_t token, PageNumber page) {
    if ((token & kNewFile) == 0) {
      client.added_under.at(page).store(token, std::memory_order_relaxed);
    }
  }
  bool is_added(uint64_t token, PageNumber page) const {
    return (token & kNewFile) != 0 || client.added_under.get(page) == token;
  }
  void release(uint64_t token, PageNumber page);
  void await_commit(uint64_t token, uint64_t pages);

  Client& client;
  Pool& pool;
  Worker& worker;
  const arckfs_credentials* acting = nullptr;  // in place of the client's own user

 private:
  friend class Announcement;
  friend class LongRead;

  [[gnu::noinline]] int conclude_with_fresh_user(int error);
  int conclude(int error);
  [[gnu::noinline]] bool verifier_knows_this_thread();
  [[gnu::noinline]] int renew_to_write(Node& node);
  [[gnu::noinline]] void commit_large_change();
  int fetch_pages(arckfs_grant_request lacking);
  void fetch_stripes(size_t pages);
  int wait_for_grant();
  int report_rollback(const arckfs_reply& reply);
  [[gnu::noinline]] int renew(Node& node, arckfs_lease_mode mode, uint64_t join,
                              bool settled = false);
  [[gnu::noinline]] int uncover(Node& node, uint64_t& token);
  int ask_as_opener(arckfs_lease_request lease, uint32_t needed, int refusal);
  int ask_for_lease(const arckfs_lease_request& lease);
  void install(const arckfs_lease_reply& reply);
  void count_nodes(int32_t more);

  uint8_t announced_ = 0;  // the flags in the lease's word
  int64_t now_ = 0;
  size_t stripes_lacking_ = 0;
  bool asked_for_stripes_ = false;
  bool has_asked_ = false;
  bool has_chores_ = false;
  bool turned_away_ = false;
  bool evicted_ = false;
  bool user_changed_ = false;
  mutable bool judged_by_thread_ = false;  // who() gave rights that other threads may not have
  bool ids_refused_ = false;               // the controller cannot be told this thread's ids
  uint8_t changes_of_user_ = 0;
  int surrenders_ = 0;
  int attempts_ = 0;
  std::unique_lock<std::mutex> scarcity_;
  arckfs_grant_request lacking_{};
  uint64_t commit_afterwards_ = 0;
  std::array<const Node*, 2> stale_{};
};

// While one that succeeded lives, the token's set cannot settle, and the grant stays the client's;
// unless it lives so long that the client is evicted. From then on the pool reads as garbage.
// Only under one may a thread store to a protected pool.
class Announcement {
 public:
  [[gnu::always_inline]] Announcement(Call& call, uint64_t token) : call_(call) {
    arckfs_worker& shared = call.worker.shared;
    const uint32_t slot = arckfs_lease_number(token);
    store_once(shared.progress, (load_once(shared.progress) | 0xffff) + 1 + slot);
    store_fenced(shared.announced, slot + 1);
    call.client.protection.allow_stores();
    grant_ = call.client.grant_serial();
    const bool open = grant_ != 0 && !call.client.changing_user.load();
    word_ = call.client.lease_word(token);
    call.announced_ = word_;
    good_ = open && arckfs_honoured(word_, token) == ARCKFS_WRITE &&
            (!call.judged_by_thread_ || call.verifier_knows_this_thread());
    if (open) [[likely]] {
      call.worker.pages.belong_to(grant_);
    } else {
      call.turned_away_ = true;
    }
  }
  Announcement(const Announcement&) = delete;
  [[gnu::always_inline]] ~Announcement() {
    call_.client.protection.forbid_stores();
    if (evicted()) [[unlikely]] {
      call_.evicted_ = call_.has_chores_ = true;
    }
    store_once(call_.worker.shared.announced, 0);
  }

  explicit operator bool() const { return good_; }
  bool frozen() const { return (word_ & ARCKFS_FROZEN) != 0; }
  bool evicted() const {
    cpu::order_loads();
    return good_ && load_once(call_.client.control.evicted) >= grant_;
  }

 private:
  Call& call_;
  uint64_t grant_;
  uint64_t word_;
  bool good_;
};

// Once a call has had to ask for a lease, this keeps it from losing the lease in mid-read.
class LongRead {
 public:
  explicit LongRead(Call& call)
      : announced_(call.has_asked_ ? &call.worker.shared.announced : nullptr) {
    if (announced_ != nullptr) store_once(*announced_, ARCKFS_LONG_READ);
  }
  LongRead(const LongRead&) = delete;
  ~LongRead() {
    if (announced_ != nullptr) store_once(*announced_, 0);
  }

 private:
  uint32_t* const announced_;
};

// Stamps a file as changed. The times reach the medium when they may.
inline void touch(Pool& pool, arckfs_inode_head& head, int64_t now) {
  if (load_once(head.mtime_ns) != now) pool.put(head.mtime_ns, now);
  if (load_once(head.ctime_ns) != now) pool.put(head.ctime_ns, now);
}

}  // namespace arckfs_internal
