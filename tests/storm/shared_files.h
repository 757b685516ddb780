// The files that every process of a storm uses at once.
//
//   /regions      each writer overwrites or patches a range; neighbours share a cache line.
//                 Each has a mark there too, which it stores through a mapping
//   /log          all writers append records
//   /0/edition<w> writer w replaces it by renaming a draft from another directory, or by KVFS
#pragma once

#include <arckfs/kvfs.hpp>
#include <arckfs/mman.hpp>
#include <deque>

#include "tests/storm/ledger.h"
#include "tests/support/edits.h"

namespace arckfs_test {

class SharedFiles {
 public:
  static void set_up(const Client& client);
  SharedFiles(const Client& client, Ledger& ledger);

  void overwrite(size_t writer);
  void append(size_t writer);
  void publish(size_t writer);
  // Maps /regions, or ends the mapping that it has.
  void toggle_mapping(size_t writer);

  // Each throws unless what it reads is whole, and has all that was acknowledged before it began.
  void check_region(size_t writer) const;
  void check_edition(size_t writer) const;
  void get_edition(size_t writer) const;  // by KVFS
  void check_log();
  // The same through snapshots. It keeps the last few, and throws if one has changed.
  void peek_at_region(size_t writer);
  void peek_at_edition(size_t writer);

 private:
  std::string keep(arck::Snapshot snapshot);

  const Client& client_;
  Ledger& ledger_;
  arck::File regions_;
  arck::Mapping mapping_;
  arck::File log_;
  arck::Kv editions_;
  off_t log_checked_ = 0;
  std::array<uint64_t, kWriters> next_record_{};
  std::deque<std::pair<arck::Snapshot, std::string>> snapshots_;
};

}  // namespace arckfs_test
