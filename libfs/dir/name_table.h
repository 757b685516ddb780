// A directory's names, by hash, and its free lines. Names themselves stay in the pool.
//
// find() takes no lock; its caller validates the result against the name's lock. The rest needs the
// table's own, which comes before any node's.
#pragma once

#include <memory>

#include "corestate/views/directory.h"
#include "libfs/client/call.h"

namespace arckfs_internal::libfs {

// A record's page in its directory, times 64, plus its line.
using Position = uint32_t;

struct Entry {
  Record record;
  Position position = 0;
};

class NameTable final : public NameIndex {
 public:
  // Null if the lease ended meanwhile.
  static std::unique_ptr<NameTable> build(Call& call, Node& directory);
  ~NameTable() override;

  // Tells ahead(inode) which file it probably is, so that several misses of the cache can overlap.
  template <typename Ahead>
  Entry find(const Name& name, Ahead ahead) const;
  Entry find(const Name& name) const {
    return find(name, [](InodeNumber) {});
  }

  bool empty() const { return records_ == 0; }
  size_t bytes() const override { return slots_.load()->bytes(); }
  PageIndex pages() const { return rooms_.size(); }
  bool can_grow() const { return pages() < (uint64_t{1} << 32) / ARCKFS_PAGE_LINES - 1; }

  // Sets lines aside for a record. Nothing if no page has room.
  std::optional<Position> reserve(size_t lines);
  void add_page(uint64_t free_lines = ~uint64_t{0});
  arckfs_name_line* line_at(Position position) const {
    DirectoryPage* page = view_.page(position / ARCKFS_PAGE_LINES);
    return page != nullptr ? &(*page)[position % ARCKFS_PAGE_LINES] : nullptr;
  }

  // The name stays locked until its record is durable. Returns where to say which file it names.
  std::atomic<InodeNumber>& insert(Call& call, uint64_t hash, Position position);
  // Once the record's removal is durable. Frees its lines.
  void erase(const Name& name, Position position);

  VersionLock& lock() { return lock_; }
  // Asks for the lines that a change of this name will store to. It needs no lock.
  void fetch_for_change(const Name& name) const {
    const Slots& slots = *slots_.load(std::memory_order_acquire);
    cpu::prefetch_to_store(&lock_);
    cpu::prefetch_to_store(&slots.at[high_half(name.hash) & slots.mask]);
  }

 private:
  // Open addressing. A slot is hash << 32 | position + 1.
  struct Slots {
    explicit Slots(size_t count)
        : mask(count - 1),
          at(new std::atomic<uint64_t>[count]()),
          hints(new std::atomic<InodeNumber>[count]()) {}
    size_t bytes() const { return (mask + 1) * (sizeof(uint64_t) + sizeof(InodeNumber)); }

    const size_t mask;
    const std::unique_ptr<std::atomic<uint64_t>[]> at;
    const std::unique_ptr<std::atomic<InodeNumber>[]> hints;  // what each first named
  };
  static constexpr uint64_t kErased = uint64_t{1} << 32;

  struct Room {
    uint64_t free;
    uint8_t listed;  // bit n: it is in with_room_[n]
  };

  NameTable(const Pool& pool, InodeNumber inode) : view_(pool, inode), slots_(new Slots(16)) {}
  std::atomic<InodeNumber>& fill_slot(Slots& slots, uint64_t value);
  void list(uint32_t page);

  const DirectoryView view_;
  std::atomic<Slots*> slots_;
  // Between what lookups read and what changes store.
  [[maybe_unused]] std::array<std::byte, 2 * kLineBytes> gap_;
  VersionLock lock_;
  size_t slots_used_ = 0;  // erased ones too
  size_t records_ = 0;     // reserved ones too
  std::vector<Room> rooms_;
  // Every page with room for a record of n + 1 lines, and some that have since filled.
  std::array<std::vector<uint32_t>, kMaxRecordLines> with_room_;
};

// Null if the directory has none yet.
inline NameTable* table_of(const Node& directory) {
  return static_cast<NameTable*>(static_cast<NameIndex*>(directory.names));
}

template <typename Ahead>
Entry NameTable::find(const Name& name, Ahead ahead) const {
  const Slots& slots = *slots_.load(std::memory_order_acquire);
  const uint32_t hash = high_half(name.hash);
  __builtin_prefetch(&slots.hints[hash & slots.mask]);
  for (size_t i = hash;; ++i) {
    const uint64_t slot = slots.at[i & slots.mask].load(std::memory_order_acquire);
    if (slot == 0) return {};
    if (high_half(slot) != hash || slot == kErased) continue;
    if (arckfs_name_line* line = line_at(low_half(slot) - 1)) {
      __builtin_prefetch(line);
      ahead(slots.hints[i & slots.mask].load(std::memory_order_relaxed));
      if (const Record record = record_at(*line); record.has(name)) {
        return {record, low_half(slot) - 1};
      }
    }
  }
}

}  // namespace arckfs_internal::libfs
