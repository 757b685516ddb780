#include "verifier/settle/verdict.h"

#include <limits>

#include "corestate/base/result.h"

namespace arckfs_internal::verifier {

PageNumber Verdict::take_free_page() {
  const arckfs_extent found = arckfs_find_free(&tables_, 1);
  ARCKFS_CHECK(found.count == 1);
  return PageNumber{found.first};
}

PageNumber Verdict::commit_index_page(InodeNumber inode, const PageNumber& pointer) {
  const PageNumber page = add_page(inode, ARCKFS_INDEX, pointer);
  count_metadata(tables_.inodes[inode], 1);
  commit();
  return page;
}

void Verdict::touch(const arckfs_inode_head& head) {
  const int64_t now = file_time_ns();
  store(head.mtime_ns, now);
  store(head.ctime_ns, now);
}

void Verdict::add_run(const arckfs_journal_record& record) {
  if (!records_.empty()) {
    arckfs_journal_record& last = records_.back();
    if (last.action == record.action && last.role == record.role && last.value == record.value &&
        last.page + last.count == record.page &&
        last.count < std::numeric_limits<decltype(last.count)>::max()) {
      ++last.count;
      return;
    }
  }
  records_.push_back(record);
}

void Verdict::store_bytes(const void* to, const void* from, size_t bytes) {
  const auto* in = static_cast<const char*>(from);
  for (auto at = reinterpret_cast<uintptr_t>(to); bytes != 0;) {
    const auto* word = reinterpret_cast<const uint64_t*>(at & -sizeof(uint64_t));
    const size_t skipped = at % sizeof *word;
    const size_t count = std::min(bytes, sizeof *word - skipped);
    uint64_t value = *word;
    std::memcpy(reinterpret_cast<char*>(&value) + skipped, in, count);
    if (value != *word) {
      arckfs_store_records(&tables_, &records_.emplace_back(), word, &value, sizeof value);
    }
    at += count;
    in += count;
    bytes -= count;
  }
}

void Verdict::commit() {
  ARCKFS_CHECK(arckfs_journal_commit(&tables_, records_.data(), records_.size()) == 0);
  records_.clear();
}

}  // namespace arckfs_internal::verifier
