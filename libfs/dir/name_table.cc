#include "libfs/dir/name_table.h"

namespace arckfs_internal::libfs {
namespace {

uint64_t line_bits(Position position, const Name& name) {
  return ((uint64_t{1} << lines_for(name.text.size())) - 1) << position % ARCKFS_PAGE_LINES;
}

}  // namespace

NameTable::~NameTable() { delete slots_.load(); }

std::unique_ptr<NameTable> NameTable::build(Call& call, Node& directory) {
  std::unique_ptr<NameTable> table(new NameTable(call.pool, directory.inode));
  if (const std::optional<NameIndex> index = NameIndex::of(call.pool, directory.inode)) {
    table->index_.emplace(*index);
    table->unasked_.fill(table->indexed_pages_ = table->view_.page_count());
    return call.client.holds(directory) ? std::move(table) : nullptr;
  }
  for (PageIndex index = 0; DirectoryPage* page = table->view_.page(index); ++index) {
    if (!call.client.holds(directory) || !table->can_grow()) return nullptr;
    table->add_page(free_lines(*page));
    for_each_record(*page, 0, [&](Record record) {
      NameBuffer buffer;
      table
          ->add_name(call, hash_name(record.name(buffer)),
                     position_of(index, record.line - page->data()))
          .store(record.word.inode(), std::memory_order_relaxed);
      return true;
    });
  }
  return table;
}

void NameTable::list(uint32_t page, Room& room) {
  for (size_t n = 0; n < with_room_.size(); ++n) {
    if ((room.listed >> n & 1) != 0) continue;
    if (find_lines(room.free, n + 1) == ARCKFS_PAGE_LINES) break;
    room.listed |= 1 << n;
    with_room_[n].push_back(page);
  }
}

// An indexed page is read when it is first asked about, which is before any thread changes it.
NameTable::Room& NameTable::room_of(PageIndex page) {
  if (page >= indexed_pages_) [[likely]] {
    return rooms_[page - indexed_pages_];
  }
  const auto [room, is_new] = indexed_rooms_.try_emplace(page);
  if (DirectoryPage* const lines = is_new ? view_.page(page) : nullptr) {
    room->second.free = free_lines(*lines);
    list(page, room->second);
  }
  return room->second;
}

void NameTable::add_page(uint64_t free_lines) {
  rooms_.push_back({free_lines, 0});
  list(pages() - 1, rooms_.back());
}

void NameTable::note_original(PageIndex page) {
  if (page < indexed_pages_) room_of(page);
  originals_.try_emplace(page, view_.page(page));
}

const arckfs_name_line* NameTable::verified_line(const Entry& entry) const {
  const auto original = originals_.find(page_index_of(entry.position));
  if (original == originals_.end() || original->second == nullptr) return entry.record.line;
  return &(*original->second)[entry.position % ARCKFS_PAGE_LINES];
}

std::optional<Position> NameTable::find_room(size_t lines) {
  for (std::vector<uint32_t>& pages = with_room_[lines - 1];;) {
    for (; !pages.empty(); pages.pop_back()) {
      Room& room = room_of(pages.back());
      if (const size_t line = find_lines(room.free, lines); line < ARCKFS_PAGE_LINES) {
        return position_of(pages.back(), line);
      }
      room.listed &= ~(1 << (lines - 1));
    }
    PageIndex& end = unasked_[lines - 1];
    const std::optional<PageIndex> page = end != 0 ? index_->find_room(lines, end) : std::nullopt;
    end = page.value_or(0);
    if (!page) return std::nullopt;
    room_of(*page);
  }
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

std::atomic<InodeNumber>& NameTable::insert(Call& call, const Name& name, Position position) {
  room_of(page_index_of(position)).free &= ~line_bits(position, name);
  return add_name(call, name.hash, position);
}

std::atomic<InodeNumber>& NameTable::add_name(Call& call, uint64_t hash, Position position) {
  ++records_;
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
  const auto slot = [&](size_t i) -> std::atomic<uint64_t>& { return slots.at[i & slots.mask]; };
  // A name that only the index knows has no slot.
  for (size_t i = high_half(value); const uint64_t found = slot(i).load(std::memory_order_relaxed);
       ++i) {
    if (found != value) continue;
    // No search goes on past an empty slot, so the one before it need not be marked.
    const bool last = slot(i + 1).load(std::memory_order_relaxed) == 0;
    slot(i).store(last ? 0 : kErased, std::memory_order_release);
    slots_used_ -= last ? 1 : 0;
    --records_;
    break;
  }
  if (page_index_of(position) >= pages()) return;  // only a damaged index leads there
  Room& room = room_of(page_index_of(position));
  room.free |= line_bits(position, name);
  list(page_index_of(position), room);
}

}  // namespace arckfs_internal::libfs
