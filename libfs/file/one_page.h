// Short cuts for the commonest reads and writes: one buffer, inside one page, under a lease that
// is held. Each does all of the call or none, and says which.
#pragma once

#include "libfs/client/probes.h"
#include "libfs/file/write.h"

namespace arckfs_internal {

// Null unless the bytes are such. Until the lease has been checked, it may point to anything.
inline arckfs_entry* entry_for(const Client& client, const Node& node, uint64_t offset,
                               size_t bytes) {
  if (bytes - 1 >= kPageBytes - offset % kPageBytes || offset >= ARCKFS_MAX_FILE_BYTES ||
      !S_ISREG(node.type)) {
    return nullptr;
  }
  return run_at(client.pool, client.inode_page(node), offset / kPageBytes).entries;
}

// It asks for nothing and the file is open, so it needs no worker.
[[gnu::flatten]] inline bool read_in_page(Client& client, const Node& node, std::byte* to,
                                          size_t bytes, uint64_t offset) {
  client.protection.allow_loads();
  const uint64_t token = node.token;
  if (!client.sees(token)) return false;
  const PageIndex index = offset / kPageBytes;
  const size_t from = offset % kPageBytes;
  __builtin_prefetch(&client.pool.at(client.guesses.at(node.inode, index)) + from);
  const Stripe& lock = client.page_lock(node, offset);
  const std::optional<uint64_t> version = lock.version();
  const arckfs_entry* const entry = entry_for(client, node, offset, bytes);
  if (entry == nullptr || !version || offset + bytes > size_of(client.inode_page(node))) {
    return false;
  }
  const DataPage page(client.pool, *entry);
  if (page.damaged()) return false;
  if (page.map == 0) client.guesses.learn(node.inode, index, client.pool.page_of(page.home));
  page.for_each_stretch(from, from + bytes,
                        [&](const std::byte* current, std::byte*, size_t begin, size_t end) {
                          cpu::copy(to + (begin - from), current + begin, end - begin);
                        });
  if (!client.still_holds(node, token) || lock.acquisitions() != *version || client.pool.failed())
      [[unlikely]] {
    std::memset(to, 0, bytes);  // it may have been another file's by then
    return false;
  }
  probe::call(client);
  probe::read(client, bytes);
  return true;
}

inline bool allows_short_cut(const Call& call, const Node& node, const Announcement& announcement) {
  return announcement && !announcement.frozen() && !call.is_mapped() &&
         (node.mode & (S_ISUID | S_ISGID)) == 0;
}

// The bytes have been copied to where `word` will show them.
inline ssize_t commit_in_page(Call& call, Node& node, uint64_t& word, uint64_t value,
                              size_t bytes) {
  call.client.note_changed(node);
  const int64_t now = file_time_ns();
  call.pool.fence();  // a crash up to here leaves the file as it was
  touch(call.pool, call.client.inode_page(node).head, now);
  call.pool.store(word, value);
  call.pool.fence();
  probe::call(call.client);
  probe::write(call.client, bytes);
  return static_cast<ssize_t>(bytes);
}

// These two are one attempt each, and give the number of bytes, or zero to leave them to
// write_data().
inline ssize_t overwrite_in_page(Call& call, Node& node, const std::byte* from, size_t bytes,
                                 uint64_t offset) {
  const uint64_t token = node.token;
  const Announcement announcement(call, token);
  if (!allows_short_cut(call, node, announcement)) return 0;
  RangeLock range = call.range_lock(node, offset, offset + 1);
  const std::lock_guard lock(range);
  Pool& pool = call.pool;
  arckfs_inode_head& head = call.client.inode_page(node).head;
  arckfs_entry* const entry = entry_for(call.client, node, offset, bytes);
  if (entry == nullptr || call.has_lost_seat(token) || offset + bytes > load_once(head.size)) {
    return 0;
  }
  DataPage page(pool, *entry);
  if (page.damaged()) return 0;
  if (page.shadow == nullptr) {
    const uint64_t home = load_once(entry->pages);
    if (shadow_of(home) != 0 || call.worker.pages.count() == 0 || call.client.has_several_devices) {
      return 0;
    }
    // It reaches the medium no later than the map, which is in the same line.
    pool.put(entry->pages, join_halves(home, take_page(call, token, offset).number));
    page = {pool, *entry};
    if (page.home == nullptr || page.shadow == nullptr) return 0;  // evicted
  }
  const uint64_t map = write_beside(pool, page, offset % kPageBytes, offset % kPageBytes + bytes,
                                    [&](std::byte* to, size_t count) {
                                      pool.copy(to, std::exchange(from, from + count), count);
                                    });
  return commit_in_page(call, node, entry->map, map, bytes);
}

inline ssize_t extend_in_page(Call& call, Node& node, const std::byte* from, size_t bytes,
                              const WritePlace& place) {
  const uint64_t token = node.token;
  const Announcement announcement(call, token);
  if (!allows_short_cut(call, node, announcement)) return 0;
  // The last append's commit may have put these lines out of the cache.
  uint64_t& size = call.client.inode_page(node).head.size;
  cpu::prefetch_to_store(&size);
  cpu::prefetch_to_store(entry_for(call.client, node, place.likely_offset(), bytes));
  const FileLock whole = call.file_lock(node);
  const std::lock_guard lock(whole);

  if (place.shared && call.has_lost_seat(token)) return 0;
  WriteTurn turn(place, announcement, {call.pool, call.client.inode_page(node)}, bytes);
  const uint64_t end = load_once(size);
  arckfs_entry* const entry = entry_for(call.client, node, end, bytes);
  if (entry == nullptr || (!place.append && turn.start() != end) || end + bytes > place.limit)
    return 0;
  RangeLock range = call.range_lock(node, end, end + 1);
  const std::lock_guard range_lock(range);
  if (call.has_lost_seat(token)) return 0;
  DataPage page(call.pool, *entry);
  if (load_once(entry->pages) == 0 && end % kPageBytes == 0 && !call.client.has_several_devices) {
    if (!call.has_pages(1, ARCKFS_TO_GROW)) return kRetry;
    const PageNumber fresh = take_page(call, token, end).number;
    call.pool.store(entry->pages, fresh);
    call.count_data_pages(node, 1);
    page = {call.pool, fresh, page.map};
  }
  if (page.home == nullptr || page.map != 0) return 0;
  call.pool.copy(page.home + end % kPageBytes, from, bytes);
  const ssize_t result = commit_in_page(call, node, size, end + bytes, bytes);
  turn.wrote_up_to(end + bytes);
  return result;
}

// At the file's own offset, whose lock is held. These two give zero as above.
[[gnu::flatten]] inline ssize_t append_in_page(Client& client, Node& node, const std::byte* from,
                                               size_t bytes, const WritePlace& place) {
  if (bytes > kPageBytes || client.mode_of(node.token) != ARCKFS_WRITE) return 0;
  // An overwrite must not wait for the whole file's lock. A lone thread has nobody to wait for.
  if (!place.append && !single_threaded()) {
    client.protection.allow_loads();
    const uint64_t start = place.likely_offset();
    if (start != load_once(client.inode_page(node).head.size)) return 0;
  }
  Call call(client);
  return call.run([&] { return extend_in_page(call, node, from, bytes, place); });
}

[[gnu::flatten]] inline ssize_t write_in_page(Client& client, Node& node, const std::byte* from,
                                              size_t bytes, uint64_t offset) {
  client.protection.allow_loads();
  if (client.mode_of(node.token) != ARCKFS_WRITE) return 0;
  const arckfs_entry* const entry = entry_for(client, node, offset, bytes);
  if (entry == nullptr) return 0;
  // Taking a worker waits for the last call's commit to reach the medium. This comes meanwhile.
  cpu::prefetch_to_store(entry);
  cpu::prefetch_to_store(&client.page_lock(node, offset));
  if (offset + bytes > load_once(client.inode_page(node).head.size)) return 0;
  Call call(client);
  return call.run([&] { return overwrite_in_page(call, node, from, bytes, offset); });
}

}  // namespace arckfs_internal
