#!/usr/bin/env bash
# In the guest: the library's suites on the kernel controller. Emulation is slow, so only a long
# run does them all.
set -euo pipefail
export ARCKFS_TEST_DEVICE=/dev/dax0.0,/dev/dax1.0 ARCKFS_SEED=${ARCKFS_SEED:-$SRANDOM}
echo "replay with: ARCKFS_SEED=$ARCKFS_SEED"
status=0

# share N COMMAND...: runs every Nth of a GoogleTest program's cases.
share() {
  local shares=$1
  [[ ${ARCKFS_LONG-} != 1 ]] || shares=1
  GTEST_TOTAL_SHARDS=$shares GTEST_SHARD_INDEX=$((ARCKFS_SEED % shares)) "${@:2}" || status=1
}

share 1 reopening-test --gtest_filter='Controllers.*'
share 12 library-test --gtest_filter='-*Examples*' # those test the compiler's command lines
share 12 zerocopy-test
share 3 sharing-test
share 1 preload-tests --gtest_filter='Mappings.*'
share 1 placement-test
ARCKFS_TEST_DEVICE=/dev/dax0.0 ARCKFS_TEST_ADD=dax1.0 share 4 differential-test
share 12 concurrent-test
share 1 customfs-test --gtest_filter='OneTree.*'
share 18 customfs-test --gtest_filter='-OneTree.*:Cache.*'
exit "$status"
