#include "verifier/settle/mapped_stores.h"

#include "corestate/base/hash.h"
#include "corestate/views/index.h"
#include "verifier/settle/verdict.h"

namespace arckfs_internal::verifier {
namespace {

// Everyone waits while a file is read, so the commoner the occasion, the smaller the file.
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

bool MappedStores::must_touch_at_mapping(InodeNumber inode, bool is_mapped_writable) {
  const auto [at, is_new] = files_.try_emplace(inode);
  File& file = at->second;
  if (!is_new && file.mapped) return !file.digest;
  file = {true, digest_of(inode, kMostPagesAtMapping)};
  // What an earlier verifier knew of the stores of others is lost.
  return is_mapped_writable || !file.digest;
}

void MappedStores::update_times(InodeNumber inode, bool is_mapped_writable) {
  if (tables_.inodes[inode].unflushed == 0) return;
  File& file = files_[inode];
  if (!file.mapped) return;
  const bool is_small = tables_.inodes[inode].data_pages <= kMostPagesAtEachSync;
  const std::optional<uint64_t> now =
      file.digest || is_small ? digest_of(inode, kMostPagesEver) : std::nullopt;
  const bool changed = !file.digest || now != file.digest;
  const bool goes_on = is_small || (!changed && file.readings + 1 < kMostReadings);
  file = {is_mapped_writable, goes_on ? now : std::nullopt, file.readings + 1};
  if (!changed) return;

  Verdict verdict(tables_);
  verdict.touch(pool_.at<arckfs_inode_head>(page_of(inode)));
  verdict.commit();
}

void MappedStores::note_time_set(InodeNumber inode) {
  const auto at = files_.find(inode);
  if (at != files_.end() && at->second.mapped) {
    at->second = {true, digest_of(inode, kMostPagesEver)};
  }
}

void MappedStores::note_writer(InodeNumber inode) {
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
  for (PageNumber page{tables_.usable}; tables_.set_bits[ARCKFS_MAP_GRANTED] != 0; ++page) {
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
  for (InodeNumber inode{tables_.usable}; !knows_all_ && inode < tables_.end; ++inode) {
    if (is_unflushed(inode)) files_.try_emplace(inode);
  }
  knows_all_ = true;
  for (const auto& [inode, file] : files_) {
    if (!is_unflushed(inode)) continue;
    write_back_pages(pool_, pool_.inode_page(inode), 0, kMaxFilePages);
  }
  absl::erase_if(files_, [](const auto& entry) { return !entry.second.mapped; });
  write_back_times();
  pool_.fence();
}

}  // namespace arckfs_internal::verifier
