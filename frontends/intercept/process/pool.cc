// Attaches the pool. It is never detached: a process's end settles what it held.
#include "frontends/intercept/process/pool.h"

#include <sys/auxv.h>

#include <cerrno>
#include <utility>

#include "controller/rendezvous/truncation.h"
#include "frontends/common/mount_protocol.h"
#include "frontends/intercept/process/bare_threads.h"
#include "frontends/intercept/process/loaded_program.h"
#include "frontends/intercept/process/process.h"
#include "frontends/intercept/process/settings.h"
#include "frontends/intercept/process/signals.h"
#include "frontends/intercept/process/stops.h"

namespace arckfs_internal::preload {

[[gnu::noinline]] int Pool::attach_slowly(arckfs_client_standing standing) {
  const Guard guard(attach_lock_);
  if (fs() != nullptr) return 0;
  const Plugin& plugin = settings->plugin;
  // The mount would not run the plug-in.
  if (!plugin.failure.empty()) return fail_to_attach(-EIO, plugin.failure);
  if (leaves_paths_to_mount()) return kUseMount;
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
  if (const int error = libfs::attach_as(standing, settings->pool.c_str(), &options, &attached);
      error < 0) {
    if (libfs::thread_waits.have_ended()) return -EINTR;
    if (!is_mounted()) return fail_to_attach(error, arckfs_attach_error());
    shut_out_ = kernel(SYS_getpid);
    report_unattached("used the mount", arckfs_attach_error());
    return kUseMount;
  }
  defer_stops();
  if (tally != nullptr && !libfs::traits_of(attached).is_protected) ++tally->unprotected;
  if (is_mounted()) mount_device_ = device_of_mount();
  fs_.store(attached, std::memory_order_release);
  return 0;
}

[[gnu::noinline]] int Pool::open_root_slowly() {
  if (const int error = attach(); error != 0) return error;
  const Guard guard(attach_lock_);
  arckfs_file* opened = root();
  const int error = opened == nullptr ? arckfs_root(fs(), &opened) : 0;
  if (error == 0) root_.store(opened, std::memory_order_release);
  return error;
}

int Pool::fail_to_attach(int error, std::string_view cause) {
  if (!std::exchange(complained_, true)) {
    complain(settings->at, cause);
    report_unattached("was not served", cause);
  }
  // ENOENT and its like would be taken as facts about the caller's own path.
  return error == -EACCES || error == -EUSERS ? error : -EIO;
}

// The mount is looked for each time. Without it, the kernel would use the host's directory.
bool Pool::is_shut_out_beside_mount() const {
  return fs() == nullptr && shut_out_ == kernel(SYS_getpid) && is_mounted();
}

void Pool::abandon(std::string_view cause) {
  report_unattached("used the mount", cause);
  fs_ = nullptr;
  root_ = nullptr;
  mount_device_ = 0;
  shut_out_ = kernel(SYS_getpid);
}

void Pool::explain_loss() {
  const std::string_view cause = fs() != nullptr ? libfs::loss_at_fork(fs()) : "";
  if (cause.empty() || explained_loss_.exchange(true)) return;
  complain(settings->at, cause);
  report_unattached("was not served", cause);
}

int Pool::refuse_child(std::string_view limit) {
  if (!explained_refusal_.exchange(true)) {
    complain(settings->at, "cannot start another process: " + std::string(limit));
  }
  return -EAGAIN;
}

bool is_mounted() {
  std::array<char, PATH_MAX> served;
  const long bytes = kernel(SYS_getxattr, settings->at.c_str(), frontends::kMountPoolXattr,
                            served.data(), served.size());
  return bytes > 0 && std::string_view(served.data(), bytes) == settings->pool;
}

dev_t device_of_mount() { return identify(AT_FDCWD, settings->at.c_str()).device; }

void report_unattached(std::string_view outcome, std::string_view cause) {
  if (tally == nullptr) return;
  const char* const program = from_word<const char*>(to_word(getauxval(AT_EXECFN)));
  tally->add_unattached(loaded_program != nullptr ? loaded_program->path.c_str()
                        : program != nullptr      ? program
                                                  : "a program",
                        outcome, cause);
}

}  // namespace arckfs_internal::preload
