#include "verifier/settle/mapped_stores.h"

#include "corestate/base/hash.h"
#include "corestate/views/index.h"
#include "verifier/settle/verdict.h"

namespace arckfs_internal::verifier {
namespace {

// Whoever needs a file waits while it is read, so the commoner the occasion, the smaller the file.
constexpr uint32_t kMostPagesAtEachSync = (1 << 20) / kPageBytes;
constexpr uint32_t kMostPagesAtMapping = (16 << 20) / kPageBytes;
constexpr uint32_t kMostPagesEver = (256 << 20) / kPageBytes;
constexpr uint32_t kMostReadings = 8;  // of a file that is too large to read at each sync

}  // namespace

// A hole and a page of zeros count the same.
std::optional<uint64_t> MappedStores::digest_of(InodeNumber inode, uint32_t most_pages) const {
  if (tables_.inodes[inode].data_pages > most_pages || arckfs_checkpoint_of(&tables_, inode) != 0)
    return {};
  static const uint64_t of_zeros = hash_name(std::string(kPageBytes, '\0'));
  uint64_t digest = 0;
  uint64_t left = 2 * uint64_t{most_pages};
  const auto add = [&](PageIndex index, const arckfs_entry& entry) {
    const PageNumber home = home_of(load_once(entry.pages));
    if (arckfs_owns(&tables_, inode, ARCKFS_DATA, home)) {
      const std::array both{hash_name({&pool_.at<char>(home), kPageBytes}), index};
      if (both[0] != of_zeros) digest += checksum(&both, sizeof both);
    }
    return --left != 0;
  };
  arckfs_inode_page& page = pool_.inode_page(inode);
  const uint64_t size = std::min<uint64_t>(load_once(page.head.size), ARCKFS_MAX_FILE_BYTES);
  for_each_entry(pool_, page, 0, divide_up(size, kPageBytes), add);
  return left != 0 ? std::optional(digest) : std::nullopt;
}

std::optional<MappedStores::File> MappedStores::find(InodeNumber inode) {
  const Guard guard(mutex_);
  const auto at = files_.find(inode);
  return at != files_.end() ? std::optional(at->second) : std::nullopt;
}

void MappedStores::keep(InodeNumber inode, const File& file) {
  const Guard guard(mutex_);
  files_[inode] = file;
}

void MappedStores::forget(InodeNumber inode) {
  const Guard guard(mutex_);
  files_.erase(inode);
}

bool MappedStores::must_touch_at_mapping(InodeNumber inode, bool is_mapped_writable) {
  if (const std::optional<File> known = find(inode); known && known->mapped) return !known->digest;
  const File file{true, digest_of(inode, kMostPagesAtMapping)};
  keep(inode, file);
  // What an earlier verifier knew of the stores of others is lost.
  return is_mapped_writable || !file.digest;
}

void MappedStores::update_times(Ledger& ledger, InodeNumber inode, bool is_mapped_writable) {
  // The file may have been freed since its mapping ended.
  if (arckfs_inode(&tables_, inode) == nullptr || tables_.inodes[inode].unflushed == 0) return;
  const File file = find(inode).value_or(File{});
  if (!file.mapped) return;
  const bool is_small = tables_.inodes[inode].data_pages <= kMostPagesAtEachSync;
  const std::optional<uint64_t> now =
      file.digest || is_small ? digest_of(inode, kMostPagesEver) : std::nullopt;
  const bool changed = !file.digest || now != file.digest;
  const bool goes_on = is_small || (!changed && file.readings + 1 < kMostReadings);
  keep(inode, {is_mapped_writable, goes_on ? now : std::nullopt, file.readings + 1});
  if (!changed) return;

  Verdict verdict(ledger);
  verdict.touch(pool_.at<arckfs_inode_head>(page_of(inode)));
  verdict.commit();
}

void MappedStores::note_time_set(InodeNumber inode) {
  if (const std::optional<File> file = find(inode); file && file->mapped) {
    keep(inode, {true, digest_of(inode, kMostPagesEver)});
  }
}

void MappedStores::note_writer(InodeNumber inode) {
  const Guard guard(mutex_);
  if (const auto at = files_.find(inode); at != files_.end()) at->second.digest.reset();
}

// Times lie in the first line of the inode page. They may be in the cache alone for each file that
// has a writer, and for each that is still new.
void MappedStores::write_back_times() {
  const auto write_back_head = [&](PageNumber page) {
    if (pool_.usable(page)) pool_.write_back(&pool_.at(page), sizeof(arckfs_inode_head));
  };
  for (const arckfs_lease_record& lease : std::span(tables_.leases, tables_.lease_count)) {
    write_back_head(PageNumber{lease.inode});
  }
  for (PageNumber page{tables_.usable};; ++page) {
    page = PageNumber{arckfs_next_bit(&tables_, ARCKFS_MAP_GRANTED, page, true)};
    if (page == tables_.end) break;
    write_back_head(page);
  }
}

void MappedStores::write_back() {
  if (pool_.mode() == Persistence::kMsync) {
    // The kernel knows which pages are dirty.
    pool_.write_back(pool_.base(), pool_.end() * kPageBytes);
    return pool_.fence();
  }
  const auto is_unflushed = [&](InodeNumber inode) {
    const arckfs_inode_record* const record = arckfs_inode(&tables_, inode);
    return record != nullptr && record->unflushed != 0;
  };
  const Guard only_one(writing_back_);
  std::vector<InodeNumber> inodes;
  for (InodeNumber inode{tables_.usable}; !knows_all_ && inode < tables_.end; ++inode) {
    if (is_unflushed(inode)) inodes.push_back(inode);
  }
  knows_all_ = true;
  {
    // Only one that is unmapped by now is done with.
    const Guard guard(mutex_);
    for (const InodeNumber inode : std::exchange(inodes, {})) files_.try_emplace(inode);
    for (const auto& [inode, file] : files_) inodes.push_back(inode);
    absl::erase_if(files_, [](const auto& entry) { return !entry.second.mapped; });
  }
  for (const InodeNumber inode : inodes) {
    if (is_unflushed(inode)) write_back_pages(pool_, pool_.inode_page(inode), 0, kMaxFilePages);
  }
  write_back_times();
  pool_.fence();
}

}  // namespace arckfs_internal::verifier
