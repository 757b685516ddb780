// Saves the new files of a set that is rolled back, as far as each passes its checks by itself.
//
// This is a favour to the offender, so it need not be atomic with the rollback: what a crash leaves
// unsaved is freed with the rest of the offender's pages.
#include <absl/container/flat_hash_set.h>

#include "verifier/settle/acceptance.h"
#include "verifier/settle/lost_and_found.h"
#include "verifier/settle/settler.h"

namespace arckfs_internal::verifier {

// The directories are damaged, so this believes only what the table of owners confirms.
std::vector<Settler::Stray> Settler::find_strays(uint32_t client,
                                                 std::vector<InodeNumber> directories) const {
  const auto granted = [&](PageNumber page) {
    return arckfs_owns(&tables_, client, ARCKFS_GRANTED, page);
  };
  std::vector<Stray> strays;
  absl::flat_hash_set<PageNumber> visited;
  while (!directories.empty()) {
    const InodeNumber directory = directories.back();
    directories.pop_back();
    const DirectoryView view(pool_, directory);
    for (PageIndex index = 0; DirectoryPage* page = view.page(index); ++index) {
      const PageNumber number = pool_.page_at(page);
      const bool plausible =
          granted(number) || arckfs_owns(&tables_, directory, ARCKFS_DIRECTORY, number);
      if (!plausible || !visited.insert(number).second) break;
      for_each_record(*page, 0, [&](Record record) {
        const InodeNumber inode = record.word.inode();
        if (!granted(page_of(inode)) || !visited.insert(page_of(inode)).second) return true;
        NameBuffer name;
        if (S_ISDIR(record.word.type())) {
          directories.push_back(inode);
        } else {
          strays.push_back({std::string(record.name(name)), record.word});
        }
        return true;
      });
    }
  }
  return strays;
}

void Settler::salvage(Ledger& ledger, uint32_t client, const arckfs_credentials& who,
                      std::span<const Stray> strays) {
  LostAndFound lost_and_found(ledger, ARCKFS_RESERVE_PAGES);
  for (const Stray& stray : strays) {
    Acceptance acceptance(ledger, seen_, client, who, poisoned);
    if (acceptance.check_stray(stray.word) != Rule::kNone) continue;
    // A client that only calls itself user 0 could not enter a directory of root's, so the
    // directory goes to the file's owner.
    const uint64_t owner =
        who.uid == 0 && anyone_may_be_user_zero
            ? load_once(pool_.at<arckfs_inode_head>(page_of(stray.word.inode())).owner)
            : join_halves(who.uid, who.gid);
    if (!lost_and_found.prepare(low_half(owner), high_half(owner))) return;
    lost_and_found.add(acceptance.verdict(), stray.word.inode(), stray.name);
    acceptance.commit();
  }
}

}  // namespace arckfs_internal::verifier
