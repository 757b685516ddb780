// The pages of one file, as a change adds and drops them, and the index that leads to them.
#pragma once

#include "corestate/views/index.h"
#include "libfs/client/write_scope.h"

namespace arckfs_internal::libfs {

// Sets entries' pages. Neighbours share a line, which a write-back may evict, so each run of them
// is written back at once.
class EntryStores {
 public:
  explicit EntryStores(Pool& medium) : medium_(medium) {}

  void put(arckfs_entry& entry, uint64_t pages) {
    if (&entry != first_ + count_) {
      write_back();
      first_ = &entry;
    }
    medium_.put(entry.pages, pages);
    ++count_;
  }
  // Writes back the last run of entries. Call it before the fence.
  void write_back(Site site = Site::here()) {
    if (count_ != 0) medium_.write_back(first_, std::exchange(count_, 0) * sizeof *first_, site);
  }

 private:
  Pool& medium_;
  arckfs_entry* first_ = nullptr;
  size_t count_ = 0;
};

// How many index pages it takes to describe the first `count` pages of a run that has none.
size_t index_pages_missing(const Run& run, PageIndex count);

// To change the index or the count, the caller holds the file's lock, or that of the directory's
// table. It has made sure of the pages that it takes.
class FilePages {
 public:
  explicit FilePages(const FileScope& scope)
      : FilePages(scope, scope.node, scope.token, scope.lease()) {}
  // For a directory in the scope's set, under that lease; or, by default, for a new file.
  FilePages(const WriteScope& scope, Node& node, Token token = for_new_file(kNoToken),
            Lease lease = {0, kNoToken})
      : scope_(scope),
        node_(node),
        token_(token),
        holder_(lease.holder()),
        copies_on_write_(lease.copies_on_write() && !is_for_new_file(token)) {}

  // If so, a verified index or directory page must be copied before it is changed: see PageCopies.
  bool copies_on_write() const { return copies_on_write_; }
  bool may_store_to(const arckfs_entry& entry) const {
    if (!copies_on_write_) return true;
    const PageNumber page = scope_.call.pool.page_at(&entry);
    return page == page_of(node_.inode) || is_added(page);
  }

  // Takes a page from the client's supply, for the data at that offset.
  PageSupply::Page take(uint64_t offset) const {
    PageSupply::Page page{scope_.pages().take_striped(offset / kPageBytes), true};
    if (page.number == 0) page = scope_.pages().take();
    note_added(page.number);
    return page;
  }
  // Remembers that the page was added under this lease. It is then in no checkpoint and no
  // snapshot, so it can be changed without a copy, and reused as soon as it is dropped.
  void note_added(PageNumber page) const {
    if (is_for_new_file(token_)) return;
    scope_.call.client.added_under.at(page).store(token_, std::memory_order_release);
  }
  bool is_added(PageNumber page) const {
    return is_for_new_file(token_) || scope_.call.client.added_under.get(page) == token_;
  }
  // The file is losing this page. Numbers that are not those of pages are ignored.
  void drop(PageNumber page) const { scope_.call.worker.dropped.push_back(page); }
  // Releases the dropped pages, once nothing durable points to them. Those that were added can be
  // reused at once; the verifier frees the rest.
  void release_dropped() const;
  // Members of a trust group keep one count between them, in the inode page.
  void count_data_pages(int64_t more) const {
    if (holder_ == ARCKFS_TRUST_GROUP) [[unlikely]] {
      return scope_.medium().put(inode().tally, load_once(inode().tally) + more);
    }
    node_.data_pages = node_.data_pages + more;
  }

  // As run_at(), but adds any index pages that are missing on the way.
  Run make_run(PageIndex index) const;
  // Durably removes every page from `first` on, and releases them. The index pages that describe
  // `first` have been copied, if need be.
  void remove_from(PageIndex first, bool and_xattrs = false) const;

 private:
  friend class PageCopies;

  arckfs_inode_page& inode() const { return scope_.call.client.inode_page(node_); }

  const WriteScope& scope_;
  Node& node_;
  const Token token_;
  const arckfs_holder holder_;
  const bool copies_on_write_;
};

}  // namespace arckfs_internal::libfs
