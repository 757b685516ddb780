#include "controller/rendezvous/node.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <climits>

#include "controller/rendezvous/proc_files.h"

namespace arckfs_internal::controller {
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

// Empty unless the mount is of the file system in which the kernel makes its nodes.
Result<std::string> root_in_devtmpfs(uint64_t mount) {
  const std::string text = "\n" + read_and_close(open_to_read("/proc/self/mountinfo"));
  if (text.size() == 1) return system_failure("cannot read /proc/self/mountinfo");
  const size_t start = text.find("\n" + std::to_string(mount) + " ");
  if (start == text.npos) return std::string();
  const std::string line = text.substr(start, text.find('\n', start + 1) - start);
  const size_t root = line.find('/');
  const bool is_devtmpfs = line.find(" - devtmpfs ") != line.npos && root != line.npos;
  return is_devtmpfs ? line.substr(root, line.find(' ', root) - root) : std::string();
}

// Whether the file has that name, at the top of a mount.
bool is_at_top_as(const Descriptor& fd, const std::string& name) {
  std::string path(PATH_MAX, '\0');
  const std::string link = "/proc/self/fd/" + std::to_string(fd.get());
  path.resize(std::max<ssize_t>(readlink(link.c_str(), path.data(), path.size()), 0));
  if (!path.ends_with(name)) return false;
  path.resize(path.size() - name.size() + 1);
  struct statx directory {};
  return statx(AT_FDCWD, path.c_str(), 0, 0, &directory) == 0 &&
         (directory.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

}  // namespace

Status refuse_second_node(const Descriptor& fd) {
  struct stat info {};
  struct statx place {};
  if (fstat(fd.get(), &info) != 0 || !is_dax_device(info)) return kOk;
  if (statx(fd.get(), "", AT_EMPTY_PATH, STATX_MNT_ID, &place) != 0) {
    return system_failure("cannot examine the pool");
  }
  const std::string root = VALUE_OR_RETURN(root_in_devtmpfs(place.stx_mnt_id));
  const std::string name = "/" + dax_name(info);
  if (root == name || (root == "/" && is_at_top_as(fd, name))) return kOk;
  return Failure{EMEDIUMTYPE,
                 "this is a second node of its device, whose users could not be kept "
                 "apart from those of the first; use, or bind-mount, the host's /dev" +
                     name};
}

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
  const Descriptor control = VALUE_OR_RETURN(open_module());
  if (ioctl(control.get(), how, device) == 0) return true;
  if (errno == ENODEV) return false;
  if (errno == EBUSY) return Failure{EBUSY, "the pool is in use"};
  return system_failure("cannot stop the pool");
}

}  // namespace arckfs_internal::controller
