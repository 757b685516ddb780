// The lives of a storm's processes. Any error from the pool, or broken promise, throws.
#pragma once

#include "tests/storm/ledger.h"
#include "tests/support/temp_pool.h"

namespace arckfs_test {

void prepare_pool(const TempPool& pool);
// Works until the storm is over, carrying on from where the last process in that role died. The
// first kWriters roles write; the others read. The odd ones run on FPFS.
void work(const TempPool& pool, Ledger& ledger, size_t role, uint64_t seed);
// Checks everything in the pool against the ledger, once no worker is left.
void audit(const TempPool& pool, Ledger& ledger);

}  // namespace arckfs_test
