// How many bytes reach the medium for each that is written. The pool must have no verifier yet.
#include <semaphore>

#include "bench/linked.h"
#include "corestate/medium/medium.h"
#include "verifier/daemon/service.h"

namespace arckfs_internal::bench {
namespace {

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
    const service::Service service{
        .interrupted = interrupted_, .ready = [&] { ready_.release(); }, .alive = [] {}};
    const Status served = pool.ok() ? service::serve_hosted(*pool, service) : pool.failure();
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

const Workloads kAmplificationWorkloads{{"amplification", count_amplification}};

}  // namespace
}  // namespace arckfs_internal::bench
