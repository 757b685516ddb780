// Calls that set signal handlers and masks. Three are never blocked; preload/signals.cc says why.
#include "frontends/intercept/process/signals.h"

#include "frontends/intercept/base/user_memory.h"
#include "frontends/intercept/dispatch/call.h"
#include "frontends/intercept/process/net.h"

namespace arckfs_internal::preload {
namespace {

long set_action(Call& call) {
  const int signal = call[0];
  const Action* wanted = call[1];
  Action* const previous = call[2];
  if (signal <= 0 || signal >= NSIG || call.arguments[3] != sizeof(SignalMask) ||
      (wanted != nullptr && !readable(wanted, sizeof(Action)))) {
    return kPass;
  }
  const bool can_answer = previous != nullptr && writable(previous, sizeof(Action));
  const Section section;
  const long result = change_action(signal, wanted, can_answer ? previous : nullptr);
  return result == 0 && previous != nullptr && !can_answer ? -EFAULT : result;
}

long set_signal_mask(Call& call) {
  set_net_in_thread();
  const SignalMask* wanted = call[1];
  if (call.integer(0) == SIG_UNBLOCK || call.arguments[3] != sizeof(SignalMask) ||
      !readable(wanted, sizeof(*wanted)) || (*wanted & never_blocked()) == 0) {
    return kPass;
  }
  const SignalMask mask = *wanted & ~never_blocked();
  Call changed = call;
  changed.arguments[1] = to_word(&mask);
  return changed.to_kernel();
}

ROUTES kSignalRoutes =
    std::to_array<Route>({{SYS_rt_sigaction, set_action}, {SYS_rt_sigprocmask, set_signal_mask}});

}  // namespace

}  // namespace arckfs_internal::preload
