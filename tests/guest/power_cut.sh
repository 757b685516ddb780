#!/usr/bin/env bash
# Kills QEMU in the middle of a workload on two devices, and has the next boot check the pool
# against its ledger.
#
#   power_cut.sh BUILD
set -euo pipefail
seed=${ARCKFS_SEED:-$SRANDOM}
echo "replay with: ARCKFS_SEED=$seed"
RANDOM=$seed
cuts=1
[[ ${ARCKFS_LONG-} != 1 ]] || cuts=10

work=$(mktemp -d -t arckfs-power-cut-XXXXXX) guest=''
trap '[[ -z $guest ]] || kill "$guest"; wait; rm -rf "$work"' EXIT
boot=("$(dirname "$0")/../../scripts/vm.sh" --bare --build "$1" --size 128M --numa
  --nvdimm "$work/pool" --second "$work/ledger" reopening-test --gtest_filter='PowerCut.*')

export ARCKFS_STAGE=first ARCKFS_TEST_ADD=dax1.0
for ((cut = 0; cut < cuts; ++cut)); do
  exec {output}< <(ARCKFS_SEED=$((seed + cut)) exec "${boot[@]}")
  guest=$!
  while read -r -u "$output" line; do
    echo "$line"
    if [[ $line == "cut the power now" ]]; then sleep "0.$RANDOM" && kill "$guest"; fi
    [[ $line != *Failure* ]] || failed=1
  done
  status=0
  wait "$guest" || status=$?
  guest=''
  ((status == 143)) || exit $((status == 0 ? 1 : status))
  [[ ! -v failed ]] || exit 1
  ARCKFS_STAGE=middle
done
ARCKFS_STAGE=last "${boot[@]}"
