#!/usr/bin/env bash
# Another allocator makes system calls with its own locks held, at start-up and around fork.
# shellcheck source=tests/preload/scripts/common.sh
source "$(dirname "$0")/common.sh"

jemalloc=libjemalloc.so.2
[[ -z $(LD_PRELOAD=$jemalloc /bin/true 2>&1) ]] || skip "jemalloc is not installed"

for order in "$jemalloc:$LD_PRELOAD" "$LD_PRELOAD:$jemalloc"; do
  LD_PRELOAD=$order LC_ALL=C.UTF-8 MALLOC_CONF=background_thread:true bash -ec '
    cd "$M"
    seq 200000 >numbers
    sort --parallel=2 -rn -S 1M -T . numbers >sorted
    (head -n 1 sorted >top)'
  same 200000 "$(<"$M/top")"
  LD_PRELOAD=$order LC_ALL=C.UTF-8 "$TESTS" --gtest_brief \
    --gtest_filter=Signals.AHandlerMayWriteTheFileThatIsBeingWritten
  test -s "$M/log"
done
