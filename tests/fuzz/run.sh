#!/usr/bin/env bash
# run.sh FUZZER TARGET [RUNS]: a short seeded run, or ten minutes with ARCKFS_LONG=1. An input that
# fails is left in the working directory.
set -euo pipefail

length=(-runs="${3:-200}")
if [[ ${ARCKFS_LONG:-} == 1 ]]; then length=(-max_total_time=600); fi
seed=$((${ARCKFS_SEED:-$RANDOM} % 2147483647 + 1))
echo "to replay: ARCKFS_SEED=$((seed - 1))"
ARCKFS_FUZZ=$2 exec "$1" -seed="$seed" -max_len=1024 -len_control=0 -timeout=60 \
  -print_final_stats=1 "${length[@]}"
