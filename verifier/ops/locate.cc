// Only a directory records its parent. Any other file's name is looked for in the directory pages
// nearest to its inode, because a client takes both from the same grants.
#include "verifier/ops/locate.h"

#include <climits>

#include "corestate/views/directory.h"

namespace arckfs_internal::verifier {
namespace {

class Search {
 public:
  Search(const Pool& pool, const arckfs_geometry& geometry)
      : pool_(pool),
        owners_(&pool.at<arckfs_owner>(PageNumber{geometry.owners})),
        records_(&pool.at<arckfs_inode_record>(PageNumber{geometry.inodes})) {}

  std::optional<std::string> path_of(InodeNumber inode, const arckfs_credentials* asker) {
    std::string path;
    while (inode != pool_.root()) {
      if (owner_of(inode, ARCKFS_INODE) != inode || inode == 0) return {};
      const bool directory = S_ISDIR(load_once(records_[inode].mode));
      if (!directory && !path.empty()) return {};  // so the owners are scanned at most once
      const std::optional<Link> link = directory ? link_in_parent(inode) : link_nearby(inode);
      if (!link || (asker != nullptr && !may_list(*asker, link->directory))) return {};
      path.insert(0, "/" + link->name);
      if (path.size() >= PATH_MAX) return {};
      inode = link->directory;
    }
    return path.empty() ? "/" : path;
  }

 private:
  struct Link {
    InodeNumber directory;
    std::string name;
  };

  bool may_list(const arckfs_credentials& who, InodeNumber directory) const {
    constexpr uint32_t kNeeded = ARCKFS_MAY_READ | ARCKFS_MAY_EXECUTE;
    if (!pool_.usable(directory)) return false;
    const arckfs_inode_record& record = records_[directory];
    return (arckfs_allowed(&who, record.mode, record.uid, record.gid) & kNeeded) == kNeeded;
  }

  // The page's owner; or zero, unless the page has that role.
  uint32_t owner_of(uint64_t page, arckfs_role role) const {
    if (!pool_.usable(page) || load_once(owners_[page].role) != role) return 0;
    return load_once(owners_[page].owner);
  }

  std::optional<Link> link_in_parent(InodeNumber inode) {
    const InodeNumber parent{load_once(records_[inode].parent)};
    if (!pool_.usable(parent)) return {};
    const DirectoryView view(pool_, parent);
    for (PageIndex index = 0; pages_left_ != 0; ++index) {
      const DirectoryPage* page = view.page(index);
      if (page == nullptr) break;
      std::optional<Link> link = link_in(pool_.page_at(page), inode);
      if (link && link->directory == parent) return link;
    }
    return {};
  }

  std::optional<Link> link_nearby(InodeNumber inode) {
    if (load_once(records_[inode].links) == 0) return {};
    const uint64_t farthest = std::min<uint32_t>(kLocateDistance, pool_.end());
    for (uint64_t distance = 1; distance <= farthest; ++distance) {
      for (const uint64_t page : {inode - distance, inode + distance}) {
        if (pages_left_ == 0) return {};
        if (owner_of(page, ARCKFS_DIRECTORY) == 0) continue;
        if (std::optional<Link> link = link_in(PageNumber(page), inode)) return link;
      }
    }
    return {};
  }

  // A page that is being written is read from its checkpoint, so that its writer cannot choose
  // what another's file is called in a log.
  std::optional<Link> link_in(PageNumber page, InodeNumber inode) {
    --pages_left_;
    const InodeNumber directory{owner_of(page, ARCKFS_DIRECTORY)};
    if (directory == 0) return {};
    const PageNumber copy{load_once(owners_[page].link)};
    const PageNumber verified = owner_of(copy, ARCKFS_CHECKPOINT) == page ? copy : page;

    std::optional<Link> link;
    for_each_record(pool_.at<DirectoryPage>(verified), 0, [&](Record record) {
      if (record.word.inode() != inode) return true;
      NameBuffer buffer;
      const std::string_view name = record.name(buffer);
      if (is_valid_name(name)) link = {directory, std::string(name)};
      return !link;
    });
    return link;
  }

  const Pool& pool_;
  const arckfs_owner* const owners_;
  const arckfs_inode_record* const records_;
  uint32_t pages_left_ = kLocateDirectoryPages;
};

}  // namespace

std::optional<std::string> locate(const Pool& pool, const arckfs_geometry& geometry,
                                  InodeNumber inode, const arckfs_credentials* asker) {
  return Search(pool, geometry).path_of(inode, asker);
}

}  // namespace arckfs_internal::verifier
