// A directory's names, by hash, and its free lines. Names themselves stay in the pool. If the
// directory has a name index, the table holds only the names that this client has added since, and
// the free lines of the pages that it has used.
//
// find() takes no lock; its caller validates the result against the name's lock. The rest needs the
// table's own, which comes before any node's.
#pragma once

#include <memory>
#include <unordered_map>

#include "corestate/views/name_index.h"
#include "libfs/client/call.h"

namespace arckfs_internal::libfs {

class NameTable final : public CachedNames {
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

  // Of a new directory.
  bool empty() const { return records_ == 0; }
  size_t bytes() const override { return slots_.load()->bytes(); }
  PageIndex pages() const { return indexed_pages_ + rooms_.size(); }
  bool can_grow() const { return pages() < kMostDirectoryPages; }

  // Where a record of that many lines could go. Nothing if no page has room.
  std::optional<Position> find_room(size_t lines);
  void add_page(uint64_t free_lines = ~uint64_t{0});
  arckfs_name_line* line_at(Position position) const { return view_.line_at(position); }
  // Comes before a page is copied, and so before any change to it.
  void note_original(PageIndex page);
  // The record's line in the page that the verifier passed, even if this client has copied that.
  const arckfs_name_line* verified_line(const Entry& entry) const;

  // Takes the lines that find_room() gave. The name stays locked until its record is durable.
  // Returns where to say which file it names.
  std::atomic<InodeNumber>& insert(Call& call, const Name& name, Position position);
  // Once the record's removal is durable. Frees its lines.
  void erase(const Name& name, Position position);

  VersionLock& lock() { return lock_; }
  // Notes that a lookup there lacks a lease. It needs no lock.
  bool is_worth_leasing_ahead(Position position) {
    const Position last = last_miss_.exchange(position, std::memory_order_relaxed);
    return indexed_pages_ * ARCKFS_PAGE_LINES <= ARCKFS_SLOTS_FOR_AHEAD ||
           position - last <= 2 * ARCKFS_PAGE_LINES;
  }
  // Counts a file that is claimed under this lease. It needs no lock.
  uint32_t count_claim() { return claims_.fetch_add(1, std::memory_order_relaxed); }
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
  std::atomic<InodeNumber>& add_name(Call& call, uint64_t hash, Position position);
  std::atomic<InodeNumber>& fill_slot(Slots& slots, uint64_t value);
  Room& room_of(PageIndex page);
  void list(uint32_t page, Room& room);

  const DirectoryView view_;
  std::atomic<Slots*> slots_;
  std::optional<NameIndex> index_;
  // Between what lookups read and what changes store.
  [[maybe_unused]] std::array<std::byte, 2 * kLineBytes> gap_;
  VersionLock lock_;
  size_t slots_used_ = 0;  // erased ones too
  size_t records_ = 0;     // those that it has slots for
  std::atomic<uint32_t> claims_ = 0;
  std::atomic<Position> last_miss_ = 0;
  PageIndex indexed_pages_ = 0;  // those that the index describes
  std::vector<Room> rooms_;      // of the pages after them
  std::unordered_map<PageIndex, Room> indexed_rooms_;
  // For each length of record: the index has not yet been asked about the pages before this one.
  std::array<PageIndex, kMaxRecordLines> unasked_{};
  std::unordered_map<PageIndex, const DirectoryPage*> originals_;
  // Every page with room for a record of n + 1 lines, and some that have since filled.
  std::array<std::vector<uint32_t>, kMaxRecordLines> with_room_;
};

// Null if the directory has none yet.
inline NameTable* table_of(const Node& directory) {
  return static_cast<NameTable*>(static_cast<CachedNames*>(directory.names));
}

template <typename Ahead>
Entry NameTable::find(const Name& name, Ahead ahead) const {
  const Slots& slots = *slots_.load(std::memory_order_acquire);
  const uint32_t hash = high_half(name.hash);
  __builtin_prefetch(&slots.hints[hash & slots.mask]);
  for (size_t i = hash;; ++i) {
    const uint64_t slot = slots.at[i & slots.mask].load(std::memory_order_acquire);
    if (slot == 0) return index_ ? index_->find(name) : Entry();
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
