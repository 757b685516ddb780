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

uint32_t Verdict::damage_to(PageNumber page) const {
  const uint32_t stored = page != 0 ? tables_.owners[page].checksum : 0;
  if (stored == 0) return 0;
  return stored ^
         page_checksum(&ledger_.pool().at(PageNumber{arckfs_verified_page(&tables_, page)}));
}

void Verdict::sum(PageNumber page, PageNumber original) { summed_[page] = damage_to(original); }

// Each page is summed as a private copy, to which the verdict's records for it are applied.
void Verdict::add_checksums() {
  const Pool& pool = ledger_.pool();
  std::vector<arckfs_journal_record> changes;
  for (const arckfs_journal_record& record : records_) {
    const PageNumber page{record.page};
    const bool stores = record.action == ARCKFS_DO_STORE;
    if ((!stores && record.action != ARCKFS_DO_COPY) || !pool.usable(page)) continue;
    if (!summed_.contains(page)) {
      if (!stores || tables_.owners[page].checksum == 0) continue;
      sum(page, page);
    }
    changes.push_back(record);
  }
  std::ranges::stable_sort(changes, {}, &arckfs_journal_record::page);
  auto next = changes.begin();
  for (const auto& [page, damage] : summed_) {
    using Words = std::array<uint64_t, kPageBytes / sizeof(uint64_t)>;
    Words copy;
    const Words* image = &pool.at<Words>(page);
    for (; next != changes.end() && next->page == page; ++next) {
      if (image != &copy) copy = *std::exchange(image, &copy);
      if (next->action == ARCKFS_DO_COPY) {
        copy = pool.at<Words>(PageNumber(next->value));
      } else {
        uint64_t& word = copy[next->count / sizeof(uint64_t)];
        word = arckfs_word_after(word, &*next);
      }
    }
    store(tables_.owners[page].checksum, page_checksum(image) ^ damage);
  }
  summed_.clear();
}

// An index is marked as incomplete by the verdict that makes it so.
IndexUpdate& Verdict::update_index_of(InodeNumber directory) {
  for (IndexUpdate& update : std::span(updates_).last(std::min<size_t>(2, updates_.size()))) {
    if (update.directory() == directory) return update;
  }
  IndexUpdate& update = updates_.emplace_back(ledger_, directory);
  if (const arckfs_name_index* root = update.root()) store(root->complete, 0);
  return update;
}

void Verdict::commit() {
  add_checksums();
  ledger_.commit(records_);
  records_.clear();
  for (IndexUpdate& update : std::exchange(updates_, {})) update.carry_out();
}

}  // namespace arckfs_internal::verifier
