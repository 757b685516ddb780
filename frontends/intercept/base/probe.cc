#include "frontends/intercept/base/probe.h"

#include <span>

#include "frontends/intercept/base/system.h"

namespace arckfs_internal::preload {

// Each field is the distance from itself to an instruction.
struct Probe {
  int32_t access;
  int32_t failure;
};

// The linker defines these two.
[[gnu::visibility("hidden"),
  gnu::weak]] extern const Probe kFirstProbe[] asm("__start_arckfs_probes");
[[gnu::visibility("hidden"),
  gnu::weak]] extern const Probe kEndOfProbes[] asm("__stop_arckfs_probes");

bool fail_probe(ucontext_t& context) {
  greg_t& next = context.uc_mcontext.gregs[REG_RIP];
  for (const Probe& probe : std::span(+kFirstProbe, +kEndOfProbes)) {
    if (next != to_word(&probe.access) + probe.access) continue;
    next = to_word(&probe.failure) + probe.failure;
    return true;
  }
  return false;
}

}  // namespace arckfs_internal::preload
