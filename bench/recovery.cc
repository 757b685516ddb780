// Recovery from the same unsettled work, beside any number of idle files. The pool must be new.
#include <csignal>

#include "bench/linked.h"
#include "controller/rendezvous/hosted.h"
#include "controller/rendezvous/stop.h"
#include "corestate/device/device.h"
#include "verifier/engine.h"

namespace arckfs_internal::bench {
namespace {

constexpr int kFilesInDirectory = 1000;
constexpr int kUnsettledFiles = 100;

void add_files(const arck::File& root, const std::string& directory, int count) {
  root.mkdir(directory).value();
  for (int i = 0; i < count; ++i) root.mknod(directory + "/" + std::to_string(i), 0644).value();
}

// With the verifier killed first and its shared memory removed, this is what a power cut leaves.
void leave_unsettled_work(const std::string& path, uint64_t crash) {
  {
    const arck::Pool pool = arck::Pool::attach(path).value();
    add_files(pool.root().value(), "unsettled" + std::to_string(crash), kUnsettledFiles);
    ARCKFS_CHECK(kill(static_cast<pid_t>(pool.status()->daemon_pid), SIGKILL) == 0);
  }
  ARCKFS_CHECK(controller::stop_verifier(path).ok());
}

uint64_t time_recovery_ns(const std::string& path) {
  const uint64_t start = monotonic_ns();
  Result<hosted::PoolFile> pool = hosted::PoolFile::open(path);
  Result<Device> device = Device::map(pool->fd.get());
  Result<std::unique_ptr<verifier::Engine>> engine =
      verifier::Engine::open(device->base(), pool->superblock->geometry, Persistence::kFlush);
  const arckfs_state& state = *(*engine)->tables().state;
  const uint64_t verifications = state.verifications;
  ARCKFS_CHECK((*engine)->recover().ok());
  const uint64_t elapsed = monotonic_ns() - start;
  ARCKFS_CHECK(state.verifications == verifications + 1 && state.rollbacks == 0);
  return elapsed;
}

// Makes `names` idle files, and returns the median of `calls` recoveries.
Timing time_recovery(const Scale& scale) {
  {
    const Attached attached;
    for (uint64_t i = 0; i < scale.names / kFilesInDirectory; ++i) {
      add_files(attached.pool.root().value(), std::to_string(i), kFilesInDirectory);
    }
  }
  ARCKFS_CHECK(controller::stop_verifier(pool_path()).ok());
  std::vector<uint64_t> each_ns;
  for (uint64_t crash = 0; crash < scale.calls; ++crash) {
    leave_unsettled_work(pool_path(), crash);
    each_ns.push_back(time_recovery_ns(pool_path()));
  }
  return {1, static_cast<uint64_t>(median(each_ns))};
}

const Workloads kRecoveryWorkloads{{"recovery", time_recovery}};

}  // namespace
}  // namespace arckfs_internal::bench
