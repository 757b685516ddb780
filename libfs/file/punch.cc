// Punches a hole: one change clears whole pages, and writes zeros at the ragged ends.
#include "libfs/file/locked_file.h"

namespace arckfs_internal::libfs {
namespace {

Outcome punch_locked(const FileScope& scope, uint64_t size, uint64_t from, uint64_t to) {
  std::vector<arckfs_entry*> whole;
  std::vector<std::pair<uint64_t, uint64_t>> ragged;
  const auto sort = [&](PageIndex index, arckfs_entry& entry) {
    const uint64_t start = index * kPageBytes;
    const std::pair part{std::max(from, start), std::min({to, start + kPageBytes, size})};
    if (from <= start && start + kPageBytes <= to) {
      whole.push_back(&entry);
    } else if (part.first < part.second) {
      ragged.push_back(part);
    }
    return whole.size() < scope.call.pool.end();
  };
  for_each_entry(scope.call.pool, scope.inode, from / kPageBytes, divide_up(to, kPageBytes), sort);

  Write write(scope, size, size);
  for (const auto& [begin, end] : ragged) TRY(write.plan(begin, end));
  write.plan_clearing(whole.size());
  TRY(write.reserve());
  for (const auto& [begin, end] : ragged) {
    static constexpr std::array<std::byte, kPageBytes> kZeros{};
    const iovec part{const_cast<std::byte*>(kZeros.data()), end - begin};
    Buffers zeros(&part, part.iov_len);
    write.stage(zeros, begin);
  }
  for (arckfs_entry* const entry : whole) TRY(write.clear_page(*entry));
  return write.commit();
}

}  // namespace

Outcome punch_data(Call& call, Node& node, uint64_t from, uint64_t to) {
  to = std::min<uint64_t>(to, ARCKFS_MAX_FILE_BYTES);
  from = std::min(from, to);
  return with_file_locked(call, node, from, to, Space::kPunches, [&](auto& scope, uint64_t size) {
    return punch_locked(scope, size, from, to);
  });
}

}  // namespace arckfs_internal::libfs
