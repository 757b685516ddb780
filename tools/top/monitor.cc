// Loads the tracer, and turns its samples into rows.
#include "tools/top/monitor.h"

#include <dlfcn.h>
#include <linux/capability.h>
#include <sys/syscall.h>

#include <algorithm>

#include "controller/rendezvous/node.h"
#include "tools/base/installation.h"
#include "tools/base/messages.h"
#include "tools/pool/processes.h"

namespace arckfs_internal::tools {
namespace {

constexpr size_t kMostFiles = 10;

// CAP_BPF and CAP_PERFMON are not enough for a uprobe on every kernel.
bool may_trace() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets[CAP_TO_INDEX(CAP_SYS_ADMIN)].effective & CAP_TO_MASK(CAP_SYS_ADMIN)) != 0;
}

Result<std::unique_ptr<Tracer>> load_tracer(const TracedPool& pool) {
  ASSIGN_OR_RETURN(path, find_part(kTracerPart));
  void* const library = dlopen(path.c_str(), RTLD_NOW);
  const void* const start = library != nullptr ? dlsym(library, kStartTracerSymbol) : nullptr;
  if (start == nullptr) return Failure{ELIBACC, dlerror()};
  return (*static_cast<const StartTracer*>(start))(pool);
}

// The name that an event noted may be a thread's, or empty, so it is used only for a process that
// has ended.
std::optional<std::string> command_of(const Activity::Row& process) {
  if (auto command = Processes().command_of(process.number)) return command;
  const auto& noted = process.tally.command;
  if (noted[0] == '\0') return {};
  return std::string(noted, strnlen(noted, sizeof noted));
}

// The greatest weight(counts) first.
template <typename Weight>
std::vector<Activity::Row> ranked(const Tallies& tallies, Weight weight) {
  std::vector<Activity::Row> rows;
  for (const auto& [number, tally] : tallies) rows.push_back({number, {}, tally});
  std::ranges::stable_sort(rows, std::greater(),
                           [&](const Activity::Row& row) { return weight(row.tally.counts); });
  return rows;
}

}  // namespace

Result<Monitor> Monitor::start(const std::string& pool, bool hosted) {
  if (!may_trace()) return Failure{EPERM, "BPF needs root (CAP_SYS_ADMIN)"};
  Monitor monitor;
  Result<PoolImage> image = PoolImage::open(pool);
  if (!image.ok()) return about(controller::medium_of(pool), image.failure());
  monitor.image_ = std::move(*image);

  TracedPool traced{st_dev_of(monitor.image_.superblock()), {}};
  std::vector<const char*> parts = {kLibraryPart, kPreloadPart};
  if (hosted) {
    parts.push_back(kVerifierPart);
  } else {
    const std::string node = controller::node_of(pool).value_or(pool);
    struct stat info {};
    if (stat(node.c_str(), &info) != 0) return system_failure(node);
    traced.device = info.st_rdev;
  }
  ASSIGN_OR_RETURN(tracer, load_tracer(traced));
  monitor.tracer_ = std::move(tracer);
  for (const char* part : parts) {
    ASSIGN_OR_RETURN(path, find_part(part));
    if (Status watched = monitor.watch(path); !watched.ok()) return watched.failure();
  }
  return monitor;
}

Status Monitor::watch(const std::string& path) {
  struct stat info {};
  if (stat(path.c_str(), &info) != 0) return system_failure(path);
  if (!S_ISREG(info.st_mode)) return Failure{EINVAL, path + ": not a regular file"};
  if (!watched_.emplace(info.st_dev, info.st_ino).second) return kOk;
  // libbpf would look for a bare name in $PATH.
  return tracer_->watch(path.find('/') == path.npos ? "./" + path : path);
}

Result<Activity> Monitor::take_activity() {
  const auto now = std::chrono::steady_clock::now();
  const std::chrono::duration<double> elapsed = now - std::exchange(sampled_, now).value_or(now);
  ASSIGN_OR_RETURN(sample, tracer_->take_sample());
  sample.processes.erase(getpid());

  const auto business = [](const auto& counts) {
    return counts[TOP_CALLS] + counts[TOP_REQUESTS] + counts[TOP_VERIFICATIONS];
  };
  const auto contention = [](const auto& counts) {
    return std::pair(counts[TOP_HANDOFFS] + counts[TOP_RECALL_WAITS],
                     counts[TOP_RECALL_WAIT_NS] + counts[TOP_VERIFICATION_NS]);
  };
  Activity activity{elapsed.count(), ranked(sample.processes, business),
                    ranked(sample.files, contention), sample.dropped_events, sample.measured};
  activity.files.resize(std::min(activity.files.size(), kMostFiles));
  for (Activity::Row& process : activity.processes) process.name = command_of(process);
  for (Activity::Row& file : activity.files) file.name = image_.path_of(InodeNumber{file.number});
  return activity;
}

}  // namespace arckfs_internal::tools
