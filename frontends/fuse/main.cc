// Mounts a pool, and serves it until it is unmounted. `arckfs mount` has checked the arguments.
//
//   arckfs-fuse POOL DIR OPTIONS foreground|background
#include <err.h>
#include <unistd.h>

#include <thread>

#include "frontends/fuse/server.h"

namespace arckfs_internal::mounted {
namespace {

// Each caller that waits keeps a thread.
constexpr unsigned kMostThreads = 100000;
// The share of the machine's memory that the bases of one file's cached pages may take.
constexpr long kShareForBases = 8;

// Turns off three features, so that the kernel truncates, and clears set-ID bits, in requests of
// its own, and sends the parts of a long append in order.
void choose_features(void* server, fuse_conn_info* connection) {
  constexpr unsigned kProtocolOfLinux616 = 44;
  if (connection->proto_minor >= kProtocolOfLinux616) {
    static_cast<Server*>(server)->cache.expect_no_late_write_backs();
  }
  connection->want &= ~(FUSE_CAP_ATOMIC_O_TRUNC | FUSE_CAP_HANDLE_KILLPRIV | FUSE_CAP_ASYNC_DIO);
}

fuse_session* new_session(Server& server, const char* given_options) {
  fuse_lowlevel_ops operations{};
  operations.init = choose_features;
  add_attribute_handlers(operations);
  add_data_handlers(operations);
  add_lock_handlers(operations);
  add_name_handlers(operations);

  char* options = nullptr;
  fuse_opt_add_opt(&options, "subtype=arckfs,default_permissions,noatime");
  fuse_opt_add_opt_escaped(&options, ("fsname=" + server.pool_path).c_str());
  if (geteuid() == 0) fuse_opt_add_opt(&options, "allow_other");
  if (*given_options != '\0') fuse_opt_add_opt(&options, given_options);
  fuse_args arguments = FUSE_ARGS_INIT(0, nullptr);
  for (const char* word : {"arckfs", "-o", static_cast<const char*>(options)}) {
    fuse_opt_add_arg(&arguments, word);
  }
  return fuse_session_new(&arguments, &operations, sizeof operations, &server);
}

// libfuse has explained any failure of its own.
bool serve(const char* pool, const char* directory, const char* options, bool foreground) {
  prepare_for_interrupts();
  arck::Result<arck::Pool> attached = arck::Pool::attach(pool, 0, "");
  if (!attached) errx(EXIT_FAILURE, "%s", arck::Pool::attach_error().c_str());
  Server server{pool, std::move(attached).value()};
  arckfs_umask(server.pool.get(), 0);  // the kernel applies each caller's
  if (libfs::traits_of(server.pool.get()).may_be_passed_by) {
    server.cache.expect_to_be_passed_by(sysconf(_SC_PHYS_PAGES) / kShareForBases);
  }

  fuse_session* const session = server.session = new_session(server, options);
  if (session == nullptr || fuse_set_signal_handlers(session) != 0 ||
      fuse_session_mount(session, directory) != 0 || !allow_shared_mappings(session)) {
    return false;
  }
  fuse_loop_config* const loop = fuse_loop_cfg_create();
  fuse_loop_cfg_set_max_threads(loop, kMostThreads);
  fuse_loop_cfg_set_idle_threads(loop, std::max(std::thread::hardware_concurrency(), 4U));
  // The child attaches now, and so keeps the pool busy.
  const bool started = fuse_daemonize(foreground ? 1 : 0) == 0 && server.pool.status();
  end_waits_at_exit();
  const std::jthread watcher([&] { server.cache.watch(session); });
  const bool served = started && fuse_session_loop_mt(session, loop) >= 0;
  server.cache.stop();
  fuse_session_unmount(session);
  return served;
}

}  // namespace
}  // namespace arckfs_internal::mounted

int main(int argc, char** argv) {
  if (argc != 5) errx(EXIT_FAILURE, "use 'arckfs mount'");
  const bool foreground = argv[4] == std::string_view("foreground");
  return arckfs_internal::mounted::serve(argv[1], argv[2], argv[3], foreground) ? EXIT_SUCCESS
                                                                                : EXIT_FAILURE;
}
