#include "libfs/channel/mailboxes.h"

#include <sched.h>

#include <algorithm>

#include "corestate/medium/cpu.h"

namespace arckfs_internal::libfs {
namespace {

constexpr int64_t kReplySpinNs = 80'000;
constexpr int64_t kFirstLateNs = 5'000'000;  // then ask whether the verifier is alive
constexpr int64_t kLastLateNs = 500'000'000;

void set_bit(uint64_t* words, uint32_t bit) {
  __atomic_fetch_or(&words[bit / 64], uint64_t{1} << bit % 64, __ATOMIC_SEQ_CST);
}

}  // namespace

void Mailboxes::ring() {
  set_bit(header_.pending, client_);
  header_.ring();
}

void Mailboxes::nudge(arckfs_nudge what) {
  __atomic_fetch_or(&area_.nudges, what, __ATOMIC_SEQ_CST);
  ring();
}

void Mailboxes::request(uint32_t worker, const arckfs_request& request, arckfs_reply& reply) {
  hosted::Mailbox& mailbox = area_.mailboxes[worker];
  // A request that was given up on may still be served, so its mailbox is never reused.
  if (load_once(mailbox.answered) == low_half(mailbox.posted)) {
    const uint64_t sequence = mailbox.posted + 1;
    cpu::copy(&mailbox.request, &request, hosted::request_bytes(request.op));
    store_once(mailbox.processor, sched_getcpu());
    store_once(mailbox.posted, sequence);
    set_bit(area_.pending, worker);
    ring();
    if (await(mailbox, low_half(sequence))) {
      return cpu::copy(&reply, &mailbox.reply, hosted::reply_bytes(request.op));
    }
  } else if (await(mailbox, low_half(mailbox.posted))) {
    return this->request(worker, request, reply);
  }
  reply = {};
  reply.result = -EIO;
}

bool Mailboxes::await(hosted::Mailbox& mailbox, uint32_t sequence) {
  const int64_t start_ns = now_ns(CLOCK_MONOTONIC);
  const auto worth_spinning = [&] {
    return load_once(header_.processor) != load_once(mailbox.processor) &&
           now_ns(CLOCK_MONOTONIC) - start_ns < kReplySpinNs;
  };
  for (unsigned spins = 1; spins % 16 != 0 || worth_spinning(); ++spins) {
    if (load_once(mailbox.answered) == sequence) return true;
    cpu::relax();
  }
  store_fenced(mailbox.sleeping, 1);
  bool hopeful = true;
  for (int64_t doubt_ns = kFirstLateNs; hopeful && load_once(mailbox.answered) != sequence;) {
    const int64_t asleep_ns = now_ns(CLOCK_MONOTONIC);
    // Signals that keep ending the wait early must not put the doubt off for ever.
    for (int64_t left_ns = doubt_ns; left_ns > 0 && load_once(mailbox.answered) != sequence;
         left_ns = asleep_ns + doubt_ns - now_ns(CLOCK_MONOTONIC)) {
      wait_on(mailbox.answered, sequence - 1, left_ns);
    }
    hopeful = load_once(mailbox.answered) == sequence || revive_(asleep_ns - start_ns);
    doubt_ns = std::min(doubt_ns * 2, kLastLateNs);
  }
  store_once(mailbox.sleeping, 0);
  return load_once(mailbox.answered) == sequence;
}

}  // namespace arckfs_internal::libfs
