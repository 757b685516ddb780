// Times KVFS and FPFS against the default path, on emulated persistent memory in /dev/shm.
//
//   arckfs-customfs-bench              prints the table
//   arckfs-customfs-bench --libc ROW   one turn under the preload; prints nanoseconds for each step
#include "bench/customfs.h"

#include <unistd.h>

#include <algorithm>
#include <arckfs/arckfs.hpp>
#include <filesystem>
#include <functional>

#include "bench/measure.h"
#include "bench/scratch_pool.h"

namespace arckfs_internal {
namespace {

constexpr uint64_t kPoolBytes = uint64_t{256} << 20;
constexpr int kTurns = 9;

using Side = std::function<double()>;

arck::Pool attach(const char* libfs) {
  const arckfs_options options{sizeof(options), 0, libfs, nullptr, nullptr};
  arckfs* fs = nullptr;
  const int error = arckfs_attach(getenv("ARCKFS_POOL"), &options, &fs);
  expect(error == 0, arckfs_attach_error());
  return arck::Pool(fs);
}

double linked(const CustomWorkload& workload, const char* libfs, Way way) {
  const arck::Pool pool = attach(libfs);
  return workload.run(way, pool.root()->get()).per_call_ns();
}

double preloaded(size_t row, const std::string& libfs) {
  const std::string command = R"("${BENCH%/*}/arckfs" run --libfs )" + libfs +
                              R"( -- "$BENCH" --libc )" + std::to_string(row);
  FILE* output = popen(command.c_str(), "r");
  expect(output != nullptr, "cannot start a shell");
  double ns = 0;
  const bool printed = std::fscanf(output, "%lf", &ns) == 1;
  expect(pclose(output) == 0 && printed, "a turn under the preload failed");
  return ns;
}

// The sides alternate, and swap places each turn.
void compare(const std::string& title, const Side& usual, const Side& custom) {
  std::array<double, kTurns> usual_ns{};
  std::array<double, kTurns> custom_ns{};
  std::array<double, kTurns> ratios{};
  for (int turn = 0; turn < kTurns; ++turn) {
    if (turn % 2 == 0) usual_ns[turn] = usual();
    custom_ns[turn] = custom();
    if (turn % 2 != 0) usual_ns[turn] = usual();
    ratios[turn] = usual_ns[turn] / custom_ns[turn];
  }
  for (auto* figures : {&usual_ns, &custom_ns, &ratios}) std::ranges::sort(*figures);
  std::printf("| %s | %.0f | %.0f | %.2fx | %.2f to %.2f |\n", title.c_str(), usual_ns[kTurns / 2],
              custom_ns[kTurns / 2], ratios[kTurns / 2], ratios.front(), ratios.back());
  std::fflush(stdout);
}

void compare_all(const std::string& pool) {
  setenv("ARCKFS_POOL", pool.c_str(), 1);
  setenv("BENCH", std::filesystem::read_symlink("/proc/self/exe").c_str(), 1);

  const arck::Pool watcher = attach("arckfs");
  std::puts("| | Default, ns | Custom, ns | Speed | Range |\n|---|--:|--:|--:|--:|");
  for (size_t row = 0; row < custom_workloads().size(); ++row) {
    const CustomWorkload& workload = custom_workloads()[row];
    const Side usual = [&] { return linked(workload, "arckfs", Way::kFiles); };
    const std::string title = workload.title;
    if (workload.on_fpfs) {
      compare("FPFS " + title, usual, [&] { return linked(workload, "fpfs", Way::kFiles); });
      compare("The same, preloaded", std::bind_front(preloaded, row, "arckfs"),
              std::bind_front(preloaded, row, "fpfs"));
    } else {
      compare("KVFS " + title, usual, [&] { return linked(workload, "arckfs", Way::kKvfs); });
    }
  }
  expect(watcher.status()->rollbacks == 0, "the verifier rolled something back");
}

void take_preloaded_turn(size_t row) {
  const char* at = getenv("ARCKFS_AT");
  expect(at != nullptr, "--libc needs 'arckfs run'");
  expect(row < custom_workloads().size() && custom_workloads()[row].on_fpfs, "no such row");
  must(chdir(at), at);
  std::printf("%f\n", custom_workloads()[row].run(Way::kLibc, nullptr).per_call_ns());
}

}  // namespace
}  // namespace arckfs_internal

int main(int argc, char** argv) try {
  using namespace arckfs_internal;
  const bool one_turn = argc == 3 && argv[1] == std::string_view("--libc");
  expect(one_turn || argc == 1, "expected no arguments, or --libc ROW");
  one_turn ? take_preloaded_turn(std::stoul(argv[2])) : with_scratch_pool(kPoolBytes, compare_all);
} catch (const std::exception& error) {
  errx(1, "%s", error.what());
}
