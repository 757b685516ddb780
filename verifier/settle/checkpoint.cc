// Checkpoints: copies of a file's metadata pages, chained through the table of owners.
#include <utility>

#include "verifier/settle/settler.h"

namespace arckfs_internal::verifier {
namespace {

// Lists the pages of a settled file that a checkpoint copies. Under the hosted controller a stray
// store can reach even a verified file, so each page is checked to be its own, and the count to be
// the recorded one.
class MetadataList {
 public:
  MetadataList(const Pool& pool, const arckfs_tables& tables, InodeNumber inode,
               arckfs_holder holder)
      : pool_(pool), tables_(tables), inode_(inode), record_(tables.inodes[inode]) {
    add(page_of(inode), ARCKFS_INODE);
    if (arckfs_copies_on_write(&record_, holder)) return;
    walk_index(pool, pool.inode_page(inode), *this);
    sound_ = sound_ && pages_.size() == record_.metadata_pages;
  }

  bool sound() const { return sound_; }
  const std::vector<PageNumber>& pages() const { return pages_; }

  IndexPage* enter(PageNumber page, Subtree) {
    return page != 0 && add(page, ARCKFS_INDEX) ? &pool_.at<IndexPage>(page) : nullptr;
  }

  void entries(std::span<const arckfs_entry> entries, PageIndex) {
    if (!S_ISDIR(record_.mode)) return;
    for (const arckfs_entry& entry : entries) add(home_of(entry.pages), ARCKFS_DIRECTORY);
  }

 private:
  bool add(PageNumber page, arckfs_role role) {
    if (page == 0) return false;
    sound_ = sound_ && arckfs_owns(&tables_, inode_, role, page) &&
             pages_.size() < std::min(record_.metadata_pages, tables_.end);
    if (sound_) pages_.push_back(page);
    return sound_;
  }

  const Pool& pool_;
  const arckfs_tables& tables_;
  const InodeNumber inode_;
  const arckfs_inode_record& record_;
  std::vector<PageNumber> pages_;
  bool sound_ = true;
};

}  // namespace

int Settler::checkpoint(Ledger& ledger, uint32_t record, arckfs_lease_record lease, uint32_t mode) {
  const MetadataList metadata(pool_, tables_, InodeNumber{lease.inode},
                              arckfs_holder_in(lease.terms));
  if (!metadata.sound()) return -EIO;
  if (!ledger.reserve(metadata.pages().size())) return -ENOSPC;

  Verdict verdict(ledger);
  mapped_.note_writer(InodeNumber{lease.inode});
  // Nothing can store through a mapping any more, so after this fsync has nothing to look for.
  if (const uint32_t& unflushed = tables_.inodes[lease.inode].unflushed;
      unflushed != 0 && arckfs_policy_in(lease.terms) != ARCKFS_IN_PLACE) {
    write_back_pages(pool_, pool_.inode_page(InodeNumber{lease.inode}), 0, kMaxFilePages);
    mapped_.forget(InodeNumber{lease.inode});
    verdict.store(unflushed, 0);
  }
  for (const PageNumber original : metadata.pages()) {
    const PageNumber copy = verdict.take_free_page();
    verdict.copy(copy, original);
    verdict.own(copy, ARCKFS_CHECKPOINT, original, std::exchange(lease.checkpoint, copy));
    verdict.store(tables_.owners[original].link, copy);
  }
  verdict.store(tables_.leases[record], lease);
  verdict.store(tables_.inodes[lease.inode].mode, mode);
  verdict.commit();
  return 0;
}

void Settler::for_each_copy(const arckfs_lease_record& lease,
                            const std::function<void(PageNumber, PageNumber)>& visit) const {
  PageNumber copy{lease.checkpoint};
  for (uint32_t left = std::min(tables_.inodes[lease.inode].metadata_pages, tables_.end / 2);
       left != 0 && pool_.usable(copy); --left, copy = PageNumber{tables_.owners[copy].link}) {
    const PageNumber original{tables_.owners[copy].owner};
    if (!pool_.usable(original) || original == copy ||
        tables_.owners[original].owner != lease.inode ||
        arckfs_checkpoint_of(&tables_, original) != copy) {
      return;  // damage, which fsck will report
    }
    visit(original, copy);
  }
}

}  // namespace arckfs_internal::verifier
