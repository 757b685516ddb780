// arckfs-workload: runs one workload in a directory, for `arckfs bench` or under a profiler.
//
//   arckfs-workload DIR NAME FILE_BYTES NAMES CALLS
//       Prints the calls timed, their nanoseconds, and the monotonic clock at the end.
//   arckfs-workload DIR clear
//       Removes what a workload left.
#include <sys/stat.h>
#include <unistd.h>

#include <charconv>
#include <cinttypes>
#include <filesystem>
#include <string_view>

#include "bench/measure.h"

namespace arckfs_internal {
namespace {

// Workloads keep to this subdirectory, so that clearing can remove nothing else.
constexpr const char* kOwnDirectory = "arckfs-workload";

uint64_t count_from(std::string_view text) {
  uint32_t count = 0;
  const auto parsed = std::from_chars(text.begin(), text.end(), count);
  expect(parsed.ptr == text.end() && count != 0, "counts run from 1 to 4294967295");
  return count;
}

void run(std::string_view name, const Scale& scale) {
  expect(scale.file_bytes % 4096 == 0, "the file's size must be a multiple of 4096");
  for (const Workload& workload : workloads()) {
    if (name != workload.name) continue;
    must(mkdir(kOwnDirectory, 0700), kOwnDirectory);
    must(chdir(kOwnDirectory), kOwnDirectory);
    const Timing timing = workload.run(scale);
    std::printf("%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", timing.calls, timing.elapsed_ns,
                monotonic_ns());
    return;
  }
  errx(1, "no such workload");
}

}  // namespace
}  // namespace arckfs_internal

int main(int argc, char** argv) try {
  using namespace arckfs_internal;
  const bool clear = argc == 3 && argv[2] == std::string_view("clear");
  expect(clear || argc == 6, "expected DIR NAME FILE_BYTES NAMES CALLS, or DIR clear");
  must(chdir(argv[1]), argv[1]);
  if (clear) {
    std::filesystem::remove_all(kOwnDirectory);
  } else {
    run(argv[2], {count_from(argv[3]), count_from(argv[4]), count_from(argv[5])});
  }
} catch (const std::exception& error) {
  errx(1, "%s", error.what());
}
