// Writes several ranges, and sets the size, in one change.
#include <map>

#include "libfs/client/probes.h"
#include "libfs/file/locked_file.h"

namespace arckfs_internal::libfs {
namespace {

using Ranges = std::span<const arckfs_range>;

uint64_t end_of(const arckfs_range& range) { return range.offset + range.bytes; }

// In order, apart and not empty.
std::vector<arckfs_range> tidy(Ranges ranges) {
  std::map<off_t, arckfs_range> shown;
  const auto from = [](const arckfs_range& range, uint64_t offset) {
    const uint64_t skipped = offset - range.offset;
    return arckfs_range{static_cast<off_t>(offset),
                        static_cast<const std::byte*>(range.from) + skipped, range.bytes - skipped};
  };
  // So that no range that is shown lies across `offset`.
  const auto split = [&](uint64_t offset) {
    const auto after = shown.lower_bound(static_cast<off_t>(offset));
    if (after == shown.begin() || end_of(std::prev(after)->second) <= offset) return after;
    arckfs_range& across = std::prev(after)->second;
    const arckfs_range tail = from(across, offset);
    across.bytes -= tail.bytes;
    return shown.emplace_hint(after, tail.offset, tail);
  };
  for (const arckfs_range& range : ranges) {
    if (range.bytes == 0) continue;
    const auto first = split(range.offset);
    shown.emplace_hint(shown.erase(first, split(end_of(range))), range.offset, range);
  }
  std::vector<arckfs_range> result;
  result.reserve(shown.size());
  for (const auto& [offset, range] : shown) result.push_back(range);
  return result;
}

// Calls visit(group, from, to) for each chain of ranges that share pages.
template <typename Visit>
void for_each_group(Ranges ranges, Visit visit) {
  while (!ranges.empty()) {
    size_t count = 1;
    while (count < ranges.size() &&
           (end_of(ranges[count - 1]) - 1) / kPageBytes == ranges[count].offset / kPageBytes) {
      ++count;
    }
    visit(ranges.first(count), ranges[0].offset, end_of(ranges[count - 1]));
    ranges = ranges.subspan(count);
  }
}

// A group is written as one range, with what the file holds between its members.
void stage_group(const FileScope& scope, Write& write, Ranges group, uint64_t size) {
  const uint64_t offset = group[0].offset;
  const iovec only{const_cast<void*>(group[0].from), group[0].bytes};
  std::vector<iovec> parts;
  size_t in_gaps = end_of(group.back()) - offset;
  for (const arckfs_range& range : group) in_gaps -= range.bytes;
  std::vector<std::byte> gaps(in_gaps);
  size_t in_file = 0;  // of those, which come first
  std::byte* next = gaps.data();
  for (size_t i = 0; group.size() > 1 && i < group.size(); ++i) {
    const uint64_t from = i != 0 ? end_of(group[i - 1]) : offset;
    const uint64_t to = group[i].offset;
    const uint64_t end = std::clamp(size, from, to);
    parts.push_back({next, end - from});
    copy_out(scope.call.pool, scope.inode, {&parts.back(), end - from}, from, end);
    parts.push_back({next + (end - from), to - end});
    parts.push_back({const_cast<void*>(group[i].from), group[i].bytes});
    in_file += end - from;
    next += to - from;
  }
  Buffers bytes(parts.empty() ? &only : parts.data(), end_of(group.back()) - offset);
  write.stage(bytes, offset, {gaps.data(), in_file});
}

// Whether a group would have to read a lost page, between two of its members.
bool skips_lost_bytes(const FileScope& scope, Ranges ranges, uint64_t size) {
  bool skips = false;
  for_each_group(ranges, [&](Ranges group, uint64_t, uint64_t) {
    for (size_t i = 1; i < group.size(); ++i) {
      const uint64_t gap = end_of(group[i - 1]);
      if (gap >= std::min<uint64_t>(group[i].offset, size)) continue;
      const Run run = run_at(scope.call.pool, scope.inode, gap / kPageBytes);
      skips |= run.entries != nullptr && load_once(run.entries->pages) == ARCKFS_LOST_PAGE;
    }
  });
  return skips;
}

Outcome write_groups(const FileScope& scope, Ranges ranges, uint64_t size, uint64_t size_after) {
  Write write(scope, size, size_after);
  Outcome planned = kDone;
  for_each_group(ranges, [&](Ranges, uint64_t from, uint64_t to) {
    if (planned.ok()) planned = write.plan(from, to);
  });
  TRY(planned);
  if (write.heals() && skips_lost_bytes(scope, ranges, size)) return fail(EIO);
  write.plan_unchanged(ranges.size());
  const bool loses_pages = divide_up(size_after, kPageBytes) < divide_up(size, kPageBytes);
  const bool frees = loses_pages || (size_after < size && !write.can_replace_pages());
  if (frees) write.plan_freeing();
  TRY(write.reserve());
  for_each_group(ranges,
                 [&](Ranges group, uint64_t, uint64_t) { stage_group(scope, write, group, size); });
  TRY(write.commit());
  if (frees) write.free_past_end();
  return kDone;
}

}  // namespace

int Batch::prepare(const arckfs_range* ranges, size_t count, off_t size) {
  if (ranges == nullptr && count != 0) return -EFAULT;
  if (size < ARCKFS_KEEP_SIZE) return -EINVAL;
  bool is_tidy = true;
  for (const arckfs_range& range : Ranges(ranges, count)) {
    if (range.offset < 0 || range.bytes > kMostBytes - bytes_) return -EINVAL;
    if (range.from == nullptr && range.bytes != 0) return -EFAULT;
    is_tidy = is_tidy && range.bytes != 0 && static_cast<uint64_t>(range.offset) >= end_;
    if (range.bytes != 0) end_ = std::max(end_, end_of(range));
    bytes_ += range.bytes;
  }
  if (size != ARCKFS_KEEP_SIZE && end_ > static_cast<uint64_t>(size)) return -EINVAL;
  if (end_ > ARCKFS_MAX_FILE_BYTES) return -EFBIG;
  size_ = size;
  ranges_ = {ranges, count};
  if (!is_tidy) ranges_ = tidied_ = tidy(ranges_);
  return 0;
}

Outcome Batch::write(Call& call, Node& node) const {
  const bool resizes = size_ != ARCKFS_KEEP_SIZE;
  if (!resizes && ranges_.empty()) return kDone;
  const uint64_t to = resizes ? size_ : end_;
  bool shrinks = false;
  TRY(with_file_locked(call, node, ranges_.empty() ? to : ranges_[0].offset, to,
                       resizes ? Space::kResizes : Space::kWrites, [&](auto& scope, uint64_t size) {
                         shrinks = resizes && to < size;
                         return write_groups(scope, ranges_, size,
                                             resizes ? to : std::max(to, size));
                       }));
  if (shrinks && call.is_evicted()) TRY(finish_shrinking(call, node, to));
  probe::write(call.client, bytes_);
  return kDone;
}

}  // namespace arckfs_internal::libfs
