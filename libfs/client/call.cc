#include "libfs/client/call.h"

namespace arckfs_internal::libfs {

namespace {

constexpr int64_t kNoMemoryNs = 1'000'000;  // before a request that must be made is made again

// A call that a front end makes again, once it has run handlers, keeps its place among its rivals.
uint64_t take_seniority() {
  constexpr int64_t kSoonNs = 50'000'000;
  const int64_t now = now_ns(CLOCK_MONOTONIC);
  if (thread_waits.ended_ns == 0) return now;
  return now - std::exchange(thread_waits.ended_ns, 0) < kSoonNs ? thread_waits.seniority_ns : now;
}

uint64_t subject_of(const arckfs_request& request) {
  return join_halves(request.op == ARCKFS_OP_LEASE ? request.lease.file.inode : 0, request.op);
}

}  // namespace

// Only a front end can have a call wait for room, since it must first give its worker back.
void Call::send(const arckfs_request& request, arckfs_reply& reply) {
  const bool counts =
      thread_waits.mode == Waits::kMayEnd && !single_threaded() && !waits_for_lock(request);
  if (counts && !client.admission.enter(worker.number, subject_of(request))) {
    thread_waits.mode = Waits::kEndedForRoom;
    thread_waits.subject = subject_of(request);
  }
  if (thread_waits.have_ended()) {
    reply = {};
    reply.result = -EINTR;
    return;
  }
  client.channel->request(worker.number, request, reply);
  if (counts) client.admission.leave(worker.number, true);
  if (thread_waits.mode == Waits::kEndedToRestart && !waits_for_lock(request)) {
    thread_waits.ended_ns = now_ns(CLOCK_MONOTONIC);
    thread_waits.seniority_ns = load_once(worker.shared.call);
  }
}

Outcome Call::request(const arckfs_request& request, arckfs_reply& reply) {
  if (!std::exchange(has_asked_, true)) store_once(worker.shared.call, take_seniority());
  send(request, reply);
  if (reply.result == -EIO && pool.failed()) reply.result = -pool.error();
  // The module has seen the process's credentials change. The next attempt identifies it anew.
  if (reply.result == -EKEYEXPIRED) {
    caller.note_new_user();
    reply.result = -EAGAIN;
  }
  return Outcome(reply.result);
}

void Call::nudge() const {
  store_once(worker.shared.awaited, 0);
  client.channel->nudge(ARCKFS_STEPPED_ASIDE);
}

Outcome Call::ask_verifier(const arckfs_request& request, arckfs_finding* finding) {
  arckfs_reply reply;
  const Outcome answer = this->request(request, reply);
  if (finding != nullptr) *finding = reply.finding;
  const bool stale =
      answer == fail(EAGAIN) || answer == fail(ESTALE) || answer == fail(EKEYREJECTED);
  return stale ? kRetry : answer;
}

// The reply counts the client's rollbacks. Of the threads that see a new count, one reports it.
Outcome Call::report_rollback(const arckfs_reply& reply) {
  std::atomic<uint64_t>& reported = client.rollbacks_reported;
  for (uint64_t before = reported; before < reply.rollbacks;) {
    if (reported.compare_exchange_weak(before, reply.rollbacks)) return fail(EUCLEAN);
  }
  return Outcome(reply.result);
}

arckfs_reply Call::settle_quietly(Token token) {
  arckfs_request commit = new_request(ARCKFS_OP_COMMIT);
  commit.tokens[0] = bits_of(token);
  arckfs_reply reply;
  std::ignore = request(commit, reply);
  return reply;
}

Outcome Call::surrender(bool forget_read_leases) {
  arckfs_request surrender = new_request(ARCKFS_OP_SURRENDER);
  surrender.forget = forget_read_leases ? 1 : 0;
  arckfs_reply reply;
  client.debts.unsettled_frees = 0;
  return request(surrender, reply);
}

void Call::note_unsettled_frees(Token token, uint64_t pages) {
  constexpr uint64_t kMostPages = 16384;
  std::atomic<uint64_t>& frees = client.debts.unsettled_frees;
  if (settle_afterwards_ != kNoToken || (frees += pages) < kMostPages) return;
  frees = 1;  // not zero, which would say that no other set has any
  settle_afterwards_ = token;
  worker.has_chores = true;
}

bool Call::note_gone(const Node& node) {
  if (std::ranges::count(gone_, &node) != 0) return false;
  gone_ = {&node, gone_[0]};
  return true;
}

// A change that was cut short may have left stores listed, and pages.
void Call::note_eviction() {
  evicted_ = worker.has_chores = true;
  worker.change_.clear();
  worker.dropped.clear();
}

// Follows an attempt that did not succeed, or that left chores. Returns kRetry once the next
// attempt is worth making, and otherwise the call's outcome.
Outcome Call::conclude(Outcome outcome) {
  now_ = 0;
  if (pool.failed()) return fail(pool.error());
  if (std::exchange(evicted_, false)) {
    evictions_ += evictions_ != UINT8_MAX ? 1 : 0;
    // What an evicted attempt committed is whole and durable only once the controller has replayed
    // its log and settled it. No request is answered before that, so this one asks for nothing.
    std::optional<Uninterruptible> has_happened;
    if (outcome != kRetry) has_happened.emplace();
    arckfs_reply reply;
    while ((reply = settle_quietly(kNoToken)).result == -ENOMEM && has_happened)
      sleep_ns(kNoMemoryNs);
    TRY(Outcome(reply.result));
  }
  outcome = caller.conclude(*this, outcome);
  if (outcome == kRetry) {
    outcome = prepare_next_attempt();
  } else if (std::exchange(worker.has_chores, false)) {
    // Only once the call is over. Under ARCKFS_COPY_FIRST an attempt may swap pages for copies and
    // then retry; settling would make those old pages again, to be copied for ever.
    if (settle_afterwards_ != kNoToken) settle_quietly(std::exchange(settle_afterwards_, kNoToken));
    client.nodes.trim(*this);
  }
  return outcome == fail(ENOSPC) ? shortage.make_room(*this) : outcome;
}

// Gets what the last attempt lacked. Returns kRetry or an error.
Outcome Call::prepare_next_attempt() {
  // The most senior call always finishes, so only a damaged pool can contradict itself this often.
  constexpr int kMostAttempts = 1 << 16;
  constexpr int kAttemptsPerYield = 1 << 12;
  if (++attempts_ == kMostAttempts) return fail(EIO);
  if (attempts_ % kAttemptsPerYield == 0) sched_yield();
  if (std::exchange(had_no_grant_, false)) {
    TRY(client.identity.await_change(*this));
    // The controller renews the grant before it answers any request, so this one asks for nothing.
    if (client.leases.grant() == Serial{}) TRY(Outcome(settle_quietly(kNoToken).result));
  }
  TRY(shortage.relieve(*this));
  return kRetry;
}

}  // namespace arckfs_internal::libfs
