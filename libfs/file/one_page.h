// Short cuts for the commonest reads and writes: one buffer, inside one page that the file has,
// under a lease that is held. Each does all of the call or none, and says which.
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
  const uint64_t ticket = node.ticket;
  if (!client.sees(ticket)) return false;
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
  if (!client.still_holds(node, ticket) || lock.tickets() != *version || client.pool.failed())
      [[unlikely]] {
    std::memset(to, 0, bytes);  // it may have been another file's by then
    return false;
  }
  probe::call(client);
  probe::read(client, bytes);
  return true;
}

// One attempt, which gives the number of bytes, or zero to leave them to write_data().
inline ssize_t overwrite_in_page(Call& call, Node& node, const std::byte* from, size_t bytes,
                                 uint64_t offset) {
  const uint64_t ticket = node.ticket;
  const Announcement announcement(call, ticket);
  if (!announcement || announcement.frozen() || call.is_mapped() ||
      (node.mode & (S_ISUID | S_ISGID)) != 0) {
    return 0;
  }
  RangeLock range = call.range_lock(node, offset, offset + 1);
  const std::lock_guard lock(range);
  Pool& pool = call.pool;
  arckfs_inode_head& head = call.client.inode_page(node).head;
  arckfs_entry* const entry = entry_for(call.client, node, offset, bytes);
  if (entry == nullptr || call.has_lost_seat(ticket) || offset + bytes > load_once(head.size)) {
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
    pool.put(entry->pages, join_halves(home, take_page(call, ticket, offset).number));
    page = {pool, *entry};
    if (page.home == nullptr || page.shadow == nullptr) return 0;  // evicted
  }
  const uint64_t map = write_beside(pool, page, offset % kPageBytes, offset % kPageBytes + bytes,
                                    [&](std::byte* to, size_t count) {
                                      pool.copy(to, std::exchange(from, from + count), count);
                                    });
  call.client.note_changed(node);
  const int64_t now = file_time_ns();
  pool.fence();  // a crash up to here leaves the file as it was
  touch(pool, head, now);
  pool.store(entry->map, map);
  pool.fence();
  probe::call(call.client);
  probe::write(call.client, bytes);
  return static_cast<ssize_t>(bytes);
}

// Gives zero if it has left the bytes to write_data().
[[gnu::flatten]] inline ssize_t write_in_page(Client& client, Node& node, const std::byte* from,
                                              size_t bytes, uint64_t offset) {
  client.protection.allow_loads();
  if (client.mode_of(node.ticket) != ARCKFS_WRITE) return 0;
  const arckfs_entry* const entry = entry_for(client, node, offset, bytes);
  if (entry == nullptr) return 0;
  // Taking a worker waits for the last call's commit to reach the medium. This comes meanwhile.
  __builtin_prefetch(entry, 1);
  __builtin_prefetch(&client.page_lock(node, offset), 1);
  if (offset + bytes > load_once(client.inode_page(node).head.size)) return 0;
  Call call(client);
  return call.run([&] { return overwrite_in_page(call, node, from, bytes, offset); });
}

}  // namespace arckfs_internal
