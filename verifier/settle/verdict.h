// Collects changes to the pool, which the journal then makes all at once.
#pragma once

#include <absl/container/btree_set.h>

#include <algorithm>
#include <vector>

#include "controller/core/journal/tables.h"
#include "corestate/views/pool.h"

namespace arckfs_internal::verifier {

using Pages = absl::btree_set<PageNumber>;

// Nothing changes before commit(), so what a verdict has been told cannot be read back from the
// pool.
class Verdict {
 public:
  explicit Verdict(arckfs_tables& tables) : tables_(tables) {}

  // A zeroed page for the verdict to own(). The caller has made sure that enough are free.
  PageNumber take_free_page();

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
  // At most once for each file, since it starts from the count that the pool holds.
  void add_links(InodeNumber inode, int64_t more) {
    set_links(inode, std::clamp<int64_t>(tables_.inodes[inode].links + more, 0, ARCKFS_LINK_MAX));
  }

  // Gives a file a zeroed page, and makes `pointer` lead to it. The caller has made sure that a
  // page is free, and counts it.
  template <typename Pointer>
  PageNumber add_page(InodeNumber inode, arckfs_role role, const Pointer& pointer) {
    const PageNumber page = take_free_page();
    own(page, role, inode);
    store(pointer, page);
    return page;
  }
  // The same for one index page, which it counts. It commits the verdict.
  PageNumber commit_index_page(InodeNumber inode, const PageNumber& pointer);
  // Sets a file's modification and change times to now.
  void touch(const arckfs_inode_head& head);

  // Adds to a file's count of metadata pages, and keeps `largest` true: the reserve must cover the
  // checkpoint of the largest file.
  void count_metadata(const arckfs_inode_record& file, uint32_t more_pages) {
    const uint32_t pages = file.metadata_pages + more_pages;
    store(file.metadata_pages, pages);
    store(tables_.state->largest, std::max<uint64_t>(tables_.state->largest, pages));
  }

  // Whole words are stored, if they differ from what the pool holds now. So a verdict must not
  // store twice to one word.
  void store_bytes(const void* to, const void* from, size_t bytes);
  template <typename T>
  void store(const T& field, const std::type_identity_t<T>& value) {
    store_bytes(&field, &value, sizeof value);
  }

  // Makes every change, durably and all or none, and empties the verdict.
  void commit();

 private:
  // Lengthens the last record instead, if this one continues it.
  void add_run(const arckfs_journal_record& record);

  arckfs_tables& tables_;
  std::vector<arckfs_journal_record> records_;
};

}  // namespace arckfs_internal::verifier
