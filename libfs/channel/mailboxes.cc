#include "libfs/channel/mailboxes.h"

#include <sched.h>

#include <algorithm>

#include "corestate/medium/cpu.h"
#include "libfs/channel/channel.h"

namespace arckfs_internal::libfs {
namespace {

constexpr int64_t kReplySpinNs = 80'000;
// A sleeper looks at the verifier after the first of these, and then ever more seldom. The last is
// for one that the verifier's death wakes anyway.
constexpr int64_t kFirstLookNs = 5'000'000;
constexpr int64_t kLastLookNs = kNanosecondsPerSecond;
constexpr int64_t kLastWatchingLookNs = 20 * kNanosecondsPerSecond;
// A verifier that takes longer than this over a withdrawal is stopped, hung or carrying it out.
constexpr int64_t kWithdrawalNs = 50'000'000;

bool has_bit(const uint64_t* words, uint32_t bit) {
  return (load_once(words[bit / 64]) >> bit % 64 & 1) != 0;
}

bool is_answered(const hosted::Mailbox& mailbox) {
  return load_once(mailbox.answered) == low_half(mailbox.posted);
}

void refuse(arckfs_reply& reply, int result) {
  reply = {};
  reply.result = result;
}

}  // namespace

void Mailboxes::ring() {
  header_.pending.add(client_);
  header_.ring();
}

void Mailboxes::post(uint32_t worker) {
  hosted::set_bit(area_.pending, worker);
  ring();
}

// A waiter may be asleep for what this tells of, and nobody else may come to start a verifier.
void Mailboxes::nudge(arckfs_nudge what) {
  __atomic_fetch_or(&area_.nudges, what, __ATOMIC_SEQ_CST);
  ring();
  if (!header_.pulse.is_on()) header_.pulse.wake_a_watcher();
}

void Mailboxes::request(uint32_t worker, const arckfs_request& request, arckfs_reply& reply) {
  hosted::Mailbox& mailbox = area_.mailboxes[worker];
  // A request that was given up on may still be served, so its mailbox is not reused until then.
  if (!is_answered(mailbox)) [[unlikely]] {
    Wait wait = wait_for(request);
    const End end = await(worker, wait);
    if (end != End::kAnswered) return refuse(reply, end == End::kTimeIsUp ? wait.end() : -EIO);
  }
  // If the verifier has carried out the last in spite of its withdrawal, then it is slow and not
  // hung. A call that abandoned each of its requests would never finish.
  const bool is_slow = mailbox.withdrawn == low_half(mailbox.posted) &&
                       mailbox.request.op == request.op && mailbox.reply.result != -EINTR;
  cpu::copy(&mailbox.request, &request, arckfs_request_bytes(request.op));
  store_once(mailbox.processor, sched_getcpu());
  store_once(mailbox.posted, mailbox.posted + 1);
  post(worker);
  if (waits_for_lock(request) || !spin(mailbox)) {
    Wait wait = wait_for(request);
    End end = await(worker, wait);
    if (end == End::kTimeIsUp) end = take_back(worker, !is_slow && can_be_abandoned(request));
    if (end == End::kVerifierLost) return refuse(reply, -EIO);
    if (end == End::kTimeIsUp || mailbox.reply.result == -EINTR) return refuse(reply, wait.end());
  }
  cpu::copy(&reply, &mailbox.reply, arckfs_reply_bytes(request.op));
}

void Mailboxes::withdraw(uint32_t worker) {
  if (!is_answered(area_.mailboxes[worker])) take_back(worker, false);
}

Mailboxes::End Mailboxes::take_back(uint32_t worker, bool may_abandon) {
  hosted::Mailbox& mailbox = area_.mailboxes[worker];
  const uint32_t sequence = low_half(mailbox.posted);
  store_fenced(mailbox.withdrawn, sequence);
  post(worker);
  const Uninterruptible scope;
  Wait wait;
  const End end = await(worker, wait, now_ns(CLOCK_MONOTONIC) + kWithdrawalNs);
  // The verifier marks a request before it acts on it, and then looks for a withdrawal. It may have
  // answered and cleared the mark just now.
  const bool is_void = load_once(mailbox.in_hand) != sequence && !is_answered(mailbox);
  return end != End::kTimeIsUp || may_abandon || is_void ? end : await(worker, wait);
}

bool Mailboxes::spin(const hosted::Mailbox& mailbox) const {
  const uint32_t sequence = low_half(mailbox.posted);
  const int64_t start_ns = now_ns(CLOCK_MONOTONIC);
  const auto worth_spinning = [&] {
    return load_once(header_.processor) != load_once(mailbox.processor) &&
           now_ns(CLOCK_MONOTONIC) - start_ns < kReplySpinNs;
  };
  for (unsigned spins = 1; spins % 16 != 0 || worth_spinning(); ++spins) {
    if (load_once(mailbox.answered) == sequence) return true;
    cpu::relax();
  }
  return false;
}

Mailboxes::End Mailboxes::await(uint32_t worker, Wait& wait, int64_t until_ns) {
  hosted::Mailbox& mailbox = area_.mailboxes[worker];
  hosted::Pulse& pulse = header_.pulse;
  const uint32_t sequence = low_half(mailbox.posted);
  int64_t now = now_ns(CLOCK_MONOTONIC);
  int64_t alive_ns = now;  // when the verifier last was, as far as this thread knows
  int64_t pause_ns = kFirstLookNs;
  int64_t look_ns = now + pause_ns;
  bool watches = false;
  uint32_t living = 0;  // the word of the verifier that it watches
  End end = End::kTimeIsUp;
  store_fenced(mailbox.sleeping, 1);
  while (load_once(mailbox.answered) != sequence && now < std::min(until_ns, wait.due_ns())) {
    wait.sleep({&mailbox.answered, sequence - 1}, std::min(look_ns, until_ns),
               watches ? Wait::Word{&pulse.word, living} : Wait::Word{});
    if (load_once(mailbox.answered) == sequence) break;
    now = now_ns(CLOCK_MONOTONIC);
    if (watches && load_once(pulse.word) != living) {
      // Its locks go a moment later, and a service manager may be starting the next.
      watches = false;
      alive_ns = now;
      look_ns = now + (pause_ns = kFirstLookNs);
    }
    if (now < look_ns) continue;
    if (!check_verifier(worker, now - alive_ns)) {
      end = End::kVerifierLost;
      break;
    }
    living = load_once(pulse.word);
    const bool is_on = hosted::Pulse::is_on(living);
    watches = is_on && Wait::watches_two_words();
    if (is_on) alive_ns = now;
    pause_ns = std::min(pause_ns * (is_on ? 8 : 2), watches ? kLastWatchingLookNs : kLastLookNs);
    look_ns = now + pause_ns;
  }
  store_once(mailbox.sleeping, 0);
  // A death wakes only one sleeper, which must not leave without passing that on.
  if (!pulse.is_on()) pulse.wake_a_watcher();
  return load_once(mailbox.answered) == sequence ? End::kAnswered : end;
}

bool Mailboxes::check_verifier(uint32_t worker, int64_t waited_ns) {
  if (header_.pulse.is_on()) {
    // Whoever cleared that word may have died before waking anyone.
    if (has_bit(area_.pending, worker)) wake(header_.sleeping);
    return true;
  }
  const bool is_hopeful = revive_(waited_ns);
  // Another process may be able to start one.
  if (!header_.pulse.is_on()) header_.pulse.wake_a_watcher();
  return is_hopeful;
}

}  // namespace arckfs_internal::libfs
