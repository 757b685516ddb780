// What one hand-off of a file costs, and each of its phases.
#include <array>
#include <map>

#include "bench/linked.h"

namespace arckfs_internal::bench {
namespace {

// Two clients pass a file to and fro. Every other time the hand-off is left to happen by itself,
// and otherwise it is taken apart into calls. Reports the median of each phase.
Timing time_phases(const Scale& scale) {
  expect(scale.calls >= 4, "it takes four turns to see every phase");
  const std::array<Holder, 2> holders;
  Contents contents(scale);
  contents.fill(holders[0]);
  holders[0].settle();

  std::map<std::string, std::vector<uint64_t>> phases;
  const auto phase = [&](const char* name, auto call) {
    const uint64_t elapsed_ns = timed(1, [&](uint64_t) { call(); }).elapsed_ns;
    phases[name].push_back(elapsed_ns);
  };
  std::mt19937_64 random;
  Piece piece(scale);
  uint64_t offset = 0;
  uint64_t version = 0;
  const auto read_latest = [&](const Holder& holder) {
    holder.read(piece, static_cast<off_t>(offset));
    piece.check(offset, version);
  };
  const auto write_next = [&](const Holder& holder) {
    offset = random() % contents.pieces() * piece.size();
    piece.stamp(offset, ++version);
    holder.write(piece, static_cast<off_t>(offset));
    contents.note(offset / piece.size(), version);
  };
  write_next(holders[1]);

  const Timing timing = timed(scale.calls, [&](uint64_t turn) {
    const Holder& taker = holders[turn % 2];
    const Holder& giver = holders[1 - turn % 2];
    if (turn / 2 % 2 == 0) {
      phase("whole_ns", [&] {
        read_latest(taker);
        write_next(taker);
      });
    } else {
      phase("request_ns", [&] { taker.ask(); });
      phase("settle_ns", [&] { giver.settle(); });
      phase("read_ns", [&] { read_latest(taker); });
      phase("write_ns", [&] { write_next(taker); });
    }
  });
  for (auto& [name, samples] : phases) report(name, median(samples));
  contents.check_every_byte(holders[0]);
  return timing;
}

const Workloads kHandOffWorkloads{{"hand_off", time_phases}};

}  // namespace
}  // namespace arckfs_internal::bench
