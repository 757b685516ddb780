#include "admin/badpages/poison_records.h"

#include "corestate/base/hash.h"

namespace arckfs_internal::admin {
namespace {

constexpr uint64_t kCleared = 1;
constexpr uint64_t kFill = ~uint64_t{0};
using PageWords = std::array<uint64_t, kPageBytes / sizeof kFill>;

uint64_t check_of(const arckfs_poison_record& record) {
  return checksum(&record, offsetof(arckfs_poison_record, check)) & ~kCleared;
}

std::vector<arckfs_extent> runs_of(const verifier::Pages& pages) {
  std::vector<arckfs_extent> runs;
  for (const PageNumber page : pages) {
    if (runs.empty() || runs.back().first + runs.back().count != page) runs.push_back({page, 0});
    ++runs.back().count;
  }
  return runs;
}

}  // namespace

std::span<arckfs_poison_record> PoisonRecords::records() const {
  return {&pool_.at<arckfs_poison_record>(PageNumber{ARCKFS_POISON_RECORD_PAGES}),
          (ARCKFS_FIRST_USABLE - ARCKFS_POISON_RECORD_PAGES) * kPageBytes /
              sizeof(arckfs_poison_record)};
}

bool PoisonRecords::is_valid(const arckfs_poison_record& record) const {
  return record.count != 0 && (record.check & ~kCleared) == check_of(record) &&
         record.first >= pool_.first() && uint64_t{record.first} + record.count <= geometry_.pages;
}

verifier::Pages PoisonRecords::recorded(bool even_if_cleared) const {
  verifier::Pages pages;
  for (const arckfs_poison_record& record : records()) {
    if (!is_valid(record) || ((record.check & kCleared) != 0 && !even_if_cleared)) continue;
    for (uint32_t i = 0; i < record.count; ++i) pages.insert(PageNumber{record.first + i});
  }
  return pages;
}

// The tables go first, since they say what the other pages held.
Status PoisonRecords::make_safe(const verifier::Pages& poisoned, const ClearPoison& clear) {
  RETURN_IF_FAILED(add(poisoned));
  RETURN_IF_FAILED(fill(clear, true));
  verifier::Pages copies;  // that the journal is about to make of poisoned pages
  const verifier::Pages known = recorded(false);
  for (const arckfs_journal_record& record : pending_verdict(pool_, geometry_)) {
    if (record.action == ARCKFS_DO_COPY && pool_.usable(record.page) &&
        known.contains(PageNumber(record.value))) {
      copies.insert(PageNumber{record.page});
    }
  }
  RETURN_IF_FAILED(add(copies));
  return fill(clear, false);
}

Status PoisonRecords::add(const verifier::Pages& pages) {
  verifier::Pages added = pages;
  for (const PageNumber page : recorded(false)) added.erase(page);
  auto slot = records().begin();
  for (const bool tables : {false, true}) {
    const auto edge = added.lower_bound(pool_.end());
    for (const arckfs_extent run : runs_of(tables ? verifier::Pages(edge, added.end())
                                                  : verifier::Pages(added.begin(), edge))) {
      slot = std::find_if(slot, records().end(), [&](auto& record) { return !is_valid(record); });
      if (slot == records().end()) return Failure{ENOSPC, "it is poisoned in too many places"};
      arckfs_poison_record record{run.first, run.count, 0};
      record.check = check_of(record);
      pool_.copy(&*slot, &record, sizeof record);
    }
  }
  pool_.fence();  // once they are cleared, nothing else knows of them
  return kOk;
}

Status PoisonRecords::fill(const ClearPoison& clear, bool tables) {
  PageWords filled;
  filled.fill(kFill);
  const auto must_be_zero = [&](PageNumber page) {
    return !pool_.usable(page) ||
           ((&pool_.at<arckfs_owner>(PageNumber{geometry_.owners}))[page].role == ARCKFS_FREE &&
            !arckfs_test_bit(&pool_.at<uint64_t>(PageNumber{geometry_.bitmaps}), page));
  };
  for (arckfs_poison_record& record : records()) {
    if (!is_valid(record) || (record.check & kCleared) != 0 ||
        pool_.usable(record.first) == tables) {
      continue;
    }
    RETURN_IF_FAILED(clear(PageNumber{record.first}, record.count));
    for (PageNumber page{record.first}; page < record.first + record.count; ++page) {
      must_be_zero(page) ? pool_.zero(&pool_.at(page), kPageBytes)
                         : pool_.copy(&pool_.at(page), filled.data(), kPageBytes);
    }
    pool_.fence();
    pool_.store(record.check, record.check | kCleared);
  }
  pool_.fence();  // or a second repair would fill what recovery has put back
  return kOk;
}

void PoisonRecords::forget() {
  pool_.zero(records().data(), records().size_bytes());
  pool_.fence();
}

// No line of sound metadata starts with kFill.
bool is_still_filled(const Pool& pool, PageNumber page) {
  const PageWords& words = pool.at<PageWords>(page);
  for (size_t at = 0; at < words.size(); at += kLineBytes / sizeof kFill) {
    if (words[at] == kFill) return true;
  }
  return false;
}

std::vector<arckfs_journal_record> pending_verdict(const Pool& pool,
                                                   const arckfs_geometry& geometry) {
  const arckfs_state& state = pool.at<arckfs_state>(PageNumber{geometry.state});
  std::vector<arckfs_journal_record> records;
  const auto add = [&](uint32_t first_page, uint32_t pages, uint64_t from, uint64_t to) {
    if (from >= to || to > pages * kPageBytes / sizeof(arckfs_journal_record)) return;
    const auto* const all = &pool.at<arckfs_journal_record>(PageNumber{first_page});
    records.insert(records.end(), all + from, all + to);
  };
  add(geometry.journal, geometry.journal_pages, 0, state.journal & ~ARCKFS_JOURNAL_FREEING);
  // Its pages are zeroed next, so a copy that it lists has been made.
  if ((state.journal & ARCKFS_JOURNAL_FREEING) != 0) {
    std::erase_if(records, [](const auto& record) { return record.action == ARCKFS_DO_COPY; });
  }
  add(geometry.backlog, geometry.backlog_pages, state.backlog_done, state.backlog);
  return records;
}

}  // namespace arckfs_internal::admin
