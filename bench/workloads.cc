// Runs the workload that a command line names, and prints its figures.
#include "bench/workloads.h"

#include <ftw.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <fstream>
#include <map>
#include <string_view>

#include "bench/measure.h"

namespace arckfs_internal::bench {
namespace {

std::string reported;
bool uses_busy_time = false;

// The seventh figure of the first processor in /proc/schedstat.
uint64_t busy_ns() {
  usleep(100);  // the kernel adds a process's time when it sleeps
  std::ifstream statistics("/proc/schedstat");
  for (std::string word; statistics >> word && word != "cpu0";) continue;
  uint64_t figure = 0;
  for (int i = 0; i < 7; ++i) statistics >> figure;
  expect(statistics.good(), "cannot read /proc/schedstat");
  return figure;
}

auto& all_workloads() {
  static std::map<std::string_view, Workloads::Function> all;
  return all;
}

Scale scale_from(std::span<char*> settings) {
  Scale scale;
  const std::map fields(std::begin(kScaleSettings), std::end(kScaleSettings));
  for (const std::string_view setting : settings) {
    const size_t equals = setting.find('=');
    const auto field = fields.find(setting.substr(0, equals));
    if (equals == setting.npos || field == fields.end())
      errx(1, "%s: no such setting", &setting[0]);
    const auto parsed = std::from_chars(&setting[equals] + 1, setting.end(), scale.*field->second);
    if (parsed.ec != std::errc() || parsed.ptr != setting.end()) {
      errx(1, "%s: expected a whole number", setting.data());
    }
  }
  expect(scale.threads != 0 && std::min(scale.names, scale.calls) >= scale.threads,
         "there must be a thread, and a name and a call for each");
  expect(std::max(scale.names, scale.calls) <= UINT32_MAX, "too many names or calls");
  return scale;
}

// By unlink(), not remove(), which would pass by a peer that interposes on symbols.
void clear() {
  const auto remove_one = [](const char* path, const struct stat*, int kind, FTW*) {
    return must(kind == FTW_DP ? rmdir(path) : unlink(path), path);
  };
  if (nftw(kOwnDirectory, remove_one, 16, FTW_DEPTH | FTW_PHYS) != 0 && errno != ENOENT) {
    err(1, "%s", kOwnDirectory);
  }
}

int run_workload(std::span<char*> arguments) try {
  expect(arguments.size() >= 3, "expected DIR NAME [SETTING=NUMBER]..., or DIR clear");
  const std::string_view name = arguments[2];
  const Scale scale = scale_from(arguments.subspan(3));
  uses_busy_time = scale.busy != 0;
  must(chdir(arguments[1]), arguments[1]);
  if (name == "clear") {
    clear();
    return 0;
  }
  const auto workload = all_workloads().find(name);
  if (workload == all_workloads().end()) errx(1, "%s: no such workload", arguments[2]);
  must(mkdir(kOwnDirectory, 0700), kOwnDirectory);
  must(chdir(kOwnDirectory), kOwnDirectory);
  const Timing timing = workload->second(scale);
  report("calls", static_cast<double>(timing.calls));
  report("ns", timing.per_call_ns());
  report("ended_ns", static_cast<double>(monotonic_ns()));
  std::printf("{%s}\n", reported.c_str());
  return must(std::fflush(stdout), "printing");
} catch (const std::exception& error) {
  errx(1, "%s", error.what());
}

}  // namespace

Workloads::Workloads(std::initializer_list<std::pair<const std::string_view, Function>> named) {
  all_workloads().insert(named);
}

void report(const std::string& name, double value) {
  reported += (reported.empty() ? "\"" : ", \"") + name + "\": " + std::to_string(value);
}

uint64_t monotonic_ns() {
  if (uses_busy_time) return busy_ns();
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace arckfs_internal::bench

int main(int argc, char** argv) {
  return arckfs_internal::bench::run_workload({argv, argv + argc});
}
