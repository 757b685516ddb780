// Deals with files that have no name.
#include "verifier/settle/acceptance.h"
#include "verifier/settle/lost_and_found.h"
#include "verifier/settle/settler.h"

namespace arckfs_internal::verifier {

void Settler::adopt(uint32_t client, const arckfs_credentials& who, const arckfs_opened& file) {
  Acceptance acceptance(pool_, tables_, seen_, client, who, poisoned);
  if (acceptance.check_orphan(file) == Rule::kNone) acceptance.commit();
}

void Settler::destroy(std::span<const uint32_t> inodes) {
  std::vector<PageNumber> marked;
  const Source source{pool_, tables_, std::nullopt, seen_, &marked};
  Verdict verdict(tables_);
  Difference file;
  for (const uint32_t number : inodes) {
    const InodeNumber inode{number};
    file.reset(inode, tables_.inodes[inode].mode);
    list_pages(source, file);
    verdict.free(page_of(inode));
    mapped_.forget(inode);
    std::ranges::sort(file.lost);
    file.lost.erase(std::unique(file.lost.begin(), file.lost.end()), file.lost.end());
    for (const PageNumber page : file.lost) verdict.free(page);
  }
  verdict.commit();
  for (const PageNumber page : marked) seen_.erase(page);
}

int Settler::name_salvage(uint32_t& cleared) {
  return LostAndFound(pool_, tables_).name_salvage(InodeNumber{std::exchange(cleared, 0)}, cleared);
}

}  // namespace arckfs_internal::verifier
