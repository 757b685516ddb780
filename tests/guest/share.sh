# shellcheck shell=bash
# In the guest, where emulation is slow: runs a seeded share of a program's cases, or in a long run all.

export ARCKFS_SEED=${ARCKFS_SEED:-$SRANDOM}
echo "replay with: ARCKFS_SEED=$ARCKFS_SEED"

is_long() { [[ ${ARCKFS_LONG-} == 1 ]]; }

# one_in N COMMAND...: runs every Nth of a GoogleTest program's cases.
one_in() {
  local shares=$1
  ! is_long || shares=1
  GTEST_TOTAL_SHARDS=$shares GTEST_SHARD_INDEX=$((ARCKFS_SEED % shares)) "${@:2}"
}
