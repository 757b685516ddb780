// `arckfs stop`: ends a pool's verifier now, rather than when it has been idle for a while.
#include "controller/rendezvous/stop.h"

#include <fmt/core.h>

#include "tools/commands.h"
#include "tools/holders.h"
#include "tools/messages.h"

namespace arckfs_internal {

int stop_command(const NamedPool& named) {
  Result<std::string> pool = choose_pool(named);
  if (!pool.ok()) return fail(pool.failure(), kExitFailure);
  Result<bool> was_running = stop_verifier(*pool);
  if (!was_running.ok()) {
    return fail(about(*pool, with_holders(was_running.failure(), *pool)), kExitFailure);
  }
  take_log(*pool);
  fmt::print("{}: {}\n", printable(*pool), *was_running ? "stopped" : "already stopped");
  return 0;
}

}  // namespace arckfs_internal
