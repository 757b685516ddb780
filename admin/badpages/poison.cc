#include "admin/badpages/poison.h"

#include "verifier/ops/locate.h"

namespace arckfs_internal::admin {
namespace {

// Calls visit(page of the device) for each that is poisoned, in [first, end).
template <typename Visit>
void for_each_poisoned(const Health& health, uint64_t first, uint64_t end, Visit visit) {
  for (const auto [offset, bytes] : health.poison) {
    const uint64_t stop = std::min(end, (offset + bytes) / kPageBytes);
    for (uint64_t page = std::max(first, offset / kPageBytes); page < stop; ++page)
      visit(PageNumber(page));
  }
}

// Calls visit(device, page). Any device but the first uses only its two labels.
template <typename Visit>
void for_each_poisoned_head(const Storage& storage, Visit visit) {
  for (uint32_t number = 0; number < storage.files().size(); ++number) {
    for_each_poisoned(storage.health(number), 0, ARCKFS_FIRST_USABLE, [&](PageNumber page) {
      if (number == 0 || page == kLabelPage || page == backup_of(kLabelPage)) {
        visit(number, page);
      }
    });
  }
}

// What a page held, by its role. From ARCKFS_INODE on, the file's name follows.
const char* words_for(uint8_t role) {
  static constexpr const char* kUnderWay = "work that was under way";
  static constexpr std::array kWords{
      "nothing",   kUnderWay,  kUnderWay,           "a checkpoint",
      "nothing",   "nothing",  "the inode of ",     "part of the index of ",
      "names in ", "data of ", "the name index of "};
  static_assert(kWords.size() == ARCKFS_ROLES);
  return role < ARCKFS_ROLES ? kWords[role] : kUnderWay;
}

}  // namespace

verifier::Pages poisoned_pages(const Storage& storage) {
  verifier::Pages pages;
  const arckfs_geometry& geometry = storage.geometry();
  for (uint32_t i = 0; i < geometry.region_count; ++i) {
    const arckfs_region& region = geometry.regions[i];
    const PageNumber start{arckfs_region_start(&geometry, i)};
    const uint64_t first = region.offset / kPageBytes;
    for_each_poisoned(storage.health(region.device), first, first + (region.end - start),
                      [&](uint64_t page) { pages.insert(PageNumber(start + (page - first))); });
  }
  pages.erase(pages.begin(), pages.lower_bound(Pool::first()));
  return pages;
}

Status clear_pages(const Storage& storage, PageNumber first, uint32_t count) {
  const arckfs_geometry& geometry = storage.geometry();
  Status status = kOk;
  for_each_part(geometry, arckfs_extent{first, count}, [&](arckfs_extent part) {
    const uint32_t i = arckfs_region_of(&geometry, part.first);
    const arckfs_region& region = geometry.regions[i];
    const uint64_t skipped = (part.first - arckfs_region_start(&geometry, i)) * kPageBytes;
    const Status cleared = clear_poison(storage.files()[region.device].fd.get(),
                                        {region.offset + skipped, part.count * kPageBytes});
    if (!cleared.ok()) status = about_device(storage.files(), region.device, cleared.failure());
  });
  return status;
}

std::vector<std::string> describe_poisoned_heads(const Storage& storage) {
  std::vector<std::string> lines;
  for_each_poisoned_head(storage, [&](uint32_t number, PageNumber page) {
    const std::string line = "page " + std::to_string(page) + ": poisoned; it held " +
                             (page < kLabelPage ? "a superblock" : "part of the header");
    lines.push_back(about_device(storage.files(), number, {EIO, line}).cause);
  });
  return lines;
}

Status erase_poisoned_heads(const Storage& storage) {
  Status status = kOk;
  for_each_poisoned_head(storage, [&](uint32_t number, PageNumber page) {
    const Status cleared =
        clear_poison(storage.files()[number].fd.get(), {page * kPageBytes, kPageBytes});
    if (!cleared.ok()) {
      status = about_device(storage.files(), number, cleared.failure());
      return;
    }
    Medium medium = storage.medium_of(number);
    medium.zero(medium.base() + page * kPageBytes, kPageBytes);
    medium.fence();
  });
  return status;
}

std::vector<std::string> describe_hidden_poison(const Storage& storage) {
  std::vector<std::string> lines;
  for (uint32_t number = 0; number < storage.files().size(); ++number) {
    if (!storage.health(number).poison_is_hidden) continue;
    const char* const line =
        storage.device(number).is_raw()
            ? "its region has poison that only root can locate; run 'arckfs fsck' as root"
            : "its disk has poison that libpmem2 cannot locate, as on a partition or under "
              "the device mapper";
    lines.push_back(about_device(storage.files(), number, {EIO, line}).cause);
  }
  return lines;
}

std::string name_of_file(const Pool& pool, const arckfs_geometry& geometry, InodeNumber inode) {
  const std::optional<std::string> path = verifier::locate(pool, geometry, inode);
  return path ? '"' + *path + '"' : "inode " + std::to_string(inode);
}

std::vector<std::string> describe_poison(const Pool& pool, const arckfs_geometry& geometry,
                                         const verifier::Pages& poisoned, bool made_safe) {
  const bool has_tables = made_safe || poisoned.empty() || pool.usable(*poisoned.rbegin());
  const arckfs_owner* const owners = &pool.at<arckfs_owner>(PageNumber{geometry.owners});
  const arckfs_inode_record* const records =
      &pool.at<arckfs_inode_record>(PageNumber{geometry.inodes});
  // A search for a file's name may read any other directory, and any checkpoint.
  absl::btree_set<uint32_t> unreadable;
  for (const PageNumber page : has_tables && !made_safe ? poisoned : verifier::Pages()) {
    const arckfs_owner& owner = owners[page];
    if (owner.role == ARCKFS_CHECKPOINT || owner.role == ARCKFS_GRANTED) unreadable.insert(0);
    if (owner.role >= ARCKFS_INODE && owner.role < ARCKFS_DATA && pool.usable(owner.owner) &&
        (owner.role == ARCKFS_DIRECTORY || S_ISDIR(records[owner.owner].mode))) {
      unreadable.insert(owner.owner);
    }
  }
  const auto contents = [&](PageNumber page) -> std::string {
    if (!pool.usable(page)) return "part of the tables";
    const arckfs_owner* const owner = has_tables ? &owners[page] : nullptr;
    if (owner == nullptr || (!made_safe && owner->role >= ARCKFS_ROLES) ||
        (made_safe && poisoned.contains(pool.page_at(owner)))) {
      return "something that the tables no longer tell";
    }
    if (owner->role < ARCKFS_INODE || owner->role >= ARCKFS_ROLES) return words_for(owner->role);
    return words_for(owner->role) + (unreadable.size() == unreadable.count(owner->owner)
                                         ? name_of_file(pool, geometry, InodeNumber{owner->owner})
                                         : "inode " + std::to_string(owner->owner));
  };
  const auto alike = [&](PageNumber one, PageNumber next) {
    return pool.usable(one) == pool.usable(next) &&
           (!pool.usable(one) || !has_tables ||
            (owners[one].role == owners[next].role &&
             (owners[one].role < ARCKFS_INODE || owners[one].owner == owners[next].owner)));
  };

  std::vector<std::string> lines;
  for (auto at = poisoned.begin(); at != poisoned.end();) {
    const PageNumber first = *at;
    PageNumber last = first;
    while (++at != poisoned.end() && *at == last + 1 && alike(first, *at)) ++last;
    lines.push_back(first == last ? "page " + std::to_string(first) + ": poisoned; it held "
                                  : "pages " + std::to_string(first) + " to " +
                                        std::to_string(last) + ": poisoned; they held ");
    lines.back() += contents(first);
  }
  return lines;
}

}  // namespace arckfs_internal::admin
