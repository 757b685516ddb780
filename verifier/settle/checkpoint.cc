// Checkpoints: copies of a file's metadata pages, chained through the table of owners.
#include "verifier/ops/verifier.h"

namespace arckfs_internal {
namespace {

// A verified file is sound. Under the hosted controller a stray store can still reach it, so each
// page is checked to be its own, and the count to be the recorded one.
class MetadataList {
 public:
  MetadataList(const Pool& pool, const arckfs_tables& tables, InodeNumber inode)
      : pool_(pool), tables_(tables), inode_(inode), record_(tables.inodes[inode]) {
    const auto& page = pool.at<arckfs_inode_page>(inode);
    add(inode, ARCKFS_INODE);
    add_entries(page.direct);
    for_each_subtree([&](Subtree tree) {
      add_subtree(page.subtrees[tree.number], tree.height);
      return sound_;
    });
  }

  bool sound() const { return sound_ && pages_.size() == record_.metadata_pages; }
  const std::vector<PageNumber>& pages() const { return pages_; }

 private:
  bool add(PageNumber page, arckfs_role role) {
    if (page == 0) return false;
    sound_ = sound_ && arckfs_owns(&tables_, inode_, role, page) &&
             pages_.size() < std::min(record_.metadata_pages, tables_.end);
    if (sound_) pages_.push_back(page);
    return sound_;
  }

  void add_entries(std::span<const arckfs_entry> entries) {
    if (!S_ISDIR(record_.mode)) return;
    for (const arckfs_entry& entry : entries) add(home_of(entry.pages), ARCKFS_DIRECTORY);
  }

  void add_subtree(PageNumber page, int height) {
    if (!add(page, ARCKFS_INDEX)) return;
    if (height == 1) return add_entries({&pool_.at<arckfs_entry>(page), ARCKFS_LEAF_ENTRIES});
    for (const PageNumber child : std::span(&pool_.at<uint32_t>(page), ARCKFS_BRANCH_ENTRIES)) {
      add_subtree(child, height - 1);
    }
  }

  const Pool& pool_;
  const arckfs_tables& tables_;
  const InodeNumber inode_;
  const arckfs_inode_record& record_;
  std::vector<PageNumber> pages_;
  bool sound_ = true;
};

}  // namespace

int Verifier::checkpoint(uint32_t record, arckfs_lease_record lease, uint32_t mode) {
  const MetadataList metadata(pool_, tables_, lease.inode);
  if (!metadata.sound()) return -EIO;
  if (!arckfs_has_free(&tables_, metadata.pages().size())) return -ENOSPC;

  Verdict verdict(tables_);
  mapped_.note_writer(lease.inode);
  // Nothing can store through a mapping any more, so after this fsync has nothing to look for.
  if (const uint32_t& unflushed = tables_.inodes[lease.inode].unflushed;
      unflushed != 0 && (lease.terms & ARCKFS_TERM_MAPPED) == 0) {
    write_back_pages(pool_, pool_.at<arckfs_inode_page>(lease.inode), 0, kMaxFilePages);
    mapped_.forget(lease.inode);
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

void Verifier::for_each_copy(const arckfs_lease_record& lease,
                             const std::function<void(PageNumber, PageNumber)>& visit) const {
  PageNumber copy = lease.checkpoint;
  for (uint32_t left = std::min(tables_.inodes[lease.inode].metadata_pages, tables_.end / 2);
       left != 0 && pool_.usable(copy); --left, copy = tables_.owners[copy].link) {
    const PageNumber original = tables_.owners[copy].owner;
    if (!pool_.usable(original) || original == copy ||
        tables_.owners[original].owner != lease.inode ||
        arckfs_checkpoint_of(&tables_, original) != copy) {
      return;  // damage, which fsck will report
    }
    visit(original, copy);
  }
}

}  // namespace arckfs_internal
