// Calls that set signal handlers and masks. Two are never blocked; process/signals.cc says why.
#include "frontends/intercept/process/signals.h"

#include "frontends/intercept/dispatch/call.h"
#include "frontends/intercept/process/net.h"

namespace arckfs_internal::preload {
namespace {

long set_action(Call& call) {
  const int signal = call[0];
  const Action* wanted = call[1];
  if (signal <= 0 || signal >= NSIG || call.arguments[3] != sizeof(SignalMask) ||
      (wanted != nullptr && !plausible(wanted))) {
    return kPass;
  }
  const Section section;
  return change_action(signal, wanted, call[2]);
}

long set_signal_mask(Call& call) {
  set_net_in_thread();
  const SignalMask* wanted = call[1];
  if (call.integer(0) == SIG_UNBLOCK || call.arguments[3] != sizeof(SignalMask) ||
      !plausible(wanted) || (*wanted & never_blocked()) == 0) {
    return kPass;
  }
  const SignalMask mask = *wanted & ~never_blocked();
  return kernel(SYS_rt_sigprocmask, call[0], &mask, call[2], sizeof(mask));
}

ROUTES kSignalRoutes =
    std::to_array<Route>({{SYS_rt_sigaction, set_action}, {SYS_rt_sigprocmask, set_signal_mask}});

}  // namespace

}  // namespace arckfs_internal::preload
