// Deals with files that have no name.
#include "verifier/settle/acceptance.h"
#include "verifier/settle/lost_and_found.h"
#include "verifier/settle/settler.h"

namespace arckfs_internal::verifier {

void Settler::adopt(Ledger& ledger, uint32_t client, const arckfs_credentials& who,
                    const arckfs_opened& file) {
  Acceptance acceptance(ledger, seen_, client, who, poisoned);
  if (acceptance.check_orphan(file) == Rule::kNone) acceptance.commit();
}

void Settler::destroy(Ledger& ledger, std::span<const uint32_t> inodes) {
  std::vector<PageNumber> marked;
  const Source source{pool_, tables_, std::nullopt, seen_, &marked};
  Verdict verdict(ledger);
  Difference file;
  for (const uint32_t number : inodes) {
    const InodeNumber inode{number};
    file.reset(inode, tables_.inodes[inode].mode);
    list_pages(source, file);
    for_each_page_of_index(pool_, tables_, inode,
                           [&](PageNumber page) { file.lost.push_back(page); });
    mapped_.forget(inode);
    std::ranges::sort(file.lost);
    file.lost.erase(std::unique(file.lost.begin(), file.lost.end()), file.lost.end());
    for (const PageNumber page : file.lost) verdict.free(page);
    verdict.free(page_of(inode));  // last: the next file of this number must find no page its own
  }
  for (const PageNumber page : marked) seen_.erase(page);
  verdict.commit();
}

int Settler::name_salvage(Ledger& ledger, uint32_t& cleared) {
  const std::unique_lock lock(salvaging_, std::try_to_lock);
  if (!lock) return -EBUSY;
  return LostAndFound(ledger).name_salvage(InodeNumber{std::exchange(cleared, 0)}, cleared);
}

}  // namespace arckfs_internal::verifier
