#!/usr/bin/env bash
# Installs what is missing, builds, and runs the tests.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=tests/programs/fetch.sh
source tests/programs/fetch.sh

usage() {
  cat <<'END'
usage: scripts/test.sh [--long] [PART...]

  --long       random and exhaustive tests do their full share, and on every kernel

Runs these parts, or those that are named:

  host         all that needs no module, in the release build
  guest        the module's tests, in QEMU
  asan-ubsan   the concurrent tests and the fuzzers, under those sanitizers
  tsan         the concurrent tests, under ThreadSanitizer

This part of "host" can also be named:

  attacks      the attack suite alone, showing each verdict

Without --long, each sanitizer runs a seeded half of its tests.
A part's whole output is kept in PART.log, in its build folder; it says why a test skipped.
END
}

timeout_seconds=300 parts=()
for argument; do
  case $argument in
    -h | --help) usage && exit ;;
    --long)
      export ARCKFS_LONG=1
      timeout_seconds=$((30 * 24 * 3600)) # ctest has no way to say "none"
      ;;
    host | guest | asan-ubsan | tsan | attacks) parts+=("$argument") ;;
    *) die "unknown argument $argument; try --help" ;;
  esac
done
((${#parts[@]} > 0)) || parts=(host guest asan-ubsan tsan)

export ARCKFS_SEED=${ARCKFS_SEED:-$((SRANDOM / 2))}

# GCC 12's sanitizers cannot start where the kernel randomises addresses widely. A container may
# forbid turning that off.
fixed_addresses=(setarch --addr-no-randomize)
"${fixed_addresses[@]}" true 2>/dev/null || fixed_addresses=()

# From CTest's log: images by operation, kills, attacks by rule, and the fuzzers' inputs.
print_counts() {
  sed -nE '/ Test: (PowerCut|KillStorm|Attacks|Fuzz)\./,/^<end of output>/{
    s/.* Test: /\n/p
    /^ +[[:alnum:]]|kills, with|^Done /p
  }'
}

# From CTest's report.
count_results() {
  grep -o '<testcase .*' | awk '{ ++n[/status="run"/ ? "passed" : /status="fail"/ ? "failed" : "skipped"] }
    END { printf "%d passed, %d failed, %d skipped", n["passed"], n["failed"], n["skipped"] }'
}

run_part() {
  local preset=$1 folder=build-$1 target=concurrent-tests wrapper=("${fixed_addresses[@]}")
  local choice=() status=0 jobs
  jobs=$(nproc)
  # Many tests spend time waiting, but an emulator does not.
  [[ $1 == guest ]] || ((++jobs))
  case $1 in
    host)
      choice=(--label-exclude guest)
      fetch_programs &
      ;;&
    guest) choice=(--label-regex guest) ;;&
    host | guest) preset=release folder=build target=all wrapper=() ;;
    *) [[ ${ARCKFS_LONG-} == 1 ]] || choice=(--tests-information "$((ARCKFS_SEED % 2 + 1)),,2") ;;
  esac
  configure "$preset" && "${wrapper[@]}" cmake --build --preset "$preset" --target "$target" || status=$?
  wait
  ((status == 0)) || return "$status"
  "${wrapper[@]}" ctest --preset "$preset" --parallel "$jobs" --timeout "$timeout_seconds" \
    --output-junit "$1.xml" "${choice[@]}" || status=$?
  summary+=("$1: $(count_results <"$folder/$1.xml")")
  cp "$folder/Testing/Temporary/LastTest.log" "$folder/$1.log"
  [[ ${ARCKFS_LONG-} != 1 ]] || print_counts <"$folder/$1.log"
  return "$status"
}

show_attacks() {
  configure release && cmake --build --preset release --target arckfs-attacks && build/bin/arckfs-attacks
}

check_machine
install_packages build test
[[ " ${parts[*]} " != *" guest "* ]] || install_packages guest
failed=() summary=()
for part in "${parts[@]}"; do
  heading "Testing: $part, after $SECONDS s"
  if [[ $part == attacks ]]; then show_attacks; else run_part "$part"; fi || failed+=("$part")
done
heading "Results, after $SECONDS s, with ARCKFS_SEED=$ARCKFS_SEED"
printf '%s\n' "${summary[@]}"
((${#failed[@]} == 0)) || die "failures in: ${failed[*]}"
