// Attaches the pool. It is never detached: a process's end settles what it held.
#include "frontends/intercept/process/pool.h"

#include <cerrno>
#include <utility>

#include "controller/rendezvous/truncation.h"
#include "frontends/common/mount_protocol.h"
#include "frontends/intercept/process/bare_threads.h"
#include "frontends/intercept/process/process.h"
#include "frontends/intercept/process/settings.h"
#include "frontends/intercept/process/signals.h"

namespace arckfs_internal::preload {

int Pool::attach_slowly() {
  const Guard guard(attach_lock_);
  if (fs() != nullptr) return 0;
  const Plugin& plugin = settings->plugin;
  if (!plugin.failure.empty()) {
    if (!std::exchange(complained_, true)) complain(settings->at, plugin.failure);
    return -EIO;
  }
  libfs::set_interceptor(kBareThreads, settings->bookmark.c_str());
  hosted::ControlMappings::needs_handler = false;
  // A vfork child's handlers are not its parent's.
  if (!this_process().shares_memory) catch_faults();
  // With neither a name nor a plug-in, the library would look at the environment as it is now.
  const arckfs_options options{sizeof(options),
                               ARCKFS_GRAFTED | ARCKFS_MANUAL_FORK | ARCKFS_MAP_ON_FAULT,
                               plugin.libfs == nullptr ? "arckfs" : nullptr, plugin.libfs,
                               settings->given(kTrustGroupVariable).c_str()};
  arckfs* attached = nullptr;
  if (const int error = arckfs_attach(settings->pool.c_str(), &options, &attached); error < 0) {
    if (!std::exchange(complained_, true)) complain(settings->at, arckfs_attach_error());
    // ENOENT and its like would be taken as facts about the caller's own path.
    return error == -EACCES ? error : -EIO;
  }
  if (const int error = arckfs_root(attached, &root_); error < 0) {
    arckfs_detach(attached);
    return error;
  }
  if (tally != nullptr && !libfs::traits_of(attached).is_protected) ++tally->unprotected;
  if (is_mounted()) mount_device_ = identify(AT_FDCWD, settings->at.c_str()).device;
  fs_.store(attached, std::memory_order_release);
  return 0;
}

void Pool::explain_loss() {
  const std::string_view cause = fs() != nullptr ? libfs::loss_at_fork(fs()) : "";
  if (!cause.empty() && !explained_loss_.exchange(true)) complain(settings->at, cause);
}

bool is_mounted() {
  std::array<char, PATH_MAX> served;
  const long bytes = kernel(SYS_getxattr, settings->at.c_str(), frontends::kMountPoolXattr,
                            served.data(), served.size());
  return bytes > 0 && std::string_view(served.data(), bytes) == settings->pool;
}

}  // namespace arckfs_internal::preload
