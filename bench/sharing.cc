// Workloads in which two processes use one file or directory. Each opens it for itself, after a
// third has made it, and that one checks it afterwards.
#include <array>

#include "bench/paths.h"
#include "bench/stamps.h"

namespace arckfs_internal::bench {
namespace {

constexpr uint64_t kRivals = 2;
constexpr uint64_t kPicks = 1 << 20;  // used again from the start if they run out

// What the processes tell each other, outside the file system.
struct Board {
  alignas(128) std::atomic<uint64_t> ready;
  alignas(128) std::atomic<bool> over;
  alignas(128) std::atomic<uint64_t> turn;
  std::array<Lap, kRivals> laps;

  // Returns the time at which both were ready.
  uint64_t start() {
    ++ready;
    spin_until([&] { return ready == kRivals; });
    return monotonic_ns();
  }
};

// Each process gets `call = prepare(rival)`, and makes call(0), call(1)... until the time is up.
template <typename Prepare>
std::array<Lap, kRivals> compete(const Scale& scale, Prepare prepare) {
  Board& board = shared_with_children<Board>();
  const auto run = [&](uint64_t rival) {
    auto call = prepare(rival);
    const uint64_t start = board.start();
    uint64_t calls = 0;
    do {
      call(calls++);
    } while (!board.over.load(std::memory_order_relaxed));
    board.laps[rival] = {calls, start, monotonic_ns()};
  };
  in_processes(kRivals, run, [&] {
    // Bounded, so that a rival that failed to start is waited for, and reported.
    for (int waits = 0; board.ready != kRivals && waits < 10'000; ++waits) usleep(1000);
    std::this_thread::sleep_for(std::chrono::milliseconds(scale.milliseconds));
    board.over = true;
  });
  report("least_share", static_cast<double>(std::min(board.laps[0].calls, board.laps[1].calls)) /
                            static_cast<double>(together(board.laps).calls));
  return board.laps;
}

// Opening it here finishes what its maker put off, so that the rivals do not pay for the set-up.
void make_file(const Contents& contents) {
  in_processes(1, [&](uint64_t) {
    const OpenFile file("data");
    contents.fill(file);
  });
  expect(OpenFile("data", O_RDONLY).size() != 0, "the file is empty");
}

Timing time_shared_file(const Scale& scale) {
  Contents contents(scale);
  make_file(contents);
  const auto laps = compete(scale, [&](uint64_t rival) {
    return [file = OpenFile("data"), picks = contents.picks(kPicks, rival, kRivals),
            piece = Piece(scale)](uint64_t i) mutable {
      const uint64_t offset = picks[i % kPicks] * piece.size();
      piece.stamp(offset, i + 1);
      file.write(piece, offset);
    };
  });
  for (uint64_t rival = 0; rival < kRivals; ++rival) {
    const std::vector<uint32_t> picks = contents.picks(kPicks, rival, kRivals);
    for (uint64_t i = 0; i < laps[rival].calls; ++i) contents.note(picks[i % kPicks], i + 1);
  }
  contents.check_every_byte(OpenFile("data", O_RDONLY));
  return together(laps);
}

Timing time_shared_directory(const Scale& scale) {
  const uint64_t each = scale.names / kRivals;
  expect(each != 0, "each process needs a name");
  std::array paths{Paths(scale, "five", "left-"), Paths(scale, "five", "right-")};
  for (Paths& own : paths) {
    for (uint64_t i = 0; i < each; ++i) create_empty(own[i]);
  }
  const auto laps = compete(scale, [&](uint64_t rival) {
    return [each, &own = paths[rival]](uint64_t i) {
      create_empty(own[i + each]);
      must(unlink(own[i]), "unlink");
    };
  });
  std::vector<std::string> expected;
  for (uint64_t rival = 0; rival < kRivals; ++rival) {
    for (uint64_t i = 0; i < each; ++i) expected.emplace_back(paths[rival][laps[rival].calls + i]);
  }
  check_listing(scale, std::move(expected));
  return together(laps);
}

Timing time_strict_turns(const Scale& scale) {
  expect(scale.calls >= kRivals, "each process needs a turn");
  Contents contents(scale);
  make_file(contents);
  // Turn t writes version t + 1 to picks[t + 1].
  const std::vector<uint32_t> picks = random_picks(scale.calls + 1, contents.pieces());
  Board& board = shared_with_children<Board>();
  in_processes(kRivals, [&](uint64_t rival) {
    const OpenFile file("data");
    Piece piece(scale);
    Lap lap{0, board.start(), 0};
    for (uint64_t turn = rival; turn < scale.calls; turn += kRivals, ++lap.calls) {
      spin_until([&] { return board.turn == turn; });
      file.read(piece, picks[turn] * piece.size());
      piece.check(picks[turn] * piece.size(), turn);
      piece.stamp(picks[turn + 1] * piece.size(), turn + 1);
      file.write(piece, picks[turn + 1] * piece.size());
      board.turn.store(turn + 1, std::memory_order_release);
    }
    lap.end_ns = monotonic_ns();
    board.laps[rival] = lap;
  });
  for (uint64_t version = 1; version <= scale.calls; ++version) {
    contents.note(picks[version], version);
  }
  contents.check_every_byte(OpenFile("data", O_RDONLY));
  return together(board.laps);
}

const Workloads kSharingWorkloads{
    // These run flat out for `milliseconds`, and report the slower process's `least_share` of the
    // calls.
    {"share_file", time_shared_file},
    // A call creates a file and unlinks the process's oldest, so the directory keeps its `names`.
    {"share_directory", time_shared_directory},

    // In its turn a process reads what the other has just written, and writes another piece.
    {"take_turns", time_strict_turns},
};

}  // namespace
}  // namespace arckfs_internal::bench
