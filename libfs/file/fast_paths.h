// Fast paths for the commonest reads and writes: one buffer, inside one page, under a lease that is
// held. Each does all of the call, or none of it and gives kDeclined. The writes take the same
// steps as the general path, but plan nothing, since they commit by one store.
#pragma once

#include "libfs/client/probes.h"
#include "libfs/file/write.h"

namespace arckfs_internal::libfs {

// Null unless the bytes lie inside one page. Until the lease has been checked, it may point to
// anything.
inline arckfs_entry* entry_for(const Client& client, const Node& node, uint64_t offset,
                               size_t bytes) {
  if (bytes - 1 >= kPageBytes - offset % kPageBytes || offset >= ARCKFS_MAX_FILE_BYTES ||
      !S_ISREG(node.type)) {
    return nullptr;
  }
  return run_at(client.pool(), client.inode_page(node), offset / kPageBytes).entries;
}

// It asks for nothing, and the open file keeps the node, so it needs no Call.
[[gnu::always_inline]] inline Outcome read_in_page(Client& client, const Node& node, std::byte* to,
                                                   size_t bytes, uint64_t offset) {
  client.protection.allow_loads();
  const Pool& pool = client.pool();
  const Token token = node.token;
  if (!client.leases.of(token).shows_contents() || !client.has_fast_paths) return kDeclined;
  const PageIndex index = offset / kPageBytes;
  const size_t from = offset % kPageBytes;
  __builtin_prefetch(&pool.at(client.guesses.at(node.inode, index)) + from);
  const PaddedLock& lock = client.locks.of_page(node, offset);
  const std::optional<uint64_t> version = lock.version();
  const arckfs_entry* const entry = entry_for(client, node, offset, bytes);
  if (entry == nullptr || !version || offset + bytes > size_of(client.inode_page(node))) {
    return kDeclined;
  }
  const DataPage page(pool, *entry);
  if (page.damaged()) return kDeclined;
  if (page.map == 0) client.guesses.learn(node.inode, index, pool.page_at(page.home));
  page.for_each_stretch(from, from + bytes,
                        [&](const std::byte* current, std::byte*, size_t begin, size_t end) {
                          cpu::copy(to + (begin - from), current + begin, end - begin);
                        });
  if (!client.still_holds(node, token) || lock.acquisitions() != *version || pool.failed())
      [[unlikely]] {
    std::memset(to, 0, bytes);  // it may have been another file's by then
    return kDeclined;
  }
  probe::call(client);
  probe::read(client, bytes);
  return done(bytes);
}

// The bytes have been copied to where this one store will show them.
inline Outcome commit_in_page(const FileScope& scope, uint64_t& word, uint64_t value,
                              size_t bytes) {
  TRY(commit_data(scope, [&] { return scope.commit(word, value); }));
  probe::call(scope.call.client);
  probe::write(scope.call.client, bytes);
  return done(bytes);
}

// Declines unless the page is there and inside the file, and has a shadow or can get one at once.
inline Outcome overwrite_in_page(FileScope& scope, const std::byte* from, size_t bytes,
                                 uint64_t offset) {
  const Client& client = scope.call.client;
  Pool& medium = scope.medium();
  TRY(scope.lock_range(offset, offset + 1));
  arckfs_entry* const entry = entry_for(client, scope.node, offset, bytes);
  const FilePages pages(scope);
  if (entry == nullptr || offset + bytes > scope.size() || !pages.may_store_to(*entry))
    return kDeclined;
  DataPage page(medium, *entry);
  if (page.damaged()) return kDeclined;
  if (page.shadow == nullptr) {
    const uint64_t home = load_once(entry->pages);
    if (shadow_of(home) != 0 || scope.pages().count() == 0 || client.has_several_devices) {
      return kDeclined;
    }
    // It reaches the medium no later than the map, which is in the same line.
    medium.put(entry->pages, join_halves(home, pages.take(offset).number));
    page = {medium, *entry};
    if (page.home == nullptr || page.shadow == nullptr) return kDeclined;  // evicted
  }
  const auto copy = [&](std::byte* to, size_t count) {
    medium.copy(to, std::exchange(from, from + count), count);
  };
  const size_t start = offset % kPageBytes;
  return commit_in_page(scope, entry->map, write_beside(medium, page, start, start + bytes, copy),
                        bytes);
}

// Declines unless the write starts at the end of the file, in a page with no line in a shadow.
inline Outcome extend_in_page(FileScope& scope, const std::byte* from, size_t bytes,
                              const WritePosition& position) {
  const Client& client = scope.call.client;
  Pool& medium = scope.medium();
  // The last append's commit may have put these lines out of the cache.
  cpu::prefetch_to_store(&scope.inode.head.size);
  cpu::prefetch_to_store(entry_for(client, scope.node, position.likely_offset(), bytes));
  TRY(scope.lock_file());
  WriteTurn turn(position, scope, {medium, scope.inode}, bytes);
  const uint64_t end = scope.size();
  arckfs_entry* const entry = entry_for(client, scope.node, end, bytes);
  if (entry == nullptr || (!position.append && turn.start() != end) ||
      end + bytes > position.limit || turn.is_too_late()) {
    return kDeclined;
  }
  TRY(scope.lock_range(end, end + 1));
  DataPage page(medium, *entry);
  if (load_once(entry->pages) == 0 && end % kPageBytes == 0 && !client.has_several_devices) {
    const FilePages pages(scope);
    TRY(pages.may_store_to(*entry) ? scope.need_pages(1) : kDeclined);
    const PageNumber fresh = pages.take(end).number;
    medium.store(entry->pages, fresh);
    pages.count_data_pages(1);
    page = {medium, fresh, page.map};
  }
  if (page.home == nullptr || page.map != 0) return kDeclined;
  medium.copy(page.home + end % kPageBytes, from, bytes);
  TRY(commit_in_page(scope, scope.inode.head.size, end + bytes, bytes));
  turn.wrote_up_to(end + bytes);
  return done(bytes);
}

// Runs write(scope) as a whole call. Declines unless the lease's policy is ARCKFS_SHADOW.
template <typename Write>
inline Outcome with_shadows(Client& client, Node& node, Write write) {
  Call call(client);
  return call.run([&] {
    return FileScope::within(call, node, [&](FileScope& scope) {
      if (scope.policy() != ARCKFS_SHADOW) return kDeclined;
      TRY(begin_data_change(scope));
      return write(scope);
    });
  });
}

inline bool may_write_fast(const Client& client, const Node& node) {
  return client.leases.of(node.token).mode() == ARCKFS_WRITE && client.has_fast_paths;
}

// For write(): at the open file's own offset, whose lock is held, if that is the end of the file.
[[gnu::flatten]] inline Outcome append_in_page(Client& client, Node& node, const std::byte* from,
                                               size_t bytes, const WritePosition& position) {
  if (bytes > kPageBytes || !may_write_fast(client, node)) return kDeclined;
  // An overwrite must not wait for the whole file's lock. A lone thread has nobody to wait for.
  if (!position.append && !single_threaded()) {
    client.protection.allow_loads();
    const uint64_t start = position.likely_offset();
    if (start != load_once(client.inode_page(node).head.size)) return kDeclined;
  }
  return with_shadows(
      client, node, [&](FileScope& scope) { return extend_in_page(scope, from, bytes, position); });
}

// For pwrite(), inside the file. What it reads before the scope is only a guess; the scope checks.
[[gnu::flatten]] inline Outcome write_in_page(Client& client, Node& node, const std::byte* from,
                                              size_t bytes, uint64_t offset) {
  client.protection.allow_loads();
  if (!may_write_fast(client, node)) return kDeclined;
  const arckfs_entry* const entry = entry_for(client, node, offset, bytes);
  if (entry == nullptr) return kDeclined;
  // The call's first atomic step stalls until the last commit has drained. These load meanwhile.
  cpu::prefetch_to_store(entry);
  cpu::prefetch_to_store(&client.locks.of_page(node, offset));
  if (offset + bytes > load_once(client.inode_page(node).head.size)) return kDeclined;
  if (!single_threaded() && client.locks.is_crowded(node, offset)) return kDeclined;
  return with_shadows(client, node, [&](FileScope& scope) {
    return overwrite_in_page(scope, from, bytes, offset);
  });
}

}  // namespace arckfs_internal::libfs
