// Pool memory that a program uses directly: snapshots to read, and buffers to fill and patch in.
// Each function is one attempt, as call.h describes.
#pragma once

#include "libfs/client/call.h"

namespace arckfs_internal::libfs {

// If it has no pages, it is ordinary memory that stands in for them.
struct Loan {
  std::byte* start = nullptr;
  size_t bytes = 0;
  std::vector<arckfs_extent> runs;
  Pins::Slots slots;
  Mapping own;
  std::span<std::byte> shown;  // of a buffer: its pages of the pool, where the program sees them
  int setbacks = 0;            // attempts that have asked for something better
};

// snapshot.cc
Outcome take_snapshot(Call& call, Node& node, uint64_t offset, size_t bytes, Loan& loan);

// patch.cc
Outcome take_buffer(Call& call, uint64_t offset, size_t bytes, Loan& loan);
// Not an attempt: it always ends.
void return_buffer(Call& call, Loan& loan);
// Return the buffer afterwards, with whatever pages it has left.
Outcome patch_data(Call& call, Node& node, Loan& loan, size_t bytes, uint64_t offset,
                   bool streamed);

}  // namespace arckfs_internal::libfs
