// Makes poisoned pages safe for a repair to touch. Each run of them gets a poison record in the
// pool, is then cleared, and is then filled with bytes that no check passes. The records stay until
// every loss has been marked, so a repair that is cut short never leaves lost data looking sound.
#pragma once

#include <functional>
#include <span>

#include "corestate/device/superblock.h"
#include "verifier/settle/verdict.h"

namespace arckfs_internal::admin {

// Has the device clear the poison in a run of the pool's pages.
using ClearPoison = std::function<Status(PageNumber first, uint32_t count)>;

class PoisonRecords {
 public:
  PoisonRecords(Pool& pool, const arckfs_geometry& geometry) : pool_(pool), geometry_(geometry) {}

  // The pages that an unfinished repair has recorded.
  verifier::Pages recorded(bool even_if_cleared = true) const;
  // Records these pages too, and then clears and fills every recorded page that has not been.
  Status make_safe(const verifier::Pages& poisoned, const ClearPoison& clear);
  // Erases the records, durably. Every loss has been marked.
  void forget();

 private:
  std::span<arckfs_poison_record> records() const;
  bool is_valid(const arckfs_poison_record& record) const;
  // Durably records those of the pages that have no record waiting to be cleared.
  Status add(const verifier::Pages& pages);
  // Clears and fills the waiting runs: either those in the tables, or the rest.
  Status fill(const ClearPoison& clear, bool tables);

  Pool& pool_;
  const arckfs_geometry& geometry_;
};

// Whether a recorded page that held metadata still has the filling. Recovery may have put it back.
bool is_still_filled(const Pool& pool, PageNumber page);

// The committed records that may be yet to be applied. The state's page must be readable.
std::vector<arckfs_journal_record> pending_verdict(const Pool& pool,
                                                   const arckfs_geometry& geometry);

}  // namespace arckfs_internal::admin
