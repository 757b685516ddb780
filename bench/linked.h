// For the workloads that call the library themselves. They use the pool in $ARCKFS_POOL.
#pragma once

#include <arckfs/arckfs.hpp>

#include "bench/stamps.h"

namespace arckfs_internal::bench {

inline const char* pool_path() {
  const char* path = getenv("ARCKFS_POOL");
  expect(path != nullptr, "ARCKFS_POOL names no pool");
  return path;
}

// A client of its own, and the workload's directory in the pool.
struct Attached {
  explicit Attached(uint64_t flags = 0) : pool(arck::Pool::attach(pool_path(), flags).value()) {
    const arck::File root = pool.root().value();
    if (!root.stat(kOwnDirectory)) root.mkdir(kOwnDirectory).value();
    directory = root.open(kOwnDirectory, O_RDONLY | O_DIRECTORY).value();
  }

  const arck::Pool pool;
  arck::File directory;
};

// A client of its own with the one file open, which serves as an OpenFile does.
class Holder {
 public:
  ~Holder() { expect(attached_.pool.status()->rollbacks == 0, "the verifier rolled it back"); }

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
  void ask() const { attached_.pool.status().value(); }

 private:
  const Attached attached_;
  const arck::File file_ = attached_.directory.open("data", O_RDWR | O_CREAT, 0600).value();
};

}  // namespace arckfs_internal::bench
