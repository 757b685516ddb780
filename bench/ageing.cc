// Scatters a file system's free space.
#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>

#include "bench/stamps.h"

namespace arckfs_internal::bench {
namespace {

// Passes on whether there was room for a call.
bool had_room(ssize_t result, const char* call) {
  return !(result < 0 && errno == ENOSPC) && must(result, call) >= 0;
}

// A file's name is the version in its stamps.
void fill_up(const Scale& scale, uint64_t round) {
  struct Growing {
    int fd = -1;
    uint64_t version;
    uint64_t pages = 0;
    uint64_t wanted = 0;
  };
  std::array<Growing, 8> growing{};
  std::mt19937_64 random(round);
  std::uniform_real_distribution doublings(0.0, 8.0);
  Piece page(scale, kPage);
  uint64_t files = 0;
  for (uint64_t written = 0; written < scale.file_bytes;) {
    Growing& file = growing[random() % growing.size()];
    if (file.pages == file.wanted) {
      if (file.fd >= 0) must(close(file.fd), "close");
      file = {.version = files++ * scale.calls + round,
              .wanted = static_cast<uint64_t>(std::exp2(doublings(random)))};
      file.fd = open(std::to_string(file.version).c_str(), O_WRONLY | O_CREAT | O_EXCL, 0600);
      if (!had_room(file.fd, "create")) return;
    }
    for (uint64_t run = 1 + random() % 16; run != 0 && file.pages < file.wanted; --run) {
      page.stamp(file.pages++ * kPage, file.version);
      if (!had_room(write(file.fd, page.data(), kPage), "write")) return;
      written += kPage;
    }
  }
  errx(1, "the file system has room for more than file_bytes");
}

std::vector<std::string> all_names() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(".")) {
    names.push_back(entry.path().filename());
  }
  return names;
}

void remove_most(uint64_t round) {
  std::mt19937_64 random(round);
  std::vector<std::string> names = all_names();
  std::ranges::shuffle(names, random);
  names.resize(names.size() * 9 / 10);
  for (const std::string& name : names) must(unlink(name.c_str()), "unlink");
}

// In each of `calls` rounds, one process fills the file system with files of 4 KiB to 1 MiB, eight
// at a time, and another removes nine in ten of all there are, at random. The rest stay.
// It fails if `file_bytes` of writes do not fill it, so that it cannot fill a disk by mistake.
Timing time_ageing(const Scale& scale) {
  const Timing timing = timed(scale.calls, [&](uint64_t round) {
    in_processes(1, [&](uint64_t) { fill_up(scale, round); });
    in_processes(1, [&](uint64_t) { remove_most(round); });
  });
  Piece page(scale, kPage);
  for (const std::string& name : all_names()) {
    const OpenFile file(name.c_str(), O_RDONLY);
    for (uint64_t offset = 0, size = file.size(); offset < size; offset += kPage) {
      file.read(page, offset);
      page.check(offset, std::stoul(name));
    }
  }
  return timing;
}

const Workloads kAgeingWorkloads{{"age", time_ageing}};

}  // namespace
}  // namespace arckfs_internal::bench
