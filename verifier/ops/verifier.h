// The part of the trusted side that looks inside files. It serves the core's upcalls, which
// controller/core/platform/platform.h describes.
#pragma once

#include <functional>
#include <span>

#include "admin/badpages/poison_records.h"
#include "verifier/checks/checks.h"
#include "verifier/settle/lost_and_found.h"
#include "verifier/settle/mapped_stores.h"
#include "verifier/settle/verdict.h"

namespace arckfs_internal {

class Acceptance;

class Verifier {
 public:
  Verifier(Pool& pool, arckfs_tables& tables)
      : pool_(pool), tables_(tables), seen_(pool.end()), mapped_(pool, tables) {}

  // checkpoint.cc
  int checkpoint(uint32_t record, arckfs_lease_record lease, uint32_t mode);

  // settle.cc
  void replay(uint32_t client, PageNumber log);
  void settle(uint32_t client, const arckfs_credentials& who, std::span<const uint32_t> records,
              bool handoff);

  // orphans.cc
  void adopt(uint32_t client, const arckfs_credentials& who, const arckfs_opened& file);
  void destroy(std::span<const InodeNumber> inodes);
  int name_salvage(InodeNumber& cleared);

  // calls/call.cc
  int call(const arckfs_credentials& who, const arckfs_privileged_op& call, const uint64_t id[2],
           bool may_grow);

  // calls/map.cc
  int map(const arckfs_map_order& order);
  MappedStores& mapped_stores() { return mapped_; }

  // calls/find.cc
  int find(arckfs_place& place) const;
  int locate(const arckfs_credentials& who, arckfs_location& location) const;

  // Empty but in a repair.
  Pages wounds;
  // Set in a hosted pool, where any client with a capability over files calls itself user 0.
  bool anyone_may_be_user_zero = false;
  // Told of each rollback, after it is durable.
  std::function<void(const arckfs_rollback_record&)> on_rollback;
  // Told of each set that has settled. `inode` is one of its files, or zero.
  std::function<void(uint32_t pid, InodeNumber inode, bool handoff, bool rolled_back, int64_t ns)>
      on_settle;

 private:
  // Calls visit(original, copy) for each page of a lease's checkpoint.
  void for_each_copy(const arckfs_lease_record& lease,
                     const std::function<void(PageNumber, PageNumber)>& visit) const;

  // settle.cc
  void end_leases(Verdict& verdict, std::span<const uint32_t> records, bool handoff) const;
  void accept(Acceptance& acceptance, std::span<const uint32_t> records, bool handoff);
  void roll_back(uint32_t client, const arckfs_credentials& who, std::span<const uint32_t> records,
                 bool handoff, Rule rule, InodeNumber culprit);

  // salvage.cc. New files are found before a rollback takes their names, and saved after it.
  struct Stray {
    std::string name;
    CommitWord word;
  };
  std::vector<Stray> find_strays(uint32_t client, std::vector<InodeNumber> directories) const;
  void salvage(uint32_t client, const arckfs_credentials& who, std::span<const Stray> strays);

  Pool& pool_;
  arckfs_tables& tables_;
  PageSet seen_;  // empty between upcalls
  MappedStores mapped_;
};

}  // namespace arckfs_internal
