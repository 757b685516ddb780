#include "controller/rendezvous/node.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <array>
#include <climits>

namespace arckfs_internal {
namespace {

constexpr std::string_view kNodes = "/dev/" ARCKFS_NODE_PREFIX;
constexpr std::string_view kNodeName = "/" ARCKFS_NODE_PREFIX "dax";

// A node is there only while its pool is served, and a container may have it anywhere.
std::optional<std::string> as_node(const std::string& pool) {
  std::array<char, PATH_MAX> real{};
  struct stat info {};
  if (stat(pool.c_str(), &info) != 0) {
    return pool.starts_with("/dev" + std::string(kNodeName)) ? std::optional(pool) : std::nullopt;
  }
  if (!S_ISCHR(info.st_mode) || realpath(pool.c_str(), real.data()) == nullptr ||
      !std::string_view(std::strrchr(real.data(), '/')).starts_with(kNodeName)) {
    return {};
  }
  return real.data();
}

}  // namespace

std::optional<std::string> node_of(const std::string& pool) {
  struct stat info {};
  if (stat(pool.c_str(), &info) == 0 && is_dax_device(info)) {
    return std::string(kNodes) + dax_name(info);
  }
  return as_node(pool);
}

std::string medium_of(const std::string& pool) {
  const std::optional<std::string> node = as_node(pool);
  return node ? "/dev/" + node->substr(node->rfind('/') + sizeof ARCKFS_NODE_PREFIX) : pool;
}

Result<Descriptor> open_module() {
  Descriptor control(open("/dev/" ARCKFS_CONTROL_NODE, O_RDWR | O_CLOEXEC));
  if (control.valid()) return control;
  if (errno == ENOENT) return Failure{ENOENT, "the kernel module arckfs is not loaded"};
  return system_failure("cannot open /dev/" ARCKFS_CONTROL_NODE);
}

Result<bool> stop_in_module(dev_t device, unsigned long how) {
  Result<Descriptor> control = open_module();
  if (!control.ok()) return control.failure();
  if (ioctl(control->get(), how, device) == 0) return true;
  if (errno == ENODEV) return false;
  if (errno == EBUSY) return Failure{EBUSY, "the pool is in use"};
  return system_failure("cannot stop the pool");
}

}  // namespace arckfs_internal
