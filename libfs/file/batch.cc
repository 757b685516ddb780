// Writes several ranges, and sets the size, in one change.
#include <map>

#include "libfs/client/probes.h"
#include "libfs/file/write.h"

namespace arckfs_internal {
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
void stage_group(Call& call, Node& node, Write& write, Ranges group, uint64_t size) {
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
    copy_out(call.pool, call.client.inode_page(node), {&parts.back(), end - from}, from, end);
    parts.push_back({next + (end - from), to - end});
    parts.push_back({const_cast<void*>(group[i].from), group[i].bytes});
    in_file += end - from;
    next += to - from;
  }
  Buffers bytes(parts.empty() ? &only : parts.data(), end_of(group.back()) - offset);
  write.stage(bytes, offset, {gaps.data(), in_file});
}

// Whether a group would have to read a lost page, between two of its members.
bool skips_lost_bytes(Call& call, Node& node, Ranges ranges, uint64_t size) {
  bool skips = false;
  for_each_group(ranges, [&](Ranges group, uint64_t, uint64_t) {
    for (size_t i = 1; i < group.size(); ++i) {
      const uint64_t gap = end_of(group[i - 1]);
      if (gap >= std::min<uint64_t>(group[i].offset, size)) continue;
      const Run run = run_at(call.pool, call.client.inode_page(node), gap / kPageBytes);
      skips |= run.entries != nullptr && load_once(run.entries->pages) == ARCKFS_LOST_PAGE;
    }
  });
  return skips;
}

int write_groups(Call& call, Node& node, const Locked& file, Ranges ranges, uint64_t size_after) {
  bool thawed = !file.frozen || thaw_for_size(call, node, file.token, file.size, size_after);
  bool sound = true;
  Write write(call, node, file.token, file.size, size_after);
  for_each_group(ranges, [&](Ranges, uint64_t from, uint64_t to) {
    thawed = thawed && (!file.frozen || thaw(call, node, file.token, from, to));
    sound = sound && write.survey(from, to);
  });
  if (!sound || (write.heals() && skips_lost_bytes(call, node, ranges, file.size))) return -EIO;
  if (call.is_mapped()) write.expect_stores_in_place(ranges.size(), 0);
  if (!thawed || !write.has_pages()) return kRetry;

  uint64_t defined = file.size;
  for_each_group(ranges, [&](Ranges, uint64_t from, uint64_t to) {
    if (from > defined) zero_gap(call, node, defined, from);
    defined = std::max(defined, to);
  });
  if (size_after > defined) zero_gap(call, node, defined, size_after);
  for_each_group(ranges, [&](Ranges group, uint64_t, uint64_t) {
    stage_group(call, node, write, group, file.size);
  });
  write.commit();
  if (divide_up(size_after, kPageBytes) < divide_up(file.size, kPageBytes) ||
      (size_after < file.size && call.is_mapped())) {
    cut_off(call, node, file.token, size_after, file.size);
  }
  return 0;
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

int Batch::write(Call& call, Node& node) const {
  const bool resizes = size_ != ARCKFS_KEEP_SIZE;
  if (!resizes && ranges_.empty()) return 0;
  const uint64_t to = resizes ? size_ : end_;
  const int error = with_file_locked(
      call, node, ranges_.empty() ? to : ranges_[0].offset, to,
      resizes ? Space::kResizes : Space::kWrites, [&](const Locked& file) {
        return write_groups(call, node, file, ranges_, resizes ? to : std::max(to, file.size));
      });
  if (error == 0) probe::write(call.client, bytes_);
  return error;
}

}  // namespace arckfs_internal
