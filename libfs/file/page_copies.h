// Copies a large file's verified metadata pages, so that a change can store to them.
//
// Nobody stores to a verified page, so it can be copied while others read it. The file reads the
// same with or without each copy, so none needs the log. A copy counts as added only once the
// pointer to it is durable; until then another thread finds that it must copy, and waits for the
// lock. The verifier frees the originals.
#pragma once

#include "libfs/file/pages.h"

namespace arckfs_internal::libfs {

class PageCopies {
 public:
  explicit PageCopies(const FilePages& pages) : pages_(pages) {}

  // Notes that the entries of the pages [first, end) are to be stored to; and in a directory, those
  // pages too. It needs no lock.
  void plan(PageIndex first, PageIndex end) {
    if (pages_.copies_on_write()) [[unlikely]] {
      count_copies(first, end);
    }
  }
  // At most how many pages make() will take. They may come from the reserve.
  size_t count() const { return count_; }
  // Makes the copies, durably. Pointers into the index are then stale. If there are any copies, the
  // caller holds the file's lock, or that of the directory's table.
  void make() {
    if (count_ != 0) [[unlikely]] {
      make_copies();
    }
  }

 private:
  // Calls visit(pointer, page, height) for each page that is not yet a copy. A directory's are of
  // height 0.
  template <typename Visit>
  void for_each_original(PageIndex first, PageIndex end, Visit visit) const;
  [[gnu::noinline]] void count_copies(PageIndex first, PageIndex end);
  [[gnu::noinline]] void make_copies();

  const FilePages& pages_;
  size_t count_ = 0;
  std::array<PageNumber, 4> counted_{};  // the latest, by height
  std::vector<std::pair<PageIndex, PageIndex>> ranges_;
};

}  // namespace arckfs_internal::libfs
