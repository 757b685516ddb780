#include "frontends/intercept/calls/twins.h"

#include <dirent.h>

#include <vector>

#include "frontends/common/fields.h"
#include "frontends/intercept/calls/fifo_twins.h"
#include "frontends/intercept/calls/socket_twins.h"
#include "frontends/intercept/process/settings.h"

namespace arckfs_internal::preload {
namespace {

constexpr const char* kTwinDirectory = "/dev/shm/";

bool may_have_twin(const struct stat& status) {
  return S_ISSOCK(status.st_mode) || S_ISFIFO(status.st_mode);
}

// Returns whether it is a twin, and is left.
bool sweep_twin(const std::string& path) {
  const bool is_socket = path.starts_with(kSocketTwinPrefix);
  if (!is_socket && !path.starts_with(kFifoTwinPrefix)) return false;
  struct stat found {};
  if (kernel(SYS_lstat, path.c_str(), &found) < 0) return false;
  const long user = kernel(SYS_geteuid);
  if (found.st_uid != user && user != 0) return true;
  return !(is_socket ? S_ISSOCK(found.st_mode) && sweep_socket_twin(path) : sweep_fifo_twin(path));
}

}  // namespace

std::string twin_path(std::string_view prefix, arckfs_file* node) {
  std::string path(prefix);
  const arckfs_handle& id = libfs::handle_of(node);
  frontends::write_fields(path, frontends::fingerprint(settings->pool), id.inode, id.generation);
  return path;
}

Nursery::Nursery() : path_(std::string(kTwinDirectory) + ".arckfs-") {
  frontends::write_fields(path_, random_word());
  const long made = kernel(SYS_mkdir, path_.c_str(), S_IRWXU);
  if (made == 0) kernel(SYS_chmod, path_.c_str(), S_IRWXU);  // Whatever the umask.
  opened_ = Temporary(made < 0 ? made : kernel(SYS_open, path_.c_str(), O_PATH | O_CLOEXEC));
}

size_t sweep_twins() {
  size_t left = 0;
  for_each_host_name(kTwinDirectory, [&](std::string_view name) {
    if (sweep_twin(std::string(kTwinDirectory).append(name))) ++left;
  });
  return left;
}

bool for_each_host_name(const char* path, const std::function<void(std::string_view)>& visit) {
  const Temporary directory(kernel(SYS_open, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  std::vector<char> entries(size_t{16} << 10);
  long bytes = 0;
  while ((bytes = kernel(SYS_getdents64, directory.get(), entries.data(), entries.size())) > 0) {
    for (long at = 0; at < bytes;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&entries[at]);
      visit(entry->d_name);
      at += entry->d_reclen;
    }
  }
  return bytes == 0;
}

int open_node(const Place& place, int flags, FileRef& out) {
  arckfs_file* node = nullptr;
  const int result =
      *place.path == '\0' && ((flags | place.flags) & AT_EMPTY_PATH) != 0
          ? arckfs_reopen(place.directory, O_PATH, &node)
          : arckfs_open(place.directory, place.path,
                        O_PATH | ((flags & kNoFollow) != 0 ? O_NOFOLLOW : 0), 0, &node);
  if (result == 0) out = FileRef::wrap(node);
  return result;
}

FileRef find_twinned(const Place& place, int flags, struct stat& status) {
  flags = (flags & (kNoFollow | AT_EMPTY_PATH)) | place.flags;
  FileRef node;
  if (arckfs_stat(place.directory, place.path, &status, flags) < 0 || !may_have_twin(status) ||
      open_node(place, flags, node) < 0 || arckfs_fstat(node.get(), &status) < 0) {
    return {};
  }
  return may_have_twin(status) ? std::move(node) : FileRef();
}

void update_twin(arckfs_file* node, const struct stat& before) {
  const libfs::Uninterruptible scope;
  if (S_ISSOCK(before.st_mode)) {
    update_socket_twin(node, before.st_uid);
  } else {
    update_fifo_twin(node, before.st_uid);
  }
}

int unlink_with_twin(const Place& place, int flags) {
  struct stat status;
  const FileRef node = uses_twins.load(std::memory_order_relaxed)
                           ? find_twinned(place, kNoFollow, status)
                           : FileRef();
  const int result = arckfs_unlink(place.directory, place.path, flags);
  if (!node || result != 0 || status.st_nlink != 1) return result;
  if (S_ISSOCK(status.st_mode)) {
    kernel(SYS_unlink, twin_path(kSocketTwinPrefix, node.get()).c_str());
  } else {
    // One that is in use stays, for an open that has already found the node.
    sweep_fifo_twin(twin_path(kFifoTwinPrefix, node.get()));
  }
  return 0;
}

}  // namespace arckfs_internal::preload
