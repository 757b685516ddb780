// Checks what one client did, and builds the verdict that accepts it.
//
// Until that verdict is committed nothing visible changes: the only direct stores are to lines that
// are not current, to bytes past the end of a file or a name, and to the records of inodes that do
// not yet exist.
#pragma once

#include <span>

#include "admin/badpages/poison_records.h"
#include "verifier/checks/checks.h"
#include "verifier/settle/verdict.h"

namespace arckfs_internal {

class Acceptance {
 public:
  Acceptance(Pool& pool, arckfs_tables& tables, PageSet& seen, uint32_t client,
             const arckfs_credentials& who, const Pages& wounds);
  Acceptance(const Acceptance&) = delete;
  ~Acceptance() { forget_pages(); }

  // The files of these lease records, and the new files beneath them.
  Rule check_set(std::span<const uint32_t> records);
  // A new file with no name.
  Rule check_orphan(const arckfs_opened& file);
  // A new file, not a directory, that is to be given a name in lost+found.
  Rule check_stray(CommitWord word);

  // Empties the set of pages seen, for the next check.
  void forget_pages();
  InodeNumber culprit() const { return culprit_; }
  Verdict& verdict() { return verdict_; }
  // After a check that passed, once the leased files' metadata has been written back.
  void commit();

 private:
  struct Newcomer {
    CommitWord word;
    InodeNumber parent;
  };

  Rule check_leased(const arckfs_lease_record& lease);
  Rule check_new(Newcomer file);
  Rule follow_names(arckfs_inode_record& directory);
  void accept_pages(arckfs_inode_record& record);
  void fold(const Difference::Shadowed& shadowed, std::vector<PageNumber>& new_homes);
  bool is_pinned(PageNumber page, int terms) const;
  void lose(PageNumber page);
  void note_slack(PageNumber home, PageIndex index);
  void note_dead_names(DirectoryPage& page);
  void note_truncated(uint64_t size_before, arckfs_inode_record& record);
  Rule check_reserve() const;
  void accept_links();

  Pool& pool_;
  arckfs_tables& tables_;
  const Pages& wounds_;
  std::vector<PageNumber> marked_;
  Source source_;
  Writer writer_;
  LinkLedger links_;
  Verdict verdict_;
  Difference file_;
  uint16_t terms_ = 0;  // of the file's lease
  std::vector<Newcomer> newcomers_;
  std::vector<std::pair<DataPage, std::byte*>> folds_;  // and the copy that is kept
  std::vector<std::span<std::byte>> slack_;
  uint64_t largest_;
  InodeNumber culprit_ = 0;
};

}  // namespace arckfs_internal
