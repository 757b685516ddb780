#include "libfs/dir/name_table.h"

namespace arckfs_internal::libfs {
namespace {

constexpr uint64_t line_bits(size_t first, size_t count) {
  return ((uint64_t{1} << count) - 1) << first;
}

}  // namespace

NameTable::~NameTable() { delete slots_.load(); }

std::unique_ptr<NameTable> NameTable::build(Call& call, Node& directory) {
  std::unique_ptr<NameTable> table(new NameTable(call.pool, directory.inode));
  for (PageIndex index = 0; DirectoryPage* page = table->view_.page(index); ++index) {
    if (!call.client.holds(directory) || !table->can_grow()) return nullptr;
    table->add_page(free_lines(*page));
    for_each_record(*page, 0, [&](Record record) {
      NameBuffer buffer;
      ++table->records_;
      table
          ->insert(call, hash_name(record.name(buffer)),
                   index * ARCKFS_PAGE_LINES + (record.line - page->data()))
          .store(record.word.inode(), std::memory_order_relaxed);
      return true;
    });
  }
  return table;
}

void NameTable::list(uint32_t page) {
  Room& room = rooms_[page];
  for (size_t n = 0; n < with_room_.size(); ++n) {
    if ((room.listed >> n & 1) != 0) continue;
    if (find_lines(room.free, n + 1) == ARCKFS_PAGE_LINES) break;
    room.listed |= 1 << n;
    with_room_[n].push_back(page);
  }
}

void NameTable::add_page(uint64_t free_lines) {
  rooms_.push_back({free_lines, 0});
  list(rooms_.size() - 1);
}

std::optional<Position> NameTable::reserve(size_t lines) {
  for (std::vector<uint32_t>& pages = with_room_[lines - 1]; !pages.empty(); pages.pop_back()) {
    Room& room = rooms_[pages.back()];
    if (const size_t line = find_lines(room.free, lines); line < ARCKFS_PAGE_LINES) {
      room.free &= ~line_bits(line, lines);
      ++records_;
      return pages.back() * ARCKFS_PAGE_LINES + line;
    }
    room.listed &= ~(1 << (lines - 1));
  }
  return std::nullopt;
}

std::atomic<InodeNumber>& NameTable::fill_slot(Slots& slots, uint64_t value) {
  for (size_t i = high_half(value);; ++i) {
    std::atomic<uint64_t>& slot = slots.at[i & slots.mask];
    const uint64_t before = slot.load(std::memory_order_relaxed);
    if (before != 0 && before != kErased) continue;
    slot.store(value, std::memory_order_release);
    slots_used_ += before == 0 ? 1 : 0;
    return slots.hints[i & slots.mask];
  }
}

std::atomic<InodeNumber>& NameTable::insert(Call& call, uint64_t hash, Position position) {
  Slots* slots = slots_.load(std::memory_order_relaxed);
  if (slots_used_ >= slots->mask * 5 / 8) {
    Slots* old = std::exchange(slots, new Slots(std::bit_ceil(std::max<size_t>(records_ * 3, 16))));
    slots_used_ = 0;
    for (size_t i = 0; i <= old->mask; ++i) {
      const uint64_t value = old->at[i].load(std::memory_order_relaxed);
      if (value == 0 || value == kErased) continue;
      fill_slot(*slots, value)
          .store(old->hints[i].load(std::memory_order_relaxed), std::memory_order_relaxed);
    }
    slots_.store(slots, std::memory_order_release);
    call.discard(old, old->bytes());
  }
  return fill_slot(*slots, join_halves(position + 1, high_half(hash)));
}

void NameTable::erase(const Name& name, Position position) {
  const Slots& slots = *slots_.load(std::memory_order_relaxed);
  const uint64_t value = join_halves(position + 1, high_half(name.hash));
  size_t i = high_half(value);
  while (slots.at[i & slots.mask].load(std::memory_order_relaxed) != value) ++i;
  // No search goes on past an empty slot, so the one before it need not be marked.
  const bool last = slots.at[(i + 1) & slots.mask].load(std::memory_order_relaxed) == 0;
  slots.at[i & slots.mask].store(last ? 0 : kErased, std::memory_order_release);
  slots_used_ -= last ? 1 : 0;

  const uint32_t page = position / ARCKFS_PAGE_LINES;
  rooms_[page].free |= line_bits(position % ARCKFS_PAGE_LINES, lines_for(name.text.size()));
  --records_;
  list(page);
}

}  // namespace arckfs_internal::libfs
