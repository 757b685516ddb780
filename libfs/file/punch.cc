// Punches a hole: one change clears the entries of whole pages, and writes zeros at the ragged
// ends. A mapped file keeps its pages, and gets zeros throughout.
#include "libfs/file/write.h"

namespace arckfs_internal {
namespace {

// In an exposed file the log holds what is punched, so a longer punch takes several changes.
constexpr size_t kMostPagesExposed = 64;

struct Ragged {
  uint64_t from;
  uint64_t to;
};

int punch_locked(Call& call, Node& node, const Locked& file, uint64_t from, uint64_t to) {
  std::vector<arckfs_entry*> whole;
  std::vector<Ragged> ends;
  const auto sort = [&](PageIndex index, arckfs_entry& entry) {
    const uint64_t start = index * kPageBytes;
    const Ragged part{std::max(from, start), std::min({to, start + kPageBytes, file.size})};
    if (from <= start && start + kPageBytes <= to) {
      whole.push_back(&entry);
    } else if (part.from < part.to) {
      ends.push_back(part);
    }
    return whole.size() < call.pool.end();
  };
  for_each_entry(call.pool, call.client.inode_page(node), from / kPageBytes,
                 divide_up(to, kPageBytes), sort);

  Write write(call, node, file.token, file.size, file.size);
  for (const Ragged end : ends) {
    if (file.frozen && !thaw(call, node, file.token, end.from, end.to)) return kRetry;
    if (!write.survey(end.from, end.to)) return -EIO;
  }
  const size_t at_once =
      call.is_exposed() ? std::min(whole.size(), kMostPagesExposed) : whole.size();
  write.expect_stores(2 * at_once);
  if (call.is_exposed()) write.expect_stores_in_place(at_once, at_once * kPageBytes);
  if (!write.has_pages()) return kRetry;

  for (const Ragged end : ends) {
    static constexpr std::array<std::byte, kPageBytes> kZeros{};
    const iovec part{const_cast<std::byte*>(kZeros.data()), end.to - end.from};
    Buffers zeros(&part, part.iov_len);
    write.stage(zeros, end.from);
  }
  std::vector<uint64_t> freed;
  for (size_t i = 0; i < whole.size(); ++i) {
    arckfs_entry* const entry = whole[i];
    if (i != 0 && i % at_once == 0) write.commit();
    if (call.is_mapped() && load_once(entry->pages) != ARCKFS_LOST_PAGE) {
      const DataPage page(call.pool, *entry);
      if (!page.damaged()) write.store_in_place(page.home, nullptr, kPageBytes);
      continue;
    }
    freed.push_back(load_once(entry->pages));
    if (load_once(entry->map) != 0) call.worker.change.store(entry->map, 0);
    call.worker.change.store(entry->pages, 0);
  }
  write.commit();
  call.count_data_pages(node, -std::ssize(freed));
  // Backwards, so that they are reused in order.
  for (size_t i = freed.size(); i-- != 0;) {
    call.release(file.token, shadow_of(freed[i]));
    call.release(file.token, home_of(freed[i]));
  }
  return 0;
}

}  // namespace

int punch_data(Call& call, Node& node, uint64_t from, uint64_t to) {
  to = std::min<uint64_t>(to, ARCKFS_MAX_FILE_BYTES);
  from = std::min(from, to);
  return with_file_locked(call, node, from, to, Space::kPunches, [&](const Locked& file) {
    return punch_locked(call, node, file, from, to);
  });
}

}  // namespace arckfs_internal
