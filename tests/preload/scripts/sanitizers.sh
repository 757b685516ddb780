#!/usr/bin/env bash
# Programs that are built with a sanitizer use the pool, and report their own faults and no others.
#   sanitizers.sh COMPILER
# shellcheck source=tests/preload/scripts/common.sh
source "$(dirname "$0")/common.sh"

need "$1"
declare -A reports=([address]=heap-buffer-overflow [leak]="detected memory leaks"
  [thread]="data race" [undefined]="signed integer overflow")
echo 'int main(void) { return 0; }' >empty.c
for sanitizer in "${!reports[@]}"; do
  "$1" -fsanitize="$sanitizer" empty.c -o empty || skip "$1 has no $sanitizer sanitizer"
  env -u LD_PRELOAD ARCKFS_POOL= ./empty || skip "the $sanitizer sanitizer does not run here"
  "$1" -fsanitize="$sanitizer" -fno-sanitize-recover=all -pthread \
    "$(dirname "$0")/../helpers/sanitized.c" -o "$sanitizer"

  same "" "$("./$sanitizer" "$M" 2>&1)"
  "$ARCKFS" run --at "$M" -- "./$sanitizer" "$M"
  fails "${reports[$sanitizer]}" "./$sanitizer" "$M" "$sanitizer"
  if "./$sanitizer" "$M" "$sanitizer" 2>"$M/report"; then exit 1; fi
  same 1 "$(grep -v SUMMARY "$M/report" | grep -c "${reports[$sanitizer]}")"
done

fails "${reports[leak]}" ./address "$M" leak
ASAN_OPTIONS=detect_leaks=0 ./address "$M" leak
ARCKFS_POOL='' ./address .
