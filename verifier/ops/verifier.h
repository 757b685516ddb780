// The part of the trusted side that looks inside files. It serves the controller's upcalls: those
// that begin and end write leases as a Settler, and these on files that are settled.
#pragma once

#include "verifier/settle/settler.h"

namespace arckfs_internal::verifier {

class Verifier : public Settler {
 public:
  using Settler::Settler;

  // verifier.cc. Every upcall comes here, and several threads may at once. Returns its result.
  int carry_out(Ledger& ledger, arckfs_upcall& upcall, const arckfs_credentials& who,
                const uint32_t* numbers);

 private:
  // privileged.cc. Checks and makes a change that no client may make by itself. Its verdict also
  // stores `id`, which tells after a crash whether it was made. A directory that grows leaves
  // `reserve` pages free. Returns the negative errno that Linux would, or EAGAIN if a name or an
  // owner is no longer what the client saw.
  int privileged(Ledger& ledger, const arckfs_credentials& who, const arckfs_privileged_op& op,
                 const uint64_t id[2], uint32_t reserve);

  // map.cc. Carries out an order that concerns a mapped file, or the stores made through mappings.
  int map(Ledger& ledger, const arckfs_map_order& order);

  // find.cc. Completes a place in a settled directory: finds the inode of its name, or if it has an
  // inode, a name for that.
  int find(arckfs_place& place) const;
  // Copies out part of a file's path, if `who` could have found it by listing directories.
  int locate(const arckfs_credentials& who, arckfs_location& location) const;
};

}  // namespace arckfs_internal::verifier
