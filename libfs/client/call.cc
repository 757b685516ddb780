#include "libfs/client/call.h"

namespace arckfs_internal::libfs {

Outcome Call::request(const arckfs_request& request, arckfs_reply& reply) {
  if (!std::exchange(has_asked_, true)) store_once(worker.shared.call, now_ns(CLOCK_MONOTONIC));
  client.channel->request(worker.number, request, reply);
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

// Follows an attempt that did not succeed, or that left chores. Returns kRetry once the next
// attempt is worth making, and otherwise the call's outcome.
Outcome Call::conclude(Outcome outcome) {
  now_ = 0;
  if (pool.failed()) return fail(pool.error());
  outcome = caller.conclude(*this, outcome);
  // Nobody can tell how much of an evicted attempt reached the pool.
  if (std::exchange(evicted_, false) && outcome != kRetry) return fail(EIO);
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
    // A thread that is changing the client's user holds this lock until it has done.
    if (const auto wait = client.identity.lock(*this); client.identity.is_changing()) {
      return fail(EIO);  // the change of user has failed
    }
    // The controller renews the grant before it answers any request, so this one asks for nothing.
    if (client.leases.grant() == Serial{}) TRY(Outcome(settle_quietly(kNoToken).result));
  }
  TRY(shortage.relieve(*this));
  return kRetry;
}

}  // namespace arckfs_internal::libfs
