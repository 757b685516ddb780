#!/usr/bin/env bash
# A million mixed calls, opens and closes among them, make under 10,000 system calls.
# shellcheck source=tests/preload/scripts/common.sh
source "$(dirname "$0")/common.sh"

need strace
strace -o /dev/null true 2>/dev/null || skip "tracing is not permitted here"

strace -f -c -U calls,name -o counts "$HELPERS/mixed-calls" "$M"
cat counts
(($(awk '$2 == "total" { print $1 }' counts) < 10000))
