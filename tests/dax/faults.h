// Makes a file look like faulty persistent memory, to the verifier's code in this program.
//
// A poisoned page is in libpmem2's list, cannot be read with pread(), and kills whoever touches it
// through a mapping. The library, and a verifier that it starts, see a sound file.
#pragma once

#include <gmock/gmock.h>

#include <optional>
#include <set>

#include "admin/fsck/fsck.h"
#include "tests/library/fixture.h"

namespace arckfs_test {

struct Faults {
  std::set<uint64_t> poisoned;  // pages of the file
  bool can_clear = true;
  std::optional<uint64_t> unsafe_shutdowns;  // none for a user who cannot read them
  std::string id = "8680-0001";
};

class FaultyPool : public testing::Test {
 protected:
  explicit FaultyPool(const FormatOptions& options) : pool(options) {}
  ~FaultyPool() override;

  // Stops the pool.
  Faults& faults(const std::string& file);
  Faults& faults() { return faults(pool.medium()); }
  // As a verifier does, which then stops or is killed. Says why it was refused, if it was.
  std::string open(bool stops = true) const;
  arckfs_internal::admin::FsckReport fsck(bool repair = false) const;

  TempPool pool;
};

}  // namespace arckfs_test
