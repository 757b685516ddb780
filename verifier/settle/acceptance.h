// Checks what one client did, and builds the verdict that accepts it.
//
// Until that verdict is committed nothing visible changes: the only direct stores are to lines that
// are not current, to bytes past the end of a file or a name, and to the records of inodes that do
// not yet exist.
#pragma once

#include "verifier/checks/checks.h"
#include "verifier/settle/verdict.h"

namespace arckfs_internal::verifier {

// Whether a fold must keep the shadow, or the home page, because one of them was poisoned. That
// copy stays if it had any current line, so that the loss is marked. Nothing if neither was
// poisoned.
std::optional<bool> must_keep_shadow(const Pages& poisoned, const arckfs_entry& entry);

class Acceptance {
 public:
  Acceptance(Ledger& ledger, PageSet& seen, uint32_t client, const arckfs_credentials& who,
             const Pages& poisoned);
  Acceptance(const Acceptance&) = delete;
  ~Acceptance() { forget_pages(); }

  // Each of these three checks something, and adds its acceptance to the verdict. If it finds a
  // rule broken, the verdict must not be committed.
  //
  // The files of these lease records, and the new files beneath them. The caller has reserved a
  // page for each that is unfinished.
  Rule check_set(std::span<const uint32_t> records, const arckfs_unfinished& unfinished);
  // A new file with no name.
  Rule check_orphan(const arckfs_opened& file);
  // A new file, not a directory, that is to be given a name in lost+found.
  Rule check_stray(CommitWord word);

  // After check_set(): whether what it left out may matter to the rest, or the rest to that.
  bool depends_on_unfinished() const;
  // Empties the set of pages seen, for the next check.
  void forget_pages();
  // After a check that failed, the file at fault.
  InodeNumber culprit() const { return culprit_; }
  Verdict& verdict() { return verdict_; }
  // Copies lines for the folds, zeroes the slack, and commits the verdict. The check has passed,
  // and the caller has written back the leased files' metadata.
  void commit();

 private:
  // A new file whose name has been met, and which is yet to be checked.
  struct Newcomer {
    CommitWord word;
    InodeNumber parent;
  };

  // Compares a leased file with its checkpoint, counts the names that it lost and gained, and
  // accepts its pages. Like check_new(), it makes that file `file_`, on which the steps below work.
  Rule check_leased(const arckfs_lease_record& lease);
  // Compares a new file with an empty one, and adopts it: it gets a record, and owns its pages.
  Rule check_new(Newcomer file);
  // Either of those; or counts one more name of a new file that has been checked.
  Rule check_newcomer(Newcomer file, const arckfs_unfinished& unfinished);
  // Gives files the modes that a directory lists.
  Rule accept_new_modes();
  // Adopts a new file as empty, with a write lease whose checkpoint is the empty file.
  Rule check_unfinished(Newcomer file, const arckfs_unfinished& unfinished);
  // The record of a new file whose head has passed.
  arckfs_inode_record record_for(const arckfs_inode_head& head, InodeNumber parent) const;
  // Counts each new name of an adopted file, and queues each new file to be checked.
  Rule follow_names(arckfs_inode_record& directory);
  // Gives the file the pages that it gained, folds its shadows, takes away the pages that it lost,
  // and brings the counts in `record` up to date.
  void accept_pages(arckfs_inode_record& record);
  // Has the verdict bring a directory's name index up to date.
  void note_names(const arckfs_inode_record& directory);
  // Chooses the copy of a shadowed page that stays. The file loses the other. If the shadow stays,
  // it is added to `new_homes`.
  void fold(const Difference::Shadowed& shadowed, std::vector<PageNumber>& new_homes);
  arckfs_data_policy policy_for(PageNumber page) const;
  // Frees a page that the file has lost; or retires it, if a snapshot or a mapping may have it.
  void lose(PageNumber page);
  // These three list slack: bytes that are no part of the file, but that its readers could map.
  void note_slack(PageNumber home, PageIndex index);
  void note_dead_names(DirectoryPage& page);
  void note_truncated(uint64_t size_before, arckfs_inode_record& record);
  // Stores the link count and change time of each adopted file whose names have changed.
  void accept_links();

  Pool& pool_;
  arckfs_tables& tables_;
  const Pages& poisoned_;
  std::vector<PageNumber> marked_;  // what this check has added to the set of pages seen
  Source source_;
  Writer writer_;
  LinkChanges links_;
  Permits permits_;
  struct Linked {
    mode_t type;
    uint32_t more_names;
  };
  absl::btree_map<InodeNumber, Linked> linked_;  // the new files that may have several names
  Verdict verdict_;
  Difference file_;
  arckfs_data_policy policy_ = ARCKFS_SHADOW;  // of the file's lease
  std::vector<Newcomer> newcomers_;
  std::vector<std::pair<DataPage, std::byte*>> folds_;  // and the copy that is kept
  std::vector<std::span<std::byte>> slack_;
  uint32_t unfinished_ = 0;  // of the files that have been adopted
  bool has_unfinished_directory_ = false;
  InodeNumber culprit_ = kNoInode;
};

}  // namespace arckfs_internal::verifier
