// Truncation and preallocation. Each commits by storing the size.
#include "libfs/file/write.h"

namespace arckfs_internal {
namespace {

void set_size(Call& call, Node& node, uint64_t size) {
  arckfs_inode_head& head = call.client.inode_page(node).head;
  call.client.note_changed(node);
  touch(call.pool, head, file_time_ns());
  call.pool.store(head.size, size);
  call.pool.fence();
}

}  // namespace

// An adopted file loses its set-id bits as the controller grants the write lease.
void note_modification(Call& call, Node& node, uint64_t token) {
  if ((node.mode & (S_ISUID | S_ISGID)) == 0 || (token & kNewFile) == 0) [[likely]] {
    return;
  }
  const std::lock_guard lock(node.lock);
  const uint32_t mode = arckfs_mode_after_write(&call.who(), node.mode, node.gid);
  if (mode == node.mode || node.token != token) return;
  call.pool.store(call.client.inode_page(node).head.mode, mode);
  call.pool.fence();
  node.mode = mode;
}

int truncate_data(Call& call, Node& node, uint64_t size) {
  return with_file_locked(call, node, size, size, Space::kResizes, [&](const Locked& file) {
    const auto [token, before, frozen] = file;
    if (frozen && !thaw_for_size(call, node, token, before, size)) return kRetry;
    if (size > before) {
      zero_gap(call, node, before, size);
      call.pool.fence();
    }
    set_size(call, node, size);
    // A crash here leaves pages past the end, which belong to the file until it is next cut.
    if (size <= before) cut_off(call, node, token, size, before);
    return 0;
  });
}

int allocate_data(Call& call, Node& node, uint64_t from, uint64_t to, bool keep_size) {
  return with_file_locked(call, node, from, to, Space::kAllocates, [&](const Locked& file) {
    const auto [token, size, frozen] = file;
    const bool extends = !keep_size && to > size;
    if (frozen && extends && !thaw(call, node, token, size, to)) return kRetry;
    arckfs_inode_page& inode = call.client.inode_page(node);
    const PageIndex first = from / kPageBytes;
    const PageIndex end = divide_up(to, kPageBytes);
    size_t needed = end - first;
    size_t far = end - std::clamp(PageCache::kFirstStriped, first, end);
    for (PageIndex index = first; index < end;) {
      const Run run = run_at(call.pool, inode, index);
      const PageIndex count = std::min(run.count, end - index);
      if (run.damaged()) return -EIO;
      if (run.entries == nullptr) needed += index_pages_missing(run, count);
      for (PageIndex i = 0; run.entries != nullptr && i < count; ++i) {
        if (load_once(run.entries[i].pages) == 0) continue;
        --needed;
        if (index + i >= PageCache::kFirstStriped) --far;
      }
      index += count;
    }
    if (!call.has_pages(needed, far, ARCKFS_TO_GROW)) return kRetry;

    if (extends) zero_gap(call, node, size, to);
    // A page of zeros reads as the hole did, so these need not appear together.
    std::vector<std::pair<arckfs_entry*, PageNumber>> filled;
    for (PageIndex index = first; index < end; ++index) {
      arckfs_entry* entry = make_run(call, node, token, index).entries;
      if (load_once(entry->pages) != 0) continue;
      const PageNumber striped = call.worker.pages.take_striped(index);
      filled.emplace_back(entry, striped != 0 ? striped : call.worker.pages.take_zeroed());
      call.note_added(token, filled.back().second);
    }
    call.pool.fence();
    EntryStores stores(call.pool);
    for (const auto& [entry, page] : filled) stores.put(*entry, page);
    stores.write_back();
    call.count_data_pages(node, std::ssize(filled));
    call.pool.fence();
    if (extends) {
      set_size(call, node, to);
    } else {
      touch(call.pool, inode.head, file_time_ns());
    }
    return 0;
  });
}

}  // namespace arckfs_internal
