#!/usr/bin/env bash
# gdb gives the backtrace of a program in the pool: as it runs, while it waits, and from a core dump.
# shellcheck source=tests/preload/scripts/common.sh
source "$(dirname "$0")/common.sh"

need gdb
loader=$(dirname "$ARCKFS")/../libexec/arckfs-loader
debug() { gdb -batch -nx -ex 'handle SIGSYS SIGBUS nostop noprint pass' "$@" 2>&1; }
has_backtrace() { grep -A3 ' end_deep_inside ' <<<"$1" | grep -q ' main ' || same 'a backtrace' "$1"; }

debug -return-child-result -ex run /bin/true >/dev/null || skip "gdb cannot trace a program here"
cp "$HELPERS"/{loaded-static,loaded-needing,libneeded.so} "$M"
for program in "$M"/loaded-{static,needing}; do
  has_backtrace "$(debug -ex run -ex sharedlibrary -ex bt -ex "gcore $M/core" \
    --args env "$program" abort)"
  has_backtrace "$(debug -ex bt "$loader" "$M/core")"
  has_backtrace "$(debug -ex 'set breakpoint pending on' -ex 'break end_deep_inside' -ex run \
    -ex bt --args env "$program" abort)"

  coproc "$program" wait
  read -r _ <&"${COPROC[0]}"
  waiter=$COPROC_PID
  shown=$(debug -ex bt -p "$waiter") || true
  echo >&"${COPROC[1]}"
  wait "$waiter"
  [[ $shown == *'ptrace: Operation not permitted'* ]] || has_backtrace "$shown"
done
