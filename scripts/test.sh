#!/usr/bin/env bash
# Installs what is missing, builds, and runs the tests: the concurrent ones and the fuzzers under
# the sanitizers, then all the rest in the release build, the module's in a QEMU guest. With --long,
# random and exhaustive tests do their full share, on both kernels, however long that takes.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

case "$*" in
  "") timeout_seconds=300 ;;
  --long)
    export ARCKFS_LONG=1
    timeout_seconds=$((30 * 24 * 3600)) # ctest has no way to say "none"
    ;;
  *) die "usage: scripts/test.sh [--long]" ;;
esac
ctest_options=(--parallel "$(nproc)" --timeout "$timeout_seconds")

install_packages build test guest

heading "Building the release preset"
configure release
cmake --build --preset release

if [[ $(ctest --preset release --show-only --label-regex concurrent) != *"Total Tests: 0" ]]; then
  # GCC 12's sanitizers cannot start where the kernel randomises addresses widely. A container may
  # forbid turning that off.
  fixed_addresses=(setarch --addr-no-randomize)
  "${fixed_addresses[@]}" true 2>/dev/null || fixed_addresses=()
  for preset in asan-ubsan tsan; do
    heading "Concurrent tests under $preset"
    configure "$preset"
    "${fixed_addresses[@]}" cmake --build --preset "$preset" --target concurrent-tests
    "${fixed_addresses[@]}" ctest --preset "$preset" "${ctest_options[@]}"
  done
fi

heading "All tests"
ctest --preset release "${ctest_options[@]}"
