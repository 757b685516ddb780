// The change time of an adopted file that is renamed, or loses one of several names. Its client
// holds only a claim on it, and so lists the time for the controller to store.
#pragma once

#include "libfs/client/call.h"

namespace arckfs_internal::libfs {

inline uint32_t stamp_index(Token token) { return slot_of(token) % ARCKFS_MAX_STAMPS; }

// Reserves the entry in which stamp() will list the file's time. Leases share entries, by slot, so
// it may have to settle another file first. Call it with the claim in hand, before announcing.
inline Outcome reserve_stamp(Call& call, const Node& file) {
  constexpr uint32_t kStep = kPageBytes / sizeof(arckfs_stamp);
  const Token token = file.token;
  if (is_for_new_file(token)) return kDone;
  arckfs_control& control = call.client.control;
  const uint32_t index = stamp_index(token);
  const uint32_t needed = (index / kStep + 1) * kStep;
  for (uint32_t used = load_once(control.stamps_used); used <= index;) {
    if (!populate(control.stamps, needed * sizeof(arckfs_stamp))) return fail(ENOMEM);
    if (std::atomic_ref(control.stamps_used).compare_exchange_strong(used, needed)) break;
  }
  const std::atomic_ref entry(control.stamps[index].token);
  uint64_t other = 0;
  if (entry.compare_exchange_strong(other, bits_of(token)) || other == bits_of(token)) return kDone;
  // Another file has the entry, and settling that file frees it. If the entry is still taken
  // afterwards, it was reserved for a lease that had ended already, and means nothing.
  const Outcome settled = call.settle(Token{other});
  if (entry.load() == other) store_once(control.stamps[index].time_ns, 0);
  entry.compare_exchange_strong(other, 0);
  return settled.ok() ? kRetry : settled;
}

// Moves the file's change time: in its node, and in its entry if it has one. Call it in a
// WriteScope, under the node's lock.
inline void stamp(Call& call, Node& file) {
  file.ctime_ns = std::max<int64_t>(file.ctime_ns, call.now());
  arckfs_control& control = call.client.control;
  const uint32_t index = stamp_index(file.token);
  if (index < load_once(control.stamps_used) &&
      load_once(control.stamps[index].token) == bits_of(file.token)) {
    store_once(control.stamps[index].time_ns, file.ctime_ns);
  }
}

}  // namespace arckfs_internal::libfs
