#include "controller/rendezvous/stop.h"

#include <atomic>

#include "controller/rendezvous/node.h"

namespace arckfs_internal::controller {
namespace {

// For programs that have been told to exit, and are about to.
constexpr int64_t kGraceNs = kNanosecondsPerSecond;
constexpr int64_t kPollNs = 1'000'000;

// Returns whether the verifier is still working on an earlier such request.
bool ask_to_stop(const hosted::PoolFile& pool, hosted::Farewell how, bool asked_before) {
  Result<Descriptor> control = pool.open_control();
  if (!control.ok() || !hosted::places_in(*control).ok()) return false;
  Result<Mapping> memory = Mapping::of_file(control->get(), hosted::kHeaderBytes, 0);
  if (!memory.ok()) return false;
  auto& header = *reinterpret_cast<hosted::Header*>(memory->base());
  const bool unanswered = std::atomic_ref(header.stop).exchange(how) != hosted::Farewell::kNone;
  header.ring();
  return unanswered && asked_before;
}

Result<bool> take_from_module(const std::string& path, const Descriptor& fd) {
  const std::optional<std::string> node = node_of(path);
  struct stat info {};
  if (!node || access(node->c_str(), F_OK) != 0 || fstat(fd.get(), &info) != 0) return false;
  return stop_in_module(info.st_rdev);
}

}  // namespace

bool take_over(const hosted::PoolFile& pool) {
  for (int64_t waited_ns = 0; waited_ns < kGraceNs; waited_ns += kPollNs) {
    if (hosted::try_lock(pool.fd.get(), F_WRLCK, hosted::kVerifierLock)) return true;
    ask_to_stop(pool, hosted::Farewell::kIfOnDemand, false);
    sleep_ns(kPollNs);
  }
  return false;
}

Result<bool> take_out_of_service(const std::string& path, const Descriptor& fd) {
  RETURN_IF_FAILED(refuse_second_node(fd));
  Result<hosted::PoolFile> pool = hosted::PoolFile::open(path);
  const bool was_in_kernel = VALUE_OR_RETURN(take_from_module(path, fd));
  bool was_running = was_in_kernel;
  for (int64_t waited_ns = 0;; sleep_ns(kPollNs)) {
    bool working = was_in_kernel;  // its verifier is on its way out
    if (hosted::try_lock(fd.get(), F_WRLCK, hosted::kVerifierLock)) {
      if (hosted::try_lock(fd.get(), F_WRLCK, hosted::kGateLock)) break;
      hosted::try_lock(fd.get(), F_UNLCK, hosted::kVerifierLock);
    } else if (pool.ok() && !working) {
      working = ask_to_stop(*pool, hosted::Farewell::kIfUnused, was_running) &&
                !hosted::has_clients(fd.get());
      was_running = true;
    }
    // Settling a large change takes a while, but a verifier that is stopped never answers.
    waited_ns += working ? kPollNs / 60 : kPollNs;
    if (waited_ns > kGraceNs) return Failure{EBUSY, "the pool is in use"};
  }
  if (pool.ok()) pool->remove_shared_files();  // a killed verifier leaves them behind
  return was_running;
}

Result<bool> stop_verifier(const std::string& path) {
  const std::string medium = medium_of(path);
  const hosted::PoolFile pool = VALUE_OR_RETURN(hosted::PoolFile::open(medium));
  return take_out_of_service(medium, pool.fd);
}

}  // namespace arckfs_internal::controller
