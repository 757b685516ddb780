// Poisoned pages that a repair must be able to touch. Each is noted in the pool, then cleared, and
// then filled with bytes that no check passes. The notes stay until every loss has been marked, so
// a repair that is cut short never leaves lost data looking sound.
#pragma once

#include <absl/container/btree_set.h>

#include <functional>
#include <span>

#include "corestate/device/superblock.h"

namespace arckfs_internal {

using Pages = absl::btree_set<PageNumber>;
// Makes a run of the pool's pages safe to touch.
using ClearPoison = std::function<Status(PageNumber first, uint32_t count)>;

class Wounds {
 public:
  Wounds(Pool& pool, const arckfs_geometry& geometry) : pool_(pool), geometry_(geometry) {}

  // Those that an unfinished repair has noted.
  Pages noted() const { return noted(true); }
  // Adds these to them, and clears and fills all that have not been.
  Status dress(const Pages& poisoned, const ClearPoison& clear);
  void forget();

 private:
  std::span<arckfs_wound> notes() const;
  Pages noted(bool even_if_cleared) const;
  bool is_valid(const arckfs_wound& note) const;
  Status note(const Pages& pages);
  Status fill(const ClearPoison& clear, bool tables);

  Pool& pool_;
  const arckfs_geometry& geometry_;
};

// For a wound that held metadata: false if recovery has since put it back.
bool is_still_filled(const Pool& pool, PageNumber page);

// Which copy a fold must keep, if either is a wound: that one, if it had any current line.
std::optional<bool> must_keep_shadow(const Pages& wounds, const arckfs_entry& entry);

// The records of a verdict that is not wholly applied. The state's page must be readable.
std::span<const arckfs_journal_record> pending_verdict(const Pool& pool,
                                                       const arckfs_geometry& geometry);

}  // namespace arckfs_internal
