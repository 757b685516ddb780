// Picks the controller. A DAX device that the module is not serving is hosted, like a file.
#include "controller/rendezvous/node.h"
#include "libfs/channel/channel.h"

namespace arckfs_internal::libfs {

Result<std::unique_ptr<Connector>> connector_for(const char* pool) {
  const std::optional<std::string> node = controller::node_of(pool);
  const bool in_kernel =
      node && (access(node->c_str(), F_OK) == 0 || controller::medium_of(pool) != pool);
  return in_kernel ? kernel_connector(*node) : hosted_connector(pool);
}

}  // namespace arckfs_internal::libfs
