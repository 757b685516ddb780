// Delegation: the copying for one large read or write, which the caller shares with copy threads.
//
// The caller does all else, under its own lease, locks and announcement, and the threads are done
// before finish() returns. So to everyone else it is as if the caller had copied the bytes.
#pragma once

#include "libfs/client/client.h"

namespace arckfs_internal::libfs {

// Set once the process has mapped a file: whether any such mapping meets the addresses [from, to).
inline std::atomic<bool (*)(uintptr_t from, uintptr_t to)> meets_mapped_file = nullptr;

class Transfer final : Errand {
 public:
  static bool suits(const Client& client, size_t bytes) {
    return bytes >= kLeastBytes && client.copy_threads != nullptr;
  }

  // `medium` is what a write copies to, and is null for a read.
  [[gnu::noinline]] Transfer(Client& client, Pool* medium);

  // The copy is made by the end of finish().
  [[gnu::noinline]] void add(std::byte* to, const std::byte* from, size_t bytes);
  // For a hole that is read.
  void add_zeros(std::byte* to, size_t bytes) { add(to, nullptr, bytes); }
  // What went to the pool is then as if by Pool::copy(): durable after the caller's next fence.
  [[gnu::noinline]] void finish();

 private:
  static constexpr size_t kLeastBytes = 256 << 10;
  static constexpr size_t kShareBytes = 32 << 10;  // what a thread takes at a time
  static constexpr size_t kRoundBytes = 4 << 20;   // the most that a signal waits for

  struct Piece {
    std::byte* to;
    const std::byte* from;  // null for zeros
    size_t bytes;
  };

  // What lies on one team's node. The caller takes shares from the front, and the team from the
  // back, so that each mostly meets the part of a reused buffer that is in its own cache.
  struct alignas(kLineBytes) Lane {
    std::vector<Piece> pieces;
    std::vector<size_t> shares;  // the first piece of each
    size_t room = 0;             // in the last share
    std::atomic<size_t> taken = 0;
    std::atomic<size_t> taken_by_team = 0;
  };

  size_t hands_for(size_t team) const override;
  void help(size_t team) override;
  void lead(size_t team) override;

  void touch(const std::byte* buffer, size_t bytes);
  Lane& lane_of(const std::byte* in_pool);
  void copy_share(const Lane& lane, size_t share);

  const Pool& pool_;
  const arckfs_geometry& geometry_;
  CopyThreads& threads_;
  Pool* const medium_;
  std::vector<Lane> lanes_;
  size_t bytes_ = 0;
  // Of the caller's buffers: the addresses that cover this round's part, and the last page touched.
  uintptr_t lowest_ = UINTPTR_MAX;
  uintptr_t highest_ = 0;
  uintptr_t touched_ = UINTPTR_MAX;
};

}  // namespace arckfs_internal::libfs
