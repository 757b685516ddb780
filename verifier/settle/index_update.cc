#include "verifier/settle/index_update.h"

#include "corestate/views/redo.h"
#include "verifier/settle/verdict.h"

namespace arckfs_internal::verifier {
namespace {

// A rebuilt index is at most half full.
uint64_t slot_pages_for(uint64_t names) {
  return std::bit_ceil(divide_up(2 * names + 1, ARCKFS_PAGE_SLOTS));
}

bool suits(uint64_t slots, uint64_t names) {
  return names <= slots / 8 * 5 && (names >= slots / 16 || slots == ARCKFS_PAGE_SLOTS);
}

}  // namespace

void for_each_page_of_index(const Pool& pool, const arckfs_tables& tables, InodeNumber directory,
                            const std::function<void(PageNumber)>& visit) {
  const auto confirm = [&](PageNumber page) {
    const bool is_owned = arckfs_owns(&tables, directory, ARCKFS_NAMES, page);
    if (is_owned) visit(page);
    return is_owned;
  };
  const auto root = PageNumber(pool.inode_page(directory).name_index);
  if (!confirm(root)) return;
  for (const uint32_t list : pool.at<arckfs_name_index>(root).lists) {
    if (!confirm(PageNumber{list})) return;
    for (const PageNumber page : pool.at<NameIndex::List>(PageNumber{list})) confirm(page);
  }
}

IndexUpdate::IndexUpdate(Ledger& ledger, InodeNumber directory)
    : ledger_(ledger), pool_(ledger.pool()), directory_(directory) {
  if (const arckfs_name_index* found = root(); found != nullptr && found->complete != 0) {
    index_.emplace(pool_, directory, *found);
  }
}

arckfs_name_index* IndexUpdate::root() const {
  const auto page = PageNumber(load_once(pool_.inode_page(directory_).name_index));
  return arckfs_owns(&ledger_.tables(), directory_, ARCKFS_NAMES, page)
             ? &pool_.at<arckfs_name_index>(page)
             : nullptr;
}

void IndexUpdate::list(std::vector<uint64_t>& slots, std::string_view name, Position position) {
  if (index_) slots.push_back(NameIndex::slot_for(index_->hash(name), position));
}

void IndexUpdate::list(std::vector<uint64_t>& slots, const Entry& entry) {
  NameBuffer buffer;
  if (index_) list(slots, entry.record.name(buffer), entry.position);
}

void IndexUpdate::carry_out() {
  if (!arckfs_is_large(&ledger_.tables().inodes[directory_])) {
    if (root() != nullptr) replace_pages(0, 0);
  } else if (!index_ || !edit()) {
    rebuild();
  }
}

// Under the hosted controller a stray store can reach the index's lists, and so lead this anywhere.
template <typename T>
bool IndexUpdate::set(T* at, T value) {
  if (at == nullptr || !arckfs_owns(&ledger_.tables(), directory_, ARCKFS_NAMES, pool_.page_at(at)))
    return false;
  if (*at != value) pool_.store(*at, value);
  return true;
}

bool IndexUpdate::edit() {
  const uint64_t names = root()->names + inserted_.size() - erased_.size();
  const DirectoryView view(pool_, directory_);
  const auto set_room = [&](PageIndex index) {
    DirectoryPage* const page = view.page(index);
    return page == nullptr || set(index_->room(index), room_in(*page));
  };
  if (!suits(index_->slot_count(), names) ||
      !std::ranges::all_of(erased_, [&](uint64_t value) { return empty_slot(value); }) ||
      !std::ranges::all_of(inserted_, [&](uint64_t value) { return fill_slot(value); }) ||
      !std::ranges::all_of(pages_, set_room)) {
    return false;
  }
  mark_complete(names);
  return true;
}

// A writer knows the key, and can choose names that crowd together. A rebuilt index has another.
bool IndexUpdate::fill_slot(uint64_t value) {
  for (uint32_t probe = 0; probe < ARCKFS_MOST_PROBES; ++probe) {
    uint64_t* const slot = index_->slot(high_half(value) + probe);
    if (slot == nullptr || *slot == 0) return set(slot, value);
  }
  return false;
}

// Later names move back into the gap, so that no search ends early and nothing of the name is left.
bool IndexUpdate::empty_slot(uint64_t value) {
  std::optional<uint32_t> gap;
  for (uint32_t at = high_half(value); at - high_half(value) < ARCKFS_MOST_PROBES; ++at) {
    const uint64_t* const slot = index_->slot(at);
    const uint64_t found = slot != nullptr ? *slot : 0;
    if (found == 0) return gap && set(index_->slot(*gap), uint64_t{0});
    if (gap && ((at - high_half(found)) & (index_->slot_count() - 1)) >= at - *gap) {
      if (!set(index_->slot(*gap), found)) break;
      gap = at;
    } else if (!gap && found == value) {
      gap = at;
    }
  }
  return false;
}

void IndexUpdate::rebuild() {
  constexpr uint32_t kFewestPages = 4;
  const arckfs_tables& tables = ledger_.tables();
  if (root() == nullptr && arckfs_free_pages(&tables) < arckfs_reserve(&tables) + kFewestPages)
    return;
  const DirectoryView view(pool_, directory_);
  const uint64_t key = arckfs_random();
  std::vector<uint64_t> values;
  std::vector<uint8_t> rooms;
  for (PageIndex index = 0; DirectoryPage* const page = view.page(index); ++index)
    rooms.push_back(room_in(*page));
  view.for_each([&](const Entry& entry) {
    NameBuffer buffer;
    values.push_back(
        NameIndex::slot_for(hash_name(entry.record.name(buffer), key), entry.position));
    return true;
  });
  const uint64_t slot_pages = slot_pages_for(values.size());
  const uint64_t room_pages = divide_up(2 * rooms.size(), kPageBytes);
  if (rooms.size() > kMostDirectoryPages || slot_pages + room_pages > NameIndex::kMostPages)
    return replace_pages(0, 0);
  replace_pages(slot_pages, room_pages);
  if (root() == nullptr) return;

  // The slots, and then the rooms, as their pages are to hold them.
  const uint64_t slots = slot_pages * ARCKFS_PAGE_SLOTS;
  std::vector<uint64_t> image(slots + room_pages * ARCKFS_PAGE_SLOTS);
  for (const uint64_t value : values) {
    uint32_t probe = 0;
    while (image[(high_half(value) + probe) & (slots - 1)] != 0) {
      if (++probe == ARCKFS_MOST_PROBES) return;  // only damage repeats a name so often
    }
    image[(high_half(value) + probe) & (slots - 1)] = value;
  }
  std::ranges::copy(rooms, reinterpret_cast<uint8_t*>(&image[slots]));
  const NameIndex index(pool_, directory_, *root());
  for (uint64_t page = 0; page < slot_pages + room_pages; ++page) {
    if (!arckfs_owns(&ledger_.tables(), directory_, ARCKFS_NAMES, index.page(page))) return;
    pool_.copy(&pool_.at(index.page(page)), &image[page * ARCKFS_PAGE_SLOTS], kPageBytes);
  }
  pool_.put(root()->key, key);
  mark_complete(values.size());
}

void IndexUpdate::replace_pages(uint32_t slot_pages, uint32_t room_pages) {
  Verdict verdict(ledger_);
  Pages old;
  for_each_page_of_index(pool_, ledger_.tables(), directory_,
                         [&](PageNumber page) { old.insert(page); });
  for (const PageNumber page : old) verdict.free(page);
  const uint64_t& pointer = pool_.inode_page(directory_).name_index;
  const uint32_t pages = slot_pages + room_pages;
  const uint32_t lists = divide_up(pages, ARCKFS_BRANCH_ENTRIES);
  if (pages == 0 || !ledger_.reserve(1 + lists + pages, arckfs_reserve(&ledger_.tables()))) {
    verdict.store(pointer, 0);
    return verdict.commit();
  }
  const auto& root =
      pool_.at<arckfs_name_index>(verdict.add_page(directory_, ARCKFS_NAMES, pointer));
  verdict.store(root.slot_pages, slot_pages);
  verdict.store(root.room_pages, room_pages);
  for (uint32_t list = 0, left = pages; list < lists; ++list) {
    const auto& numbers =
        pool_.at<NameIndex::List>(verdict.add_page(directory_, ARCKFS_NAMES, root.lists[list]));
    for (size_t i = 0; i < numbers.size() && left != 0; ++i, --left) {
      verdict.add_page(directory_, ARCKFS_NAMES, numbers[i]);
    }
  }
  verdict.commit();
}

// The key and the count share a line with the mark, and so reach the medium no later.
void IndexUpdate::mark_complete(uint32_t names) {
  arckfs_name_index& index = *root();
  pool_.fence();  // the slots and the rooms are durable before anything says that they are right
  pool_.put(index.names, names);
  Change::commit_one(pool_, index.complete, 1);
}

}  // namespace arckfs_internal::verifier
