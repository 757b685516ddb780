#!/usr/bin/env bash
# A library uses the pool and the host before main() and after it, wherever it is in the order.
# shellcheck source=tests/preload/scripts/common.sh
source "$(dirname "$0")/common.sh"

library=$HELPERS/libearly-and-late.so
for order in "$library:$LD_PRELOAD" "$LD_PRELOAD:$library"; do
  LD_PRELOAD=$order /bin/true
  same "early late early late" "$(cat "$M/log" log | paste -s -d ' ')"
  rm "$M/log" log
done
