#include "admin/badpages/poison_records.h"

#include "controller/core/journal/tables.h"
#include "corestate/base/hash.h"
#include "corestate/views/index.h"

namespace arckfs_internal {
namespace {

constexpr uint64_t kCleared = 1;
constexpr uint64_t kFill = ~uint64_t{0};
using PageWords = std::array<uint64_t, kPageBytes / sizeof kFill>;

uint64_t check_of(const arckfs_wound& note) {
  return checksum(&note, offsetof(arckfs_wound, check)) & ~kCleared;
}

std::vector<arckfs_extent> runs_of(const Pages& pages) {
  std::vector<arckfs_extent> runs;
  for (const PageNumber page : pages) {
    if (runs.empty() || runs.back().first + runs.back().count != page) runs.push_back({page, 0});
    ++runs.back().count;
  }
  return runs;
}

}  // namespace

std::span<arckfs_wound> Wounds::notes() const {
  return {&pool_.at<arckfs_wound>(ARCKFS_WOUND_PAGES),
          (ARCKFS_FIRST_USABLE - ARCKFS_WOUND_PAGES) * kPageBytes / sizeof(arckfs_wound)};
}

bool Wounds::is_valid(const arckfs_wound& note) const {
  return note.count != 0 && (note.check & ~kCleared) == check_of(note) &&
         note.first >= pool_.first() && uint64_t{note.first} + note.count <= geometry_.pages;
}

Pages Wounds::noted(bool even_if_cleared) const {
  Pages pages;
  for (const arckfs_wound& note : notes()) {
    if (!is_valid(note) || ((note.check & kCleared) != 0 && !even_if_cleared)) continue;
    for (uint32_t i = 0; i < note.count; ++i) pages.insert(note.first + i);
  }
  return pages;
}

// The tables go first, since they say what the others were.
Status Wounds::dress(const Pages& poisoned, const ClearPoison& clear) {
  Status status = note(poisoned);
  if (status.ok()) status = fill(clear, true);
  if (!status.ok()) return status;
  Pages copies;  // that the journal is about to make of them
  const Pages known = noted(false);
  const bool copying =
      (pool_.at<arckfs_state>(geometry_.state).journal & ARCKFS_JOURNAL_FREEING) == 0;
  for (const arckfs_journal_record& record : pending_verdict(pool_, geometry_)) {
    if (copying && record.action == ARCKFS_DO_COPY && pool_.usable(record.page) &&
        known.contains(record.value)) {
      copies.insert(record.page);
    }
  }
  status = note(copies);
  return status.ok() ? fill(clear, false) : status;
}

Status Wounds::note(const Pages& pages) {
  Pages added = pages;
  for (const PageNumber page : noted(false)) added.erase(page);
  auto place = notes().begin();
  for (const bool tables : {false, true}) {
    const auto edge = added.lower_bound(pool_.end());
    for (const arckfs_extent run :
         runs_of(tables ? Pages(edge, added.end()) : Pages(added.begin(), edge))) {
      place = std::find_if(place, notes().end(), [&](auto& note) { return !is_valid(note); });
      if (place == notes().end()) return Failure{ENOSPC, "it is poisoned in too many places"};
      arckfs_wound note{run.first, run.count, 0};
      note.check = check_of(note);
      pool_.copy(&*place, &note, sizeof note);
    }
  }
  pool_.fence();  // once they are cleared, nothing else knows of them
  return kOk;
}

Status Wounds::fill(const ClearPoison& clear, bool tables) {
  static constexpr auto kFilled = [] {
    PageWords words{};
    words.fill(kFill);
    return words;
  }();
  const auto must_be_zero = [&](PageNumber page) {
    return !pool_.usable(page) ||
           ((&pool_.at<arckfs_owner>(geometry_.owners))[page].role == ARCKFS_FREE &&
            !arckfs_test_bit(&pool_.at<uint64_t>(geometry_.bitmaps), page));
  };
  for (arckfs_wound& note : notes()) {
    if (!is_valid(note) || (note.check & kCleared) != 0 || pool_.usable(note.first) == tables) {
      continue;
    }
    if (Status cleared = clear(note.first, note.count); !cleared.ok()) return cleared;
    for (PageNumber page = note.first; page < note.first + note.count; ++page) {
      must_be_zero(page) ? pool_.zero(&pool_.at(page), kPageBytes)
                         : pool_.copy(&pool_.at(page), kFilled.data(), kPageBytes);
    }
    pool_.fence();
    pool_.store(note.check, note.check | kCleared);
  }
  pool_.fence();  // or a second repair would fill what recovery has put back
  return kOk;
}

void Wounds::forget() {
  pool_.zero(notes().data(), notes().size_bytes());
  pool_.fence();
}

// No line of sound metadata starts with that word.
bool is_still_filled(const Pool& pool, PageNumber page) {
  const PageWords& words = pool.at<PageWords>(page);
  for (size_t at = 0; at < words.size(); at += kLineBytes / sizeof kFill) {
    if (words[at] == kFill) return true;
  }
  return false;
}

std::optional<bool> must_keep_shadow(const Pages& wounds, const arckfs_entry& entry) {
  if (wounds.empty()) return {};
  const bool home = wounds.contains(home_of(entry.pages));
  if (home && ~entry.map != 0) return false;
  if (wounds.contains(shadow_of(entry.pages))) return entry.map != 0;
  return home ? std::optional(true) : std::nullopt;
}

std::span<const arckfs_journal_record> pending_verdict(const Pool& pool,
                                                       const arckfs_geometry& geometry) {
  const uint64_t count = pool.at<arckfs_state>(geometry.state).journal & ~ARCKFS_JOURNAL_FREEING;
  const uint64_t most = geometry.journal_pages * kPageBytes / sizeof(arckfs_journal_record);
  return {&pool.at<arckfs_journal_record>(geometry.journal), count <= most ? count : 0};
}

}  // namespace arckfs_internal
