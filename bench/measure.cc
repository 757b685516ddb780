#include "bench/measure.h"

#include <malloc.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>

namespace arckfs_internal::bench {

Timing together(std::span<const Lap> laps) {
  Lap all{0, UINT64_MAX, 0};
  for (const Lap& lap : laps) {
    all = {all.calls + lap.calls, std::min(all.start_ns, lap.start_ns),
           std::max(all.end_ns, lap.end_ns)};
  }
  return {all.calls, all.end_ns - all.start_ns};
}

void in_processes(uint64_t count, const std::function<void(uint64_t)>& body,
                  const std::function<void()>& meanwhile) {
  for (uint64_t i = 0; i < count; ++i) {
    if (must(fork(), "fork") != 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // or it would wait for ever for a sibling that failed
    body(i);
    _exit(0);
  }
  meanwhile();
  for (uint64_t i = 0; i < count; ++i) {
    int status = 0;
    must(wait(&status), "wait");
    if (WIFSIGNALED(status)) errx(1, "a child died of signal %d", WTERMSIG(status));
    if (status != 0) _exit(1);  // it has said why
  }
}

double private_bytes() {
  malloc_trim(0);
  std::ifstream status("/proc/self/status");
  double kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "RssAnon:" && status >> kibibytes) return kibibytes * 1024;
  }
  errx(1, "/proc/self/status has no RssAnon");
}

}  // namespace arckfs_internal::bench
