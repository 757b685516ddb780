// Times recovery from the same unsettled work, in one pool with few idle files and then with many.
// It needs 5 GiB in /dev/shm, and the memory is emulated.
#include <algorithm>
#include <arckfs/arckfs.hpp>
#include <csignal>

#include "bench/measure.h"
#include "bench/scratch_pool.h"
#include "controller/rendezvous/hosted.h"
#include "controller/rendezvous/stop.h"
#include "corestate/device/device.h"
#include "verifier/engine.h"

namespace arckfs_internal {
namespace {

constexpr uint64_t kPoolBytes = uint64_t{5} << 30;
constexpr int kFilesInDirectory = 1000;
constexpr int kUnsettledFiles = 100;
constexpr int kTurns = 9;

void add_files(const arck::File& root, const std::string& directory, int count) {
  root.mkdir(directory).value();
  for (int i = 0; i < count; ++i) root.mknod(directory + "/" + std::to_string(i), 0644).value();
}

// With the verifier killed first and its shared memory removed, this is what a power cut leaves.
void leave_unsettled_work(const std::string& path, int turn) {
  {
    const arck::Pool pool = arck::Pool::attach(path).value();
    add_files(pool.root().value(), "unsettled" + std::to_string(turn), kUnsettledFiles);
    ARCKFS_CHECK(kill(static_cast<pid_t>(pool.status()->daemon_pid), SIGKILL) == 0);
  }
  ARCKFS_CHECK(stop_verifier(path).ok());
}

int64_t time_recovery_ns(const std::string& path) {
  const int64_t start = now_ns(CLOCK_MONOTONIC);
  Result<hosted::PoolFile> pool = hosted::PoolFile::open(path);
  Result<Device> device = Device::map(pool->fd.get());
  Result<std::unique_ptr<Engine>> engine =
      Engine::open(device->base(), pool->superblock->geometry, Persistence::kFlush);
  const arckfs_state& state = *(*engine)->tables().state;
  const uint64_t verifications = state.verifications;
  ARCKFS_CHECK((*engine)->recover().ok());
  const int64_t elapsed = now_ns(CLOCK_MONOTONIC) - start;
  ARCKFS_CHECK(state.verifications == verifications + 1 && state.rollbacks == 0);
  return elapsed;
}

double median_recovery_ms(const std::string& path, int first_directory, int end_directory) {
  {
    const arck::Pool pool = arck::Pool::attach(path).value();
    for (int i = first_directory; i < end_directory; ++i) {
      add_files(pool.root().value(), std::to_string(i), kFilesInDirectory);
    }
  }
  ARCKFS_CHECK(stop_verifier(path).ok());
  std::vector<double> times;
  for (int turn = 0; turn < kTurns; ++turn) {
    leave_unsettled_work(path, first_directory + turn);
    times.push_back(static_cast<double>(time_recovery_ns(path)) / 1e6);
  }
  return median(times);
}

void run(const std::string& path) {
  const double few = median_recovery_ms(path, 0, 10);
  const double many = median_recovery_ms(path, 10, 1000);
  std::printf("recovery: %.2f ms with 10,000 idle files, %.2f ms with 1,000,000: %.2fx\n", few,
              many, many / few);
}

}  // namespace
}  // namespace arckfs_internal

int main() {
  arckfs_internal::with_scratch_pool(arckfs_internal::kPoolBytes, arckfs_internal::run);
}
