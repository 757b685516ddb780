#include "verifier/service.h"

#include <absl/strings/escaping.h>
#include <syslog.h>

#include "corestate/views/rules.h"
#include "verifier/locate.h"
#include "verifier/log.h"

namespace arckfs_internal {

void log_rollback(const Pool& pool, const arckfs_geometry& geometry,
                  const arckfs_rollback_record& rollback) {
  const std::optional<std::string> path = locate(pool, geometry, rollback.inode);
  const std::string file = path ? '"' + absl::CHexEscape(*path) + '"' : "a new or unnamed file";
  syslog(LOG_WARNING, "rolled back %s (inode %u), written by pid %u, uid %u: %s", file.c_str(),
         rollback.inode, rollback.pid, rollback.uid, name_of(static_cast<Rule>(rollback.rule)));
  LogWriter::flush();  // before the offender hears of it
}

}  // namespace arckfs_internal
