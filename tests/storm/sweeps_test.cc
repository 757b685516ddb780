// A process sweeps through large directories, so that it gets its leases, claims and permits ahead,
// and copies metadata on write. It and the verifier are killed at random.
#include <thread>

#include "tests/storm/daemon.h"
#include "tests/support/seed.h"

namespace arckfs_test {
namespace {

constexpr uint64_t kSweptFiles = 700;
constexpr uint64_t kSweptLeaves = 12;

// Sweep after sweep links every file, changes every mode, removes every link, and writes to /wide.
enum Sweep : uint64_t { kLinking, kChangingModes, kUnlinking, kWriting, kSweeps };

std::string swept(const char* directory, uint64_t file) { return directory + std::to_string(file); }
// How many sweeps have reached the file after that many steps.
uint64_t sweeps_over(uint64_t file, uint64_t steps) {
  return (steps + kSweptFiles - 1 - file) / kSweptFiles;
}
// How many of those were of that kind.
uint64_t count_of(Sweep kind, uint64_t sweeps) { return (sweeps + kSweeps - 1 - kind) / kSweeps; }
mode_t mode_after(uint64_t changes) { return 0600 | changes % 0100; }
off_t place_in_wide(uint64_t file) {
  return static_cast<off_t>((1 + file % kSweptLeaves) * kMiB + file * sizeof(uint64_t));
}

void take_step(const Client& client, const arck::File& wide, uint64_t step) {
  const uint64_t file = step % kSweptFiles;
  const uint64_t round = step / kSweptFiles / kSweeps + 1;
  const arck::File& root = client.root();
  switch (step / kSweptFiles % kSweeps) {
    case kLinking:
      return root.link(swept("files/", file), root, swept("links/", file)).value();
    case kChangingModes:
      return root.chmod(swept("files/", file), mode_after(round)).value();
    case kUnlinking:
      return root.unlink(swept("links/", file)).value();
    default:
      wide.pwrite(&round, sizeof round, place_in_wide(file)).value();
  }
}

bool is_as_after(const Client& client, const arck::File& wide, uint64_t file, uint64_t steps) {
  const uint64_t sweeps = sweeps_over(file, steps);
  const bool is_linked = count_of(kLinking, sweeps) > count_of(kUnlinking, sweeps);
  const struct stat status = client.stat(swept("files/", file));
  uint64_t written = 0;
  wide.pread(&written, sizeof written, place_in_wide(file)).value();
  return client.exists(swept("links/", file)) == is_linked &&
         status.st_nlink == (is_linked ? 2U : 1U) &&
         status.st_mode == (S_IFREG | mode_after(count_of(kChangingModes, sweeps))) &&
         written == count_of(kWriting, sweeps);
}

TEST(KillStorm, LosesNothingOfASweep) {
  Random random(test_seed());
  const TempPool pool;
  const Client bystander(pool);  // which holds no lease, and keeps a verifier running
  const Shared<std::atomic<uint64_t>> steps;
  in_child([&] {
    const Client client(pool);
    for (const char* directory : {"files", "links"}) client.mkdir(directory);
    const arck::File wide = client.create("wide");
    for (uint64_t file = 0; file < kSweptFiles; ++file) {
      client.create(swept("files/", file));
      client.root().chmod(swept("files/", file), mode_after(0)).value();
      write_at(wide, place_in_wide(file), std::string(sizeof(uint64_t), '\0'));
    }
  });
  for (uint64_t kills = 0; kills < scaled(100, 5000) && !HasFailure(); ++kills) {
    const uint64_t before = *steps;
    Child sweeper([&] {
      const Client client(pool);
      const arck::File wide = client.open("wide");
      for (;; ++*steps) take_step(client, wide, *steps);
    });
    wait_until([&] { return *steps != before || !sweeper.running(); });
    if (random.one_in(4)) Daemon(pool).kill();
    std::this_thread::sleep_for(std::chrono::microseconds(random.below(3000)));
    sweeper.kill();
    if (random.one_in(4)) Daemon(pool).kill();
    in_child([&] {
      const Client client(pool);
      const arck::File wide = client.open("wide", O_RDONLY);
      if (is_as_after(client, wide, *steps % kSweptFiles, *steps + 1)) ++*steps;
      for (uint64_t file = 0; file < kSweptFiles; ++file)
        ASSERT_TRUE(is_as_after(client, wide, file, *steps)) << file << " after " << *steps;
    });
  }
  std::cout << "  " << *steps << " steps\n";
}

}  // namespace
}  // namespace arckfs_test
