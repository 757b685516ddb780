// The protocol of every change to the pool: lease, announce, check, lock, and check again.
//
// To announce is to store the lease's slot where the controller looks, and make a full fence. The
// controller recalls a lease by zeroing the slot, making a full fence, and waiting for threads that
// have announced it. So either the check after the announcement fails, or the lease's set cannot
// settle and the grant stays the client's until the scope ends.
//
// The exception is a scope that lasts so long that the module evicts its client. From then on the
// pool reads as garbage and stores are lost. So a change takes effect only through commit() or
// confirm(), which know whether it did. If it did, the change's result stands, and what follows the
// commit must be something that a crash could leave undone. If not, the scope gives kRetry.
#pragma once

#include "libfs/client/leasing.h"

namespace arckfs_internal::libfs {

// What a change promises to stay within, so that a rival need not wait for it. It applies only to
// new files: the change stores to nothing but them, what lies beneath them, and granted pages. It
// changes neither's owner or mode, and touches no name of an adopted file or of a directory that
// it moves.
struct Confinement {
  static Confinement to(const Node& file) { return {file.is_new() ? uint64_t{file.inode} : 0}; }
  static Confinement to(const Node& one, const Node& other) {
    return {one.is_new() && other.is_new() ? join_halves(one.inode, other.inode) : 0};
  }

  uint64_t inodes = 0;  // as in arckfs_worker
};

// The only source of a medium that can store. No request may be made while one lives.
class WriteScope {
 public:
  // Returns change(scope), under the grant alone: for pages that no named file has. Or kRetry.
  template <typename Change>
  static Outcome of_grant(Call& call, Change change) {
    WriteScope scope(call, token_of_grant(call.client.leases.grant()));
    return scope.is_good_ ? scope.end(change(scope)) : kRetry;
  }

  WriteScope(const WriteScope&) = delete;
  ~WriteScope() {
    call.client.protection.forbid_stores();
    store_once(call.worker.shared.announced, 0);
    call.step_aside();
  }

  Pool& medium() const { return call.client.pool_; }
  // The stores that will make the change visible, all at once.
  Change& change() const { return call.worker.change_; }
  PageSupply& pages() const { return call.worker.pages; }
  // Makes those stores durably. Several need the log, and very many need overflow pages. kRetry if
  // an eviction came first; none is made then.
  Outcome commit() const {
    if (!change().simple()) return change().empty() ? confirm() : commit_by_log();
    uint64_t& word = change().only_word();
    const uint64_t value = change().only_value();
    change().clear();
    return commit(word, value);
  }
  // The same, for a change that is this one store. The caller has locked the word.
  Outcome commit(uint64_t& word, uint64_t value) const {
    if (!may_store(&word, 1)) [[unlikely]] {
      return kRetry;
    }
    Change::commit_one(medium(), word, value);
    has_happened_ = !evicted() || was_found(call, grant_, value);
    return has_happened_ ? kDone : kRetry;
  }
  // Takes the place of commit() in a change that no one store decides, and that can be made again.
  // If it is done, all that the scope has read was good, and all that it has stored is in the pool.
  Outcome confirm() const {
    has_happened_ = !evicted();
    return has_happened_ ? kDone : kRetry;
  }
  // For a change that has turned out to have happened in some other way.
  void count_as_committed() const { has_happened_ = true; }

  // A change makes sure of all its pages before it stores anything. These three give kRetry if the
  // worker lacks them, and they are then fetched before the next attempt.
  Outcome need_pages(size_t count, arckfs_grant_purpose purpose = ARCKFS_TO_GROW) const {
    const Serial reserve_user = call.client.debts.reserve_user.load(std::memory_order_relaxed);
    const bool must_repay = purpose == ARCKFS_TO_GROW && count != 0 && reserve_user == grant_;
    if (pages().count() >= count && !must_repay) [[likely]] {
      return kDone;
    }
    call.shortage.note(purpose, count);
    return kRetry;
  }
  // `striped` of them are far enough into a file to be spread over the pool's devices.
  Outcome need_pages(size_t count, size_t striped, arckfs_grant_purpose purpose) const {
    if (striped == 0 || !call.client.has_several_devices) [[likely]] {
      return need_pages(count, purpose);
    }
    const size_t have = pages().striped_count();
    if (have < striped && call.shortage.note_stripes(striped)) return kRetry;
    return need_pages(count - std::min(striped, have), purpose);
  }
  Outcome need_log() const {
    if (pages().log != 0) return kDone;
    call.shortage.note(ARCKFS_TO_LOG, 1);
    return kRetry;
  }

  // Whether another lease is held in that mode, in this one's set, and so lasts as long.
  bool covers(Token other, arckfs_lease_mode mode) const {
    return call.client.leases.are_joined(token, other, mode);
  }
  // Whether the module has evicted this client since the scope began. If so, what it has read since
  // may be garbage, and must not be stored outside the pool.
  bool evicted() const {
    cpu::order_loads();
    return call.client.leases.evicted_since(grant_);
  }

  Call& call;
  const Token token;

