#include "libfs/client/channel.h"

namespace arckfs_internal {

Result<std::unique_ptr<Connector>> connector_for(const char* pool) {
  return hosted_connector(pool);
}

}  // namespace arckfs_internal
