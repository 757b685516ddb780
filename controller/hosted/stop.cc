#include "controller/hosted/stop.h"

#include "controller/hosted/rendezvous.h"

namespace arckfs_internal {
namespace {

// For programs that have been told to exit, and are about to.
constexpr int64_t kGraceNs = kNanosecondsPerSecond;
constexpr int64_t kPollNs = 1'000'000;

// Returns whether the verifier is still working on an earlier such request.
bool ask_to_stop(const hosted::PoolFile& pool, bool asked_before) {
  Result<Descriptor> control = pool.open_control();
  uint32_t abi = 0;
  if (!control.ok() || pread(control->get(), &abi, sizeof abi, 0) < 0 ||
      abi != ARCKFS_ABI_VERSION) {
    return false;
  }
  Result<Mapping> memory = Mapping::of_file(control->get(), hosted::kHeaderBytes, 0);
  if (!memory.ok()) return false;
  auto& header = *reinterpret_cast<hosted::Header*>(memory->base());
  const bool unanswered = __atomic_exchange_n(&header.stop, 1, __ATOMIC_SEQ_CST) != 0;
  header.ring();
  return unanswered && asked_before;
}

}  // namespace

Result<bool> take_out_of_service(const std::string& path, const Descriptor& fd) {
  Result<hosted::PoolFile> pool = hosted::PoolFile::open(path);
  bool was_running = false;
  for (int64_t waited_ns = 0;; hosted::sleep_ns(kPollNs)) {
    bool working = false;
    if (hosted::try_lock(fd.get(), F_WRLCK, hosted::kVerifierLock)) {
      if (hosted::try_lock(fd.get(), F_WRLCK, hosted::kGateLock)) break;
      hosted::try_lock(fd.get(), F_UNLCK, hosted::kVerifierLock);
    } else if (pool.ok()) {
      working = ask_to_stop(*pool, was_running) &&
                !hosted::is_locked(fd.get(), hosted::kClientLocks, ARCKFS_MAX_CLIENTS);
      was_running = true;
    }
    // Settling a large change takes a while, but a verifier that is stopped never answers.
    waited_ns += working ? kPollNs / 60 : kPollNs;
    if (waited_ns > kGraceNs) return Failure{EBUSY, "the pool is in use"};
  }
  if (pool.ok()) unlink(pool->control_path().c_str());  // a killed verifier leaves it behind
  return was_running;
}

Result<bool> stop_verifier(const std::string& path) {
  Result<hosted::PoolFile> pool = hosted::PoolFile::open(path);
  if (!pool.ok()) return pool.failure();
  return take_out_of_service(path, pool->fd);
}

}  // namespace arckfs_internal
