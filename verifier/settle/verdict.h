// Collects changes to the pool, which the journal then makes all at once.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include <algorithm>
#include <vector>

#include "verifier/settle/index_update.h"
#include "verifier/settle/ledger.h"

namespace arckfs_internal::verifier {

using Pages = absl::btree_set<PageNumber>;

// Nothing changes before commit(), so what a verdict has been told cannot be read back from the
// pool. Other verdicts may be committed first: it stores only to what its own files have, and says
// by how much a shared count is to change.
class Verdict {
 public:
  explicit Verdict(Ledger& ledger) : ledger_(ledger), tables_(ledger.tables()) {}

  Ledger& ledger() const { return ledger_; }
  // A zeroed page for the verdict to own(). The caller has reserved it.
  PageNumber take_free_page() { return ledger_.take(); }

  void own(PageNumber page, arckfs_role role, uint32_t owner, uint32_t link = 0) {
    add_run({ARCKFS_DO_OWN, static_cast<uint8_t>(role), 1, page, join_halves(owner, link)});
  }
  void free(PageNumber page) { add_run({ARCKFS_DO_FREE, 0, 1, page, 0}); }
  void copy(PageNumber to, PageNumber from) {
    records_.push_back({ARCKFS_DO_COPY, 0, 0, to, from});
  }
  void set_links(InodeNumber inode, uint32_t links) {
    records_.push_back({ARCKFS_DO_LINKS, 0, 0, inode, links});
  }
  // These two, at most once for each count.
  void add_links(InodeNumber inode, int64_t more) {
    records_.push_back({ARCKFS_DO_ADD_LINKS, 0, 0, inode, static_cast<uint64_t>(more)});
  }
  void add(const uint64_t& count, uint64_t more) { change(ARCKFS_DO_ADD, count, more); }

  // Gives an index or directory page the checksum of what it holds once the verdict is committed.
  // If it was made from a verified page, `original`, whose checksum is wrong, so is its own. Any
  // other page that has a checksum keeps it true through store().
  void sum(PageNumber page, PageNumber original = kNoPage);
  // Where to list what the verdict does to a directory's names. Good until the next call.
  IndexUpdate& update_index_of(InodeNumber directory);

  // Gives a file a zeroed page, and makes `pointer` lead to it. The caller has reserved the page,
  // and counts it.
  template <typename Pointer>
  PageNumber add_page(InodeNumber inode, arckfs_role role, const Pointer& pointer) {
    const PageNumber page = take_free_page();
    own(page, role, inode);
    if (role == ARCKFS_INDEX || role == ARCKFS_DIRECTORY) sum(page);
    store(pointer, page);
    return page;
  }
  // The same for one index page, which it counts. It commits the verdict.
  PageNumber commit_index_page(InodeNumber inode, const PageNumber& pointer);
  // Sets a file's modification and change times to now.
  void touch(const arckfs_inode_head& head);

  void count_metadata(const arckfs_inode_record& file, uint32_t more_pages) {
    store(file.metadata_pages, file.metadata_pages + more_pages);
  }

  // Only what differs from the pool as it is now is stored. So a verdict must not store twice to
  // one byte.
  void store_bytes(const void* to, const void* from, size_t bytes);
  template <typename T>
  void store(const T& field, const std::type_identity_t<T>& value) {
    store_bytes(&field, &value, sizeof value);
  }

  // Makes every change, durably and all or none, and empties the verdict. Name indexes follow.
  void commit();

 private:
  // Lengthens the last record instead, if this one continues it.
  void add_run(const arckfs_journal_record& record);
  void change(arckfs_action action, const uint64_t& word, uint64_t value);
  void add_checksums();
  // By how much a verified page's checksum is wrong.
  uint32_t damage_to(PageNumber page) const;

  Ledger& ledger_;
  arckfs_tables& tables_;
  std::vector<arckfs_journal_record> records_;
  absl::btree_map<PageNumber, uint32_t> summed_;  // with the damage that each carries over
  std::vector<IndexUpdate> updates_;
};

}  // namespace arckfs_internal::verifier
