// USDT probes for `arckfs top`: the hosted controller's counterparts of the tracepoints in
// controller/kernel/trace.h. `pool` is the st_dev of its files. An idle one is a no-op instruction.
#pragma once

#define STAP_SDT_ARG_CONSTRAINT r  // libbpf cannot read every form of memory operand
#include <sys/sdt.h>

#include <cstdint>

namespace arckfs_internal::hosted::probe {

inline void request(uint64_t pool, uint64_t pid) { STAP_PROBE2(arckfs, request, pool, pid); }

inline void recall_wait(uint64_t pool, uint64_t pid, uint64_t inode, uint64_t ns) {
  STAP_PROBE4(arckfs, recall_wait, pool, pid, inode, ns);
}

inline void settle(uint64_t pool, uint64_t pid, uint64_t inode, uint64_t handoff,
                   uint64_t rolled_back, uint64_t ns) {
  STAP_PROBE6(arckfs, settle, pool, pid, inode, handoff, rolled_back, ns);
}

}  // namespace arckfs_internal::hosted::probe
