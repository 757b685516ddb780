#include "bench/bystander.h"

#include <sys/file.h>
#include <sys/stat.h>

#include <array>

#include "bench/paths.h"
#include "bench/stamps.h"

namespace arckfs_internal::bench {
namespace {

constexpr useconds_t kPauseUs = 250;
// The largest grant lasts for 64 of these appends, so the 99th percentile is one that needed pages.
constexpr uint64_t kAppendBytes = 256 << 10;
constexpr uint64_t kRoundsPerAppend = 16;

enum Kind : uint8_t { kFlock, kOpen, kAppend, kKinds };
constexpr std::array<const char*, kKinds> kFigures{"flock_us", "open_us", "append_us"};

struct Scene {
  Window window;
  std::atomic<bool> is_ready;
  std::atomic<bool> is_over;
  Timing timing;
  std::array<double, kKinds> p99_ns;
  uint64_t longest_ns;
};

// Each of its calls needs the controller, if there is one.
void stand_by(const Scale& scale, Scene& scene, Paths& others) {
  const OpenFile lock("bystander/lock");
  const OpenFile log("bystander/log", O_WRONLY | O_CREAT | O_APPEND);
  const Piece piece(scale, kAppendBytes);
  std::array<std::vector<uint64_t>, kKinds> samples;
  const auto sample = [&](Kind kind, auto call) {
    samples[kind].push_back(timed(1, [&](uint64_t) { call(); }).elapsed_ns);
    scene.longest_ns = std::max(scene.longest_ns, samples[kind].back());
  };
  const auto make_round = [&](uint64_t round) {
    for (const int operation : {LOCK_EX, LOCK_UN}) {
      sample(kFlock, [&] { must(flock(lock.fd(), operation), "flock"); });
    }
    sample(kOpen, [&] { const OpenFile first(others[round], O_RDONLY); });
    if (round % kRoundsPerAppend == 0) sample(kAppend, [&] { log.append(piece); });
  };
  make_round(0);  // which takes over what its parent made
  samples = {};
  scene.longest_ns = 0;
  scene.is_ready = true;

  uint64_t round = 1;
  for (; !scene.is_over && round < scale.bystander; usleep(kPauseUs)) {
    if (scene.window.is_open()) make_round(round++);
  }
  // A tiny window may have closed too soon.
  while (samples[kAppend].empty()) make_round(round++);
  for (const Kind kind : {kFlock, kOpen, kAppend})
    scene.p99_ns[kind] = quantile(samples[kind], 990);
  expect(log.size() == (samples[kAppend].size() + 1) * kAppendBytes, "the log has the wrong size");
}

}  // namespace

Timing beside_bystander(const Scale& scale, const std::function<Timing(Window&)>& load) {
  Scene& scene = shared_with_children<Scene>();
  if (scale.bystander == 0) return load(scene.window);
  expect(scale.bystander > kRoundsPerAppend, "the bystander needs more rounds");

  must(mkdir("bystander", 0700), "mkdir");
  Paths others(scale, "others");
  in_processes(1, [&](uint64_t) {
    for (uint64_t i = 0; i < scale.bystander; ++i) create_empty(others[i]);
  });
  in_processes(2, [&](uint64_t role) {
    if (role == 0) return stand_by(scale, scene, others);
    while (!scene.is_ready) usleep(kPauseUs);
    scene.timing = load(scene.window);
    scene.is_over = true;
  });
  for (const Kind kind : {kFlock, kOpen, kAppend})
    report(kFigures[kind], scene.p99_ns[kind] / 1000);
  report("p99_us", std::ranges::max(scene.p99_ns) / 1000);
  report("longest_us", static_cast<double>(scene.longest_ns) / 1000);
  return scene.timing;
}

}  // namespace arckfs_internal::bench
