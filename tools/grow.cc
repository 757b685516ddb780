// `arckfs grow`: makes a stopped pool larger.
#include <fmt/core.h>

#include "tools/commands.h"
#include "tools/messages.h"
#include "tools/size.h"

namespace arckfs_internal {

int grow_command(const std::string& pool, const GrowOptions& options) {
  Result<Grown> grown = grow_pool(pool, options);
  if (!grown.ok())
    return fail(with_advice(about(pool, grown.failure()), options.bytes), kExitFailure);
  fmt::print("{}: grew from {} to {}\n", printable(pool), format_size(grown->bytes_before),
             format_size(grown->bytes));
  return 0;
}

}  // namespace arckfs_internal
