// The module as user space finds it: by the nodes that it makes in /dev.
#pragma once

#include <optional>
#include <string>

#include "controller/abi/ioctl.h"
#include "corestate/base/mapping.h"

namespace arckfs_internal::controller {

// The node through which the module serves, or would serve, a pool that is named by that node or by
// its DAX device.
std::optional<std::string> node_of(const std::string& pool);
// The DAX device of a pool that is named by its node. Any other path is left as it is.
std::string medium_of(const std::string& pool);

// The locks that keep a DAX device's users apart are those of its node. So this fails for any node
// but the one that the kernel made, wherever that is mounted. It passes whatever is no DAX device.
Status refuse_second_node(const Descriptor& fd);

inline constexpr const char* kOtherModule = "the kernel module is of another version of ArckFS";

Result<Descriptor> open_module();
// Has the module give up a DAX device. Says whether it had it.
Result<bool> stop_in_module(dev_t device, unsigned long how = ARCKFS_IOC_STOP);

}  // namespace arckfs_internal::controller