 protected:
  // Announces the lease, and then checks it. The scope is good if the client has its grant, the
  // lease is still a write lease, and the verifier would judge the change as this caller's user.
  WriteScope(Call& owner, Token lease, Confinement confined = {}) : call(owner), token(lease) {
    Client& client = call.client;
    arckfs_worker& shared = call.worker.shared;
    // A count of changes, above the slot. While it moves, the controller lets the slice go on.
    store_once(shared.progress, (load_once(shared.progress) | 0xffff) + 1 + slot_of(token));
    store_once(shared.confined_to, confined.inodes);
    store_fenced(shared.announced, slot_of(token) + 1);
    client.protection.allow_stores();
    grant_ = client.leases.grant();
    if (grant_ == Serial{} || client.identity.is_changing()) [[unlikely]] {
      call.had_no_grant_ = true;
      return;
    }
    pages().belong_to(grant_);
    lease_ = client.leases.of(token);
    is_good_ = lease_.mode() == ARCKFS_WRITE && call.caller.is_known_to_verifier();
  }

  // What the scope gives, once its change has come to `outcome`.
  Outcome end(Outcome outcome) const {
    if (!evicted()) [[likely]] {
      return outcome;
    }
    call.note_eviction();
    return has_happened_ ? outcome : kRetry;
  }

  Lease lease_{0, kNoToken};
  bool is_good_ = false;

 private:
  class LogReferee;

  // Tells the controller which words are about to decide the change. False if they may come from
  // garbage. The note needs no fence: the controller cuts the thread off before it reads it, so it
  // sees the note if any later store reached the pool.
  bool may_store(const uint64_t* at, size_t words) const {
    store_once(call.worker.shared.deciding, arckfs_deciding(medium().offset_of(at), words));
    return !evicted();
  }
  // For a thread that was evicted as it stored them: whether the controller found these there.
  [[gnu::cold]] static bool was_found(const Call& call, Serial grant,
                                      std::span<const uint64_t> words);
  [[gnu::cold]] static bool was_found(const Call& call, Serial grant, uint64_t word);
  Outcome commit_by_log() const;

  Serial grant_;
  mutable bool has_happened_ = false;
};

// A WriteScope under one file's lease. It holds the locks that it takes until it ends, which is
// after the change is durable, so no thread finds a byte that a crash could take back.
class FileScope : public WriteScope {
 public:
  // Returns change(scope), under the file's write lease, which it gets first. Or kRetry.
  template <typename Change>
  static Outcome of(Call& call, Node& node, Change change) {
    TRY(need_to_write(call, node));
    return under(call, node, node.token, {}, change);
  }
  // The same, for a change that is confined to the file.
  template <typename Change>
  static Outcome within(Call& call, Node& node, Change change) {
    TRY(need_to_write(call, node));
    const Token token = node.token;
    return under(call, node, token, Confinement::to(node), change);
  }
  // The same, under exactly that lease. A caller that has joined other leases to it must not go on
  // under a newer one, which would be in another set.
  template <typename Change>
  static Outcome under(Call& call, Node& node, Token token, Confinement confined, Change change) {
    FileScope scope(call, node, token, confined);
    return scope.is_good_ ? scope.end(change(scope)) : kRetry;
  }
  template <typename Change>
  static Outcome under(Call& call, Node& node, Token token, Change change) {
    return under(call, node, token, {}, change);
  }

  ~FileScope() {
    unlock_range();
    if (file_lock_) file_lock_->unlock();
  }

  arckfs_data_policy policy() const { return lease_.policy(); }
  // Whether the members of a trust group write under this lease too.
  arckfs_holder holder() const { return lease_.holder(); }
  Lease lease() const { return lease_; }
  uint64_t size() const { return load_once(inode.head.size); }

  // Locks the file's size, holes and attributes. It lets go of a range first, since that lock comes
  // later in the order. kRetry if another thread has destroyed the file meanwhile, or as for
  // check_seat(). The lock is held either way, until the scope ends.
  Outcome lock_file() {
    unlock_range();
    file_lock_.emplace(call.file_lock(node)).lock();
    return node.token == token ? check_seat() : kRetry;
  }
  bool has_file_lock() const { return file_lock_.has_value(); }
  // Locks the bytes [from, to), which are not empty. It lets go of any other range first. kRetry as
  // for check_seat().
  Outcome lock_range(uint64_t from, uint64_t to) {
    unlock_range();
    range_lock_.emplace(call.range_lock(node, from, to)).lock();
    return check_seat();
  }

  Node& node;
  arckfs_inode_page& inode;

 private:
  FileScope(Call& owner, Node& file, Token lease, Confinement confined)
      : WriteScope(owner, lease, confined), node(file), inode(owner.client.inode_page(file)) {}

  void unlock_range() {
    if (range_lock_) range_lock_->unlock();
    range_lock_.reset();
  }
  // Follows the taking of a lock. In a trust group, its last holder may have died in mid-change,
  // and left the file half changed. The controller recalls the group's lease before it frees such a
  // lock, so that this gives kRetry; and it grants the next lease only after replaying the change.
  Outcome check_seat() const {
    return holder() == ARCKFS_TRUST_GROUP && !call.client.leases.of(token) ? kRetry : kDone;
  }

  std::optional<FileLock> file_lock_;
  std::optional<RangeLock> range_lock_;
};

// Sets a file's times of modification and change. They are not written back, so a crash may set
// them back until the file is next synced or settled.
inline void touch(Pool& medium, arckfs_inode_head& head, int64_t now) {
  if (load_once(head.mtime_ns) != now) medium.put(head.mtime_ns, now);
  if (load_once(head.ctime_ns) != now) medium.put(head.ctime_ns, now);
}

}  // namespace arckfs_internal::libfs
