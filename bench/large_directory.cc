// What a directory's size costs processes that did not make its names.
#include <sys/stat.h>

#include <array>

#include "bench/paths.h"

namespace arckfs_internal::bench {
namespace {

constexpr uint64_t kFirstLookups = 9;
constexpr uint64_t kLeastTurns = 8;

void look_up(const char* path) {
  struct stat status {};
  must(stat(path, &status), "stat");
}

// Returns what `measure` does in a new process, so that this one learns nothing of the directory.
double in_new_process(const std::function<double()>& measure) {
  double& result = shared_with_children<double>();
  in_processes(1, [&](uint64_t) { result = measure(); });
  return result;
}

// Each process first looks up `nearby`, so that it has attached and knows the directories above.
double first_lookup_ns(const Scale& scale, Paths& paths, const char* nearby) {
  std::vector<double> samples;
  for (const uint32_t pick : random_picks(kFirstLookups, scale.names)) {
    samples.push_back(in_new_process([&] {
      look_up(nearby);
      return timed(1, [&](uint64_t) { look_up(paths[pick]); }).per_call_ns();
    }));
  }
  return median(samples);
}

double bytes_to_look_up_all(const Scale& scale, Paths& paths, const char* nearby) {
  return in_new_process([&] {
    const std::vector<uint32_t> order = shuffled(scale.names);
    look_up(nearby);
    const double before = private_bytes();
    for (const uint32_t number : order) look_up(paths[number]);
    return private_bytes() - before;
  });
}

// Two processes create in turn, `calls` times or for `milliseconds`. Returns each create's time.
std::vector<uint64_t> create_in_turns(const Scale& scale, Paths& paths) {
  struct Turns {
    std::atomic<uint64_t> taken;
    std::atomic<bool> is_over;
    std::array<uint64_t, 1 << 12> each_ns;
  };
  Turns& turns = shared_with_children<Turns>();
  expect(scale.calls <= turns.each_ns.size(), "too many turns");
  const uint64_t end_ns = monotonic_ns() + scale.milliseconds * 1'000'000;
  in_processes(2, [&](uint64_t first) {
    for (uint64_t turn = first;; turn += 2) {
      spin_until([&] { return turns.taken == turn || turns.is_over; });
      if (turns.is_over) return;
      const char* path = paths[scale.names + turn];
      turns.each_ns[turn] = timed(1, [&](uint64_t) { create_empty(path); }).elapsed_ns;
      const uint64_t taken = turn + 1;
      turns.is_over = taken == scale.calls || (taken >= kLeastTurns && monotonic_ns() >= end_ns);
      turns.taken = taken;
    }
  });
  return {turns.each_ns.begin(), turns.each_ns.begin() + turns.taken};
}

Timing time_large_directory(const Scale& scale) {
  Paths paths(scale, "five");
  Paths others(scale, "beside");
  const char* nearby = others[0];
  in_processes(1, [&](uint64_t) {
    create_empty(nearby);
    for (uint64_t i = 0; i < scale.names; ++i) create_empty(paths[i]);
  });
  in_processes(1, [&](uint64_t) { look_up(paths[0]); });  // which waits for the settling

  report("lookup_ns", first_lookup_ns(scale, paths, nearby));
  report("private_mib", bytes_to_look_up_all(scale, paths, nearby) / (1 << 20));
  const std::vector<uint64_t> each_ns = create_in_turns(scale, paths);
  report("turn_ns", median(each_ns));

  const std::filesystem::directory_iterator listing(paths.directory());
  const uint64_t listed = std::distance(begin(listing), end(listing));
  expect(listed == scale.names + each_ns.size(), "the directory lists the wrong names");
  return {each_ns.size(), std::accumulate(each_ns.begin(), each_ns.end(), uint64_t{0})};
}

// Another process has made `names` files in one directory. Reports the median `lookup_ns` of a new
// process's first stat there, the `private_mib` that one gains by a stat of every name, and the
// median `turn_ns` when two create there in turn.
const Workloads kLargeDirectory{{"large_directory", time_large_directory}};

}  // namespace
}  // namespace arckfs_internal::bench
