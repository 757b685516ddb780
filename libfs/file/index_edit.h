// Changes to the index of a file or directory. The caller has announced `token`, and holds the
// file's lock, or that of the directory's table.
#pragma once

#include "corestate/views/index.h"
#include "libfs/client/call.h"

namespace arckfs_internal {

// Sets entries' pages. Neighbours share a line, which a write-back may evict, so each run of them
// is written back at once.
class EntryStores {
 public:
  explicit EntryStores(Pool& pool) : pool_(pool) {}

  void put(arckfs_entry& entry, uint64_t pages) {
    if (&entry != first_ + count_) {
      write_back();
      first_ = &entry;
    }
    pool_.put(entry.pages, pages);
    ++count_;
  }
  // Must come before the fence.
  void write_back(Site site = Site::here()) {
    if (count_ != 0) pool_.write_back(first_, std::exchange(count_, 0) * sizeof *first_, site);
  }

 private:
  Pool& pool_;
  arckfs_entry* first_ = nullptr;
  size_t count_ = 0;
};

// How many index pages it takes to describe the first `count` pages of a run that has none.
size_t index_pages_missing(const Run& run, PageIndex count);

// Adds any index pages that are missing on the way to `index`. They are in hand.
Run make_run(Call& call, Node& node, uint64_t token, PageIndex index);

// Durably removes every page from `first` on, and releases them.
void cut_index(Call& call, Node& node, uint64_t token, PageIndex first, bool and_xattrs = false);

// After the size has been lowered. A mapped file keeps its pages, and they read as zeros.
void cut_off(Call& call, Node& node, uint64_t token, uint64_t size, uint64_t before);

// In a frozen file, replaces each page of [from, to) that a snapshot may have with a copy. The lock
// of that range is enough. False if the attempt must be made again, with more pages.
[[gnu::noinline]] bool thaw(Call& call, Node& node, uint64_t token, uint64_t from, uint64_t to);
// The same for what a change of size zeroes, now or when the file is settled.
inline bool thaw_for_size(Call& call, Node& node, uint64_t token, uint64_t before,
                          uint64_t after) {
  return thaw(call, node, token, std::min(before, after),
              after < before ? divide_up(after, kPageBytes) * kPageBytes : after);
}

// Zeroes, as of the next fence, what pages the file has in [from, to), which lies past its end.
[[gnu::noinline]] void zero_gap(Call& call, Node& node, uint64_t from, uint64_t to);

}  // namespace arckfs_internal
