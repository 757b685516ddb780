#include "libfs/file/transfer.h"

namespace arckfs_internal::libfs {

Transfer::Transfer(Client& client, Pool* medium)
    : pool_(client.pool()),
      geometry_(client.channel->facts().superblock.geometry),
      threads_(*client.copy_threads),
      medium_(medium),
      lanes_(threads_.teams.all.size()) {}

void Transfer::add(std::byte* to, const std::byte* from, size_t bytes) {
  // Where the buffers of one read overlap, the later must win.
  if (medium_ == nullptr && reinterpret_cast<uintptr_t>(to) < highest_) finish();
  while (bytes != 0) {
    Lane& lane = lane_of(medium_ != nullptr ? to : from);
    const Piece* last = lane.room != 0 ? &lane.pieces.back() : nullptr;
    if (last == nullptr) {
      lane.shares.push_back(lane.pieces.size());
      lane.room = kShareBytes - reinterpret_cast<uintptr_t>(to) % kLineBytes;
    }
    const size_t count = std::min(bytes, lane.room);
    touch(medium_ != nullptr ? from : to, count);
    if (last != nullptr && last->from != nullptr && last->from + last->bytes == from &&
        last->to + last->bytes == to) {
      lane.pieces.back().bytes += count;
    } else {
      lane.pieces.push_back({to, from, count});
    }
    lane.room -= count;
    to += count;
    if (from != nullptr) from += count;
    bytes -= count;
    if ((bytes_ += count) >= kRoundBytes) finish();
  }
}

// A fault on a copy thread would end the process, so the caller meets each page first. Its handler
// may then mend the page, as without delegation.
void Transfer::touch(const std::byte* buffer, size_t bytes) {
  const auto start = reinterpret_cast<uintptr_t>(buffer);
  lowest_ = std::min(lowest_, start);
  highest_ = std::max(highest_, start + bytes);
  for (uintptr_t at = start; at - start < bytes; at = (at | (kPageBytes - 1)) + 1) {
    if (std::exchange(touched_, at / kPageBytes) == at / kPageBytes) continue;
    auto* const byte = reinterpret_cast<volatile char*>(at);
    if (medium_ == nullptr) {
      *byte = 0;
    } else {
      static_cast<void>(*byte);
    }
  }
}

Transfer::Lane& Transfer::lane_of(const std::byte* in_pool) {
  if (lanes_.size() == 1 || in_pool == nullptr) return lanes_[0];
  return lanes_[threads_.teams.of_region[arckfs_region_of(&geometry_, pool_.page_at(in_pool))]];
}

void Transfer::finish() {
  // A page of a mapped file may be covered again at any time, and only the caller can get it back.
  const auto meets = meets_mapped_file.load();
  if (bytes_ >= kLeastBytes && (meets == nullptr || !meets(lowest_, highest_))) {
    threads_.run(*this);
  } else {
    lead(0);
  }
  for (Lane& lane : lanes_) {
    lane.pieces.clear();
    lane.shares.clear();
    lane.room = 0;
    lane.taken.store(0, std::memory_order_relaxed);
    lane.taken_by_team.store(0, std::memory_order_relaxed);
  }
  bytes_ = highest_ = 0;
  lowest_ = touched_ = UINTPTR_MAX;
}

size_t Transfer::hands_for(size_t team) const {
  return lanes_[team].shares.size() * kShareBytes / (kLeastBytes / 2);
}

void Transfer::help(size_t team) {
  Lane& lane = lanes_[team];
  while (lane.taken++ < lane.shares.size()) {
    copy_share(lane, lane.shares.size() - ++lane.taken_by_team);
  }
  // The caller's fence waits for the caller's stores alone; unless it is a FileSync's.
  if (medium_ != nullptr && pool_.mode() != Persistence::kMsync) pool_.fence();
}

void Transfer::lead(size_t team) {
  for (size_t i = 0; i < lanes_.size(); ++i) {
    Lane& lane = lanes_[(team + i) % lanes_.size()];
    for (size_t share = 0; lane.taken++ < lane.shares.size(); ++share) copy_share(lane, share);
  }
}

void Transfer::copy_share(const Lane& lane, size_t share) {
  const size_t end = share + 1 < lane.shares.size() ? lane.shares[share + 1] : lane.pieces.size();
  for (size_t i = lane.shares[share]; i < end; ++i) {
    const auto [to, from, bytes] = lane.pieces[i];
    if (medium_ != nullptr) {
      medium_->copy(to, from, bytes);
    } else if (from != nullptr) {
      cpu::copy(to, from, bytes);
    } else {
      std::memset(to, 0, bytes);
    }
  }
}

}  // namespace arckfs_internal::libfs
