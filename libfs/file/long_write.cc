// A write whose copying would keep others from the file for long.
//
// It first copies its bytes to granted pages, in steps, under the grant alone. Nobody who wants the
// file waits for that, and a rival's requests for the file do not undo it. Then it takes the lease,
// and one change puts the pages in the index.
//
// It copies under the lease instead, as a short write does, if the file is mapped; if the pool has
// no pages to spare; if the grant keeps being taken back; or if an append turns out to start
// elsewhere in a page than was expected. A rival could then have it evicted for ever, so after a
// few evictions it writes half as much each time, down to one step, and returns a short count.
#include "libfs/file/write_data.h"

namespace arckfs_internal::libfs {
namespace {

class LongWrite {
 public:
  LongWrite(Call& call, Node& node, const Buffers& from, const WritePosition& position)
      : call_(call), node_(node), from_(from), position_(position) {}
  LongWrite(const LongWrite&) = delete;
  ~LongWrite() { give_back(); }

  Outcome attempt() {
    if (call_.client.leases.grant() != grant_) pages_.clear();
    if (pages_.empty() && preparations_ < kMostPreparations) TRY(prepare());
    const Outcome outcome = FileScope::within(call_, node_, [&](FileScope& scope) {
      TRY(begin_data_change(scope));
      TRY(scope.lock_file());
      const auto write = [&](auto&&... arguments) { return write_locked(arguments...); };
      return write_in_turn(scope, from_.first(most_bytes_), position_, write);
    });
    if (outcome == kRetry && call_.is_evicted() && ++evictions_ >= kMostEvictions) {
      most_bytes_ = std::max(most_bytes_ / 2, kMostBytesAtOnce);
    }
    return outcome;
  }

 private:
  static constexpr int kMostPreparations = 3;
  static constexpr int kMostEvictions = 4;
  static constexpr size_t kStepPages = kMostBytesAtOnce / kPageBytes;

  // Fills `pages_`, or leaves it empty for the write to go the other way.
  Outcome prepare() {
    const Outcome start = position_.append ? read_size(call_, node_) : kDone;
    TRY(start);
    const uint64_t offset = position_.append ? start.result() : position_.likely_offset();
    if (from_.bytes <= kPageBytes || offset > ARCKFS_MAX_FILE_BYTES - from_.bytes ||
        offset + from_.bytes > position_.limit || call_.client.leases.of(node_.token).is_mapped()) {
      preparations_ = kMostPreparations;
      return kDone;
    }
    head_ = offset % kPageBytes;
    const PageIndex first = offset / kPageBytes;
    const PageIndex end = divide_up(offset + from_.bytes, kPageBytes);
    const size_t striped = end - std::clamp(PageSupply::kFirstStriped, first, end);
    TRY(WriteScope::of_grant(call_, [&](const WriteScope& scope) {
      const Outcome enough = scope.need_pages(end - first, striped, ARCKFS_TO_GROW);
      if (!enough.ok()) return call_.shortage.make_optional() ? enough : kDone;
      grant_ = scope.pages().grant();
      for (PageIndex index = first; index < end; ++index) {
        const PageNumber page = scope.pages().take_striped(index);
        pages_.push_back(page != 0 ? page : scope.pages().take().number);
      }
      return kDone;
    }));
    preparations_ = pages_.empty() ? kMostPreparations : preparations_ + 1;
    Buffers rest = from_;
    for (size_t next = 0; next < pages_.size(); next += kStepPages) {
      const Outcome copied = WriteScope::of_grant(call_, [&](const WriteScope& scope) {
        return scope.pages().grant() == grant_ ? copy_step(scope, rest, next) : kRetry;
      });
      if (copied.ok()) continue;
      give_back();
      return copied;
    }
    return kDone;
  }

  // What it copies is durable after the fence that comes before the commit.
  Outcome copy_step(const WriteScope& scope, Buffers& rest, size_t first) const {
    Pool& medium = scope.medium();
    const size_t end = std::min(first + kStepPages, pages_.size());
    std::optional<Transfer> transfer;
    if (Transfer::suits(call_.client, (end - first) * kPageBytes)) {
      transfer.emplace(call_.client, &medium);
    }
    for (size_t index = first; index < end; ++index) {
      const size_t from = index == 0 ? head_ : 0;
      const size_t to = std::min(head_ + from_.bytes - index * kPageBytes, kPageBytes);
      std::byte* at = &medium.at(pages_[index]) + from;
      rest.take(to - from, [&](const std::byte* piece, size_t length) {
        transfer ? transfer->add(at, piece, length) : medium.copy(at, piece, length);
        at += length;
      });
    }
    if (transfer) transfer->finish();
    return scope.confirm();
  }

  Outcome write_locked(const FileScope& scope, uint64_t size, Buffers& bytes, uint64_t offset) {
    const uint64_t end = offset + bytes.bytes;
    Write write(scope, size, std::max(size, end));
    if (!pages_.empty() && scope.pages().grant() != grant_) return kRetry;
    if (pages_.empty() || offset % kPageBytes != head_ || bytes.bytes != from_.bytes ||
        !write.can_replace_pages()) {
      preparations_ = kMostPreparations;
      give_back();
      return write_range(scope, size, bytes, offset);
    }
    TRY(write.plan_replacing(offset, end));
    if (const Outcome reserved = write.reserve(); !reserved.ok()) {
      // The other way may need no more pages than the file has already.
      if (!call_.shortage.make_optional()) {
        preparations_ = kMostPreparations;
        give_back();
      }
      return reserved;
    }
    const PageNumber* page = pages_.data();
    write.for_each_page(offset, end,
                        [&](arckfs_entry& entry, uint64_t start, size_t from, size_t to) {
                          write.replace_page(entry, start, from, to, *page++);
                        });
    TRY(write.commit());
    pages_.clear();
    return kDone;
  }

  // Backwards, so that they are reused in order. Those of an earlier grant are the pool's again.
  void give_back() {
    PageSupply& supply = call_.worker.pages;
    for (; !pages_.empty() && supply.grant() == grant_; pages_.pop_back()) {
      supply.give_back(pages_.back());
    }
    pages_.clear();
  }

  Call& call_;
  Node& node_;
  const Buffers& from_;
  const WritePosition& position_;
  size_t most_bytes_ = from_.bytes;
  int preparations_ = 0;
  int evictions_ = 0;  // under the file's lease

  std::vector<PageNumber> pages_;  // hold all the bytes, from `head_` in the first
  size_t head_ = 0;
  Serial grant_{};  // that they are of
};

}  // namespace

Outcome write_long(Call& call, Node& node, const Buffers& from, const WritePosition& position) {
  LongWrite write(call, node, from, position);
  return call.run([&] { return write.attempt(); });
}

}  // namespace arckfs_internal::libfs
