// Times recovery from the same unsettled work, in pools of one size with few and many idle files.
// It needs 5 GiB in /dev/shm, and the memory is emulated.
#include <algorithm>
#include <arckfs/arckfs.hpp>
#include <csignal>

#include "controller/hosted/rendezvous.h"
#include "controller/hosted/stop.h"
#include "corestate/device.h"
#include "verifier/engine.h"
#include "verifier/mkfs.h"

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

double median_recovery_ms(const std::string& path, int directories) {
  const Result<Formatted> made = format_pool(path, {kPoolBytes, Persistence::kFlush});
  if (!made.ok()) throw std::runtime_error(made.failure().cause);
  {
    const arck::Pool pool = arck::Pool::attach(path).value();
    for (int i = 0; i < directories; ++i) {
      add_files(pool.root().value(), std::to_string(i), kFilesInDirectory);
    }
  }
  ARCKFS_CHECK(stop_verifier(path).ok());
  std::array<int64_t, kTurns> times{};
  for (int turn = 0; turn < kTurns; ++turn) {
    leave_unsettled_work(path, turn);
    times.at(turn) = time_recovery_ns(path);
  }
  unlink(path.c_str());
  std::ranges::sort(times);
  return static_cast<double>(times[kTurns / 2]) / 1e6;
}

}  // namespace
}  // namespace arckfs_internal

int main() {
  const std::string path = "/dev/shm/arckfs-recovery-bench-" + std::to_string(getpid());
  try {
    const double few = arckfs_internal::median_recovery_ms(path, 10);
    const double many = arckfs_internal::median_recovery_ms(path, 1000);
    std::printf("recovery: %.2f ms with 10,000 idle files, %.2f ms with 1,000,000: %.2fx\n", few,
                many, many / few);
    return EXIT_SUCCESS;
  } catch (const std::exception& failure) {
    unlink(path.c_str());
    std::fprintf(stderr, "arckfs-recovery-bench: %s\n", failure.what());
    return EXIT_FAILURE;
  }
}
