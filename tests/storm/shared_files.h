// The files that every process of a storm uses at once.
//
//   /regions      each writer overwrites a range; neighbours share a cache line
//   /log          all writers append records
//   /0/edition<w> writer w replaces it by renaming a draft from another directory
#pragma once

#include "tests/storm/ledger.h"
#include "tests/support/client.h"

namespace arckfs_test {

class SharedFiles {
 public:
  static void set_up(const Client& client);
  SharedFiles(const Client& client, Ledger& ledger);

  void overwrite(size_t writer);
  void append(size_t writer);
  void publish(size_t writer);

  // Each throws unless what it reads is whole, and has all that was acknowledged before it began.
  void check_region(size_t writer) const;
  void check_edition(size_t writer) const;
  void check_log();

 private:
  const Client& client_;
  Ledger& ledger_;
  arck::File regions_;
  arck::File log_;
  off_t log_checked_ = 0;
  std::array<uint64_t, kWriters> next_record_{};
};

}  // namespace arckfs_test
