#include "verifier/settle/verdict.h"

namespace arckfs_internal::verifier {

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
        last.page + last.count == record.page && last.count < ARCKFS_STEP_RUN) {
      ++last.count;
      return;
    }
  }
  records_.push_back(record);
}

void Verdict::change(arckfs_action action, const uint64_t& word, uint64_t value) {
  arckfs_store_records(&tables_, &records_.emplace_back(), &word, &value, sizeof value);
  records_.back().action = action;
}

void Verdict::store_bytes(const void* to, const void* from, size_t bytes) {
  const auto* in = static_cast<const char*>(from);
  for (auto at = reinterpret_cast<uintptr_t>(to); bytes != 0;) {
    const auto* word = reinterpret_cast<const uint64_t*>(at & -sizeof(uint64_t));
    const size_t skipped = at % sizeof *word;
    const size_t count = std::min(bytes, sizeof *word - skipped);
    const uint64_t old = load_once(*word);
    uint64_t value = old;
    std::memcpy(reinterpret_cast<char*>(&value) + skipped, in, count);
    if (value != old) {
      change(ARCKFS_DO_STORE, *word, value);
      records_.back().role = ~(((1U << count) - 1) << skipped);  // the bytes that it spares
    }
    at += count;
    in += count;
    bytes -= count;
  }
}

void Verdict::commit() {
  ledger_.commit(records_);
  records_.clear();
}

}  // namespace arckfs_internal::verifier
