// `arckfs stop`: ends a pool's verifier now, rather than when it has been idle for a while.
#include "controller/rendezvous/stop.h"

#include <fmt/core.h>

#include "controller/rendezvous/node.h"
#include "tools/base/messages.h"
#include "tools/commands.h"
#include "tools/pool/holders.h"
#include "verifier/daemon/log.h"

namespace arckfs_internal::tools {
namespace {

// The log is read while the pool is locked, so none of its files is that of a verifier which has
// started since, and may yet add to it.
Result<bool> stop_and_read_log(const std::string& pool, service::PoolLog& log) {
  const std::string medium = controller::medium_of(pool);
  ASSIGN_OR_RETURN(file, hosted::PoolFile::open(medium));
  Result<bool> was_running = controller::take_out_of_service(medium, file.fd);
  if (was_running.ok()) log = service::read_log(file);
  return was_running;
}

}  // namespace

int stop_command(const std::string& pool) {
  service::PoolLog log;
  Result<bool> was_running = stop_and_read_log(pool, log);
  if (!was_running.ok()) {
    return fail(about(pool, with_holders(was_running.failure(), pool)), kExitFailure);
  }
  take_log(log);
  fmt::print("{}: {}\n", printable(pool), *was_running ? "stopped" : "already stopped");
  return 0;
}

}  // namespace arckfs_internal::tools
