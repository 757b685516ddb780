// Workloads on the contents of one large file. Offsets are random and aligned to `io_bytes`.
#include "bench/floor.h"
#include "bench/stamps.h"

namespace arckfs_internal::bench {
namespace {

// Each thread has its own descriptor, since sharing one would slow the kernel.
OpenFile reopened(const OpenFile&) { return OpenFile("data"); }
Floor reopened(const Floor& floor) { return floor; }

// Returns work(files, contents, the timing of the fill), with a file for each thread.
template <typename Work>
Timing on_filled_file(const Scale& scale, bool timing_the_fill, Work work) {
  Contents contents(scale);
  const auto run = [&]<typename File>(File&& first) {
    std::vector<File> files;
    files.push_back(std::forward<File>(first));
    const Timing filling = contents.fill(files[0], timing_the_fill && scale.latency);
    while (files.size() < scale.threads) files.push_back(reopened(files[0]));
    const Timing timing = work(files, contents, filling);
    contents.check_every_byte(files[0]);
    return timing;
  };
  return scale.floor ? run(Floor(scale.file_bytes)) : run(OpenFile("data"));
}

// Of the first `pieces`, which nobody has overwritten.
Timing read_at_random(const Scale& scale, auto& files, uint64_t pieces) {
  const uint64_t each = scale.calls / scale.threads;
  return timed_in_threads(scale, each, [&](uint64_t thread) {
    return [&file = files[thread], picks = random_picks(each, pieces, thread),
            piece = Piece(scale)](uint64_t i) mutable {
      const uint64_t offset = picks[i] * piece.size();
      file.read(piece, offset);
      piece.check(offset, 0);
    };
  });
}

Timing write_at_random(const Scale& scale, auto& files, Contents& contents) {
  const uint64_t each = scale.calls / scale.threads;
  return timed_in_threads(scale, each, [&](uint64_t thread) {
    std::vector<uint32_t> picks = contents.picks(each, thread, scale.threads);
    for (uint64_t i = 0; i < each; ++i) contents.note(picks[i], i + 1);
    return [&file = files[thread], picks = std::move(picks),
            piece = Piece(scale)](uint64_t i) mutable {
      const uint64_t offset = picks[i] * piece.size();
      piece.stamp(offset, i + 1);
      file.write(piece, offset);
    };
  });
}

Timing time_reads(const Scale& scale) {
  return on_filled_file(scale, false, [&](auto& files, Contents& contents, Timing) {
    return read_at_random(scale, files, contents.pieces());
  });
}

Timing time_writes(const Scale& scale) {
  return on_filled_file(scale, false, [&](auto& files, Contents& contents, Timing) {
    return write_at_random(scale, files, contents);
  });
}

Timing time_appends(const Scale& scale) {
  return on_filled_file(scale, true, [](auto&, Contents&, Timing filling) { return filling; });
}

Timing time_reads_beside_writes(const Scale& scale) {
  return on_filled_file(scale, false, [&](auto& files, Contents& contents, Timing) {
    const uint64_t half = contents.pieces() / 2;
    const uint64_t writers = scale.threads - 1;
    expect(half >= writers, "the file is too small for so many writers");
    std::atomic<uint64_t> writing = 0;
    const auto write = [&](const std::stop_token& stop, uint64_t writer) {
      std::mt19937_64 random(writer);
      Piece piece(scale);
      for (uint64_t version = 1; version == 1 || !stop.stop_requested(); ++version) {
        const uint64_t pick = half + random() % (half / writers) * writers + writer;
        piece.stamp(pick * piece.size(), version);
        files[writer + 1].write(piece, pick * piece.size());
        contents.note(pick, version);
        if (version == 1) ++writing;
      }
    };
    std::vector<std::jthread> threads;
    for (uint64_t writer = 0; writer < writers; ++writer) threads.emplace_back(write, writer);
    spin_until([&] { return writing == writers; });
    Scale reader = scale;
    reader.threads = 1;
    return read_at_random(reader, files, half);
  });
}

Timing time_truncations(const Scale& scale) {
  // Two pages stay, to be checked.
  Scale left = scale;
  left.file_bytes = 2 * kPage;
  Scale whole = scale;
  const uint64_t each = scale.calls / scale.threads;
  whole.file_bytes = left.file_bytes + each * kPage;
  std::vector<OpenFile> files;
  for (uint64_t thread = 0; thread < scale.threads; ++thread) {
    Contents(whole).fill(files.emplace_back(std::to_string(thread).c_str()));
  }
  const Timing timing = timed_in_threads(scale, each, [&](uint64_t thread) {
    return [fd = files[thread].fd(), bytes = whole.file_bytes](uint64_t i) {
      must(ftruncate(fd, static_cast<off_t>(bytes - (i + 1) * kPage)), "ftruncate");
    };
  });
  for (OpenFile& file : files) Contents(left).check_every_byte(file);
  return timing;
}

Timing time_life_of_file(const Scale& scale) {
  const double before = private_bytes();
  return on_filled_file(scale, false, [&](auto& files, Contents& contents, Timing filling) {
    report("append_ns", filling.per_call_ns());
    report("read_ns", read_at_random(scale, files, contents.pieces()).per_call_ns());
    const Timing writing = write_at_random(scale, files, contents);
    report("write_ns", writing.per_call_ns());
    const auto own_bytes = static_cast<double>(contents.pieces() * sizeof(uint32_t));
    report("private_mib", (private_bytes() - before - own_bytes) / (1 << 20));
    return writing;
  });
}

const Workloads kDataWorkloads{
    {"read", time_reads},
    // There is no warm-up, so first overwrites count. Threads write alternate pieces.
    {"write", time_writes},
    // Of a page each, from empty to `file_bytes`.
    {"append", time_appends},
    // Times one thread's reads of the first half, while any others write the second.
    {"read_beside_writes", time_reads_beside_writes},
    // Each thread shortens a file of its own, a page at a time.
    {"truncate", time_truncations},
    // Reports `append_ns`, `read_ns`, `write_ns`, and the `private_mib` that they took.
    {"life_of_file", time_life_of_file},
};

}  // namespace
}  // namespace arckfs_internal::bench
