// Checks a whole pool, with the checks that the verifier makes at a hand-off.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "corestate/base/numbers.h"
#include "corestate/base/result.h"
#include "corestate/format/format.h"
#include "corestate/medium/persistence.h"
#include "verifier/engine.h"

namespace arckfs_internal::admin {

inline constexpr size_t kProblemsListed = 1000;

struct FsckReport {
  std::vector<std::string> problems;  // one line each; the first thousand
  uint64_t problem_count = 0;         // zero for a clean pool
  bool repaired = false;              // the problems were found, and are gone
  std::vector<std::string> notes{};   // what is no problem of structure, such as data that is lost
  uint64_t bad_pages = 0;             // that poison has ever put out of use
  uint64_t files_with_losses = 0;
  uint64_t files_in_lost_and_found = 0;
  uint64_t files = 0;
  uint64_t directories = 0;
  uint64_t bytes_used = 0;
  uint64_t bytes_total = 0;
};

struct FsckOptions {
  bool repair = false;
  // Told of each stage and the fraction of it that is done, by one thread at a time.
  std::function<void(const char* stage, double done)> progress = nullptr;
  // Spares the reading of a free page, for a caller that has watched every store to the pool.
  std::function<bool(uint32_t page)> known_zero = nullptr;
  // For check_memory(): the pages that must not be touched until clear() has been called on them.
  std::vector<PageNumber> poisoned{};
  std::function<Status(PageNumber first, uint32_t count)> clear = nullptr;
  // For check_memory() too: the tables may have lost lines, so they cannot say what is safe to mark
  // as bad.
  bool suspect = false;
  // Told of each rollback that recovery makes.
  std::function<void(const arckfs_rollback_record&)> on_rollback = nullptr;
};

// Stops an idle verifier, marks poisoned pages as bad, and finishes any recovery, as opening the
// pool would; changes nothing else unless asked to repair. It reads the disk, and not the page
// cache. Fails with EBUSY while programs are attached.
Result<FsckReport> check_pool(const std::string& path, const FsckOptions& options = {});

// The same, of a pool that is mapped and out of service.
Result<FsckReport> check_memory(std::byte* base, const arckfs_superblock& superblock,
                                Persistence mode, const FsckOptions& options);

// The check itself, of a pool that has been recovered and has no clients.
FsckReport check_settled(verifier::Engine& engine, const FsckOptions& options = {});

}  // namespace arckfs_internal::admin
