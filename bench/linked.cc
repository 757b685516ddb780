// arckfs-linked-workload: what libc's calls cannot show. It links the library, and uses the pool
// in $ARCKFS_POOL, which must be new. bench/workloads.h has its usage.
#include <arckfs/arckfs.hpp>
#include <map>
#include <semaphore>

#include "bench/stamps.h"
#include "corestate/medium/medium.h"
#include "verifier/daemon/service.h"

namespace arckfs_internal {
namespace {

const char* pool_path() {
  const char* path = getenv("ARCKFS_POOL");
  expect(path != nullptr, "ARCKFS_POOL names no pool");
  return path;
}

// A client of its own with the one file open, which serves as an OpenFile does.
class Holder {
 public:
  Holder()
      : pool_(arck::Pool::attach(pool_path()).value()),
        file_(pool_.root()->open("data", O_RDWR | O_CREAT, 0600).value()) {}
  ~Holder() { expect(pool_.status()->rollbacks == 0, "the verifier rolled something back"); }

  uint64_t size() const { return file_.lseek(0, SEEK_END).value(); }
  void read(Piece& piece, off_t offset) const {
    expect(file_.pread(piece.data(), piece.size(), offset).value() == piece.size(), "short read");
  }
  void write(const Piece& piece, off_t offset) const {
    expect(file_.pwrite(piece.data(), piece.size(), offset).value() == piece.size(), "short write");
  }
  void append(const Piece& piece) const { write(piece, static_cast<off_t>(size())); }

  // Returns once the verifier has passed the file, and folded its shadows.
  void settle() const { file_.commit().value(); }
  // The least that can be asked of the controller.
  void ask() const { pool_.status().value(); }

 private:
  const arck::Pool pool_;
  const arck::File file_;
};

// Counts whole lines, since the processor writes back no less.
class LineCounter : public Recorder {
 public:
  void stored(uint64_t, size_t) override {}
  void written_back(uint64_t offset, size_t count, Site) override {
    if (count != 0) bytes += ((offset + count + 63) / 64 - offset / 64) * 64;
  }
  void fenced(Site) override {}

  std::atomic<uint64_t> bytes = 0;
};

// The real verifier, in this process, so that a recorder sees its stores too.
class VerifierThread {
 public:
  VerifierThread() { ready_.acquire(); }
  ~VerifierThread() { interrupted_ = 1; }

 private:
  void serve() {
    Result<hosted::PoolFile> pool = hosted::PoolFile::open(pool_path());
    const Service service{
        .interrupted = interrupted_, .ready = [&] { ready_.release(); }, .alive = [] {}};
    const Status served = pool.ok() ? serve_hosted(*pool, service) : pool.failure();
    if (!served.ok()) errx(1, "%s: %s", pool_path(), served.failure().cause.c_str());
  }

  volatile sig_atomic_t interrupted_ = 0;
  std::binary_semaphore ready_{0};
  std::jthread thread_{[this] { serve(); }};
};

// Overwrites a settled file at random. Reports the bytes that the library and the verifier wrote
// back for each byte written: `during` the calls, and in all once the file has `settled` again.
Timing count_amplification(const Scale& scale) {
  static LineCounter counter;
  Medium::next_recorder = &counter;
  const VerifierThread verifier;
  const Holder file;
  Contents contents(scale);
  contents.fill(file);
  file.settle();

  const std::vector<uint32_t> picks = contents.picks(scale.calls, 0, 1);
  Piece piece(scale);
  counter.bytes = 0;
  const Timing timing = timed(scale.calls, [&](uint64_t i) {
    piece.stamp(picks[i] * piece.size(), i + 1);
    file.write(piece, static_cast<off_t>(picks[i] * piece.size()));
    contents.note(picks[i], i + 1);
  });
  const auto asked = static_cast<double>(scale.calls * scale.io_bytes);
  expect(counter.bytes >= scale.calls * scale.io_bytes, "the recorder has missed some writes");
  report("during", static_cast<double>(counter.bytes) / asked);
  file.settle();
  report("settled", static_cast<double>(counter.bytes) / asked);
  contents.check_every_byte(file);
  return timing;
}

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
  for (auto& [name, samples] : phases) report(name, quantile(samples, 500));
  contents.check_every_byte(holders[0]);
  return timing;
}

}  // namespace
}  // namespace arckfs_internal

int main(int argc, char** argv) {
  using namespace arckfs_internal;
  static constexpr Workload kAll[] = {{"amplification", count_amplification},
                                      {"hand_off", time_phases}};
  return run_workload({argv, argv + argc}, kAll);
}
