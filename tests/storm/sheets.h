// Files that are so large that their verdicts go through the backlog, and last long enough for
// other jobs to run beside them. Writer w has /sheet<w>, and stamps a version all over it in one
// call.
#pragma once

#include "tests/storm/ledger.h"
#include "tests/support/client.h"
#include "tests/support/seed.h"

namespace arckfs_test {

std::string sheet_of(size_t writer);
void make_sheets(const Client& client);

// Takes a write lease, gives every page a shadow, and has the set settled.
void stamp_sheet(const Client& client, Ledger& ledger, size_t writer);
// Throws unless all stamps are the same, and no older than was acknowledged. Its writer is idle.
void check_sheet(const Client& client, const Ledger& ledger, size_t writer);
// Throws if any of a few stamps is older than one before it, or than was acknowledged.
void glance_at_sheet(const Client& client, const Ledger& ledger, size_t writer, Random& random);

}  // namespace arckfs_test
