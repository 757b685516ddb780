#!/usr/bin/env bash
# Valgrind's core is a static program, which must not be given to the loader.
# shellcheck source=tests/preload/scripts/common.sh
source "$(dirname "$0")/common.sh"

need valgrind
ARCKFS_POOL='' valgrind --quiet /bin/true || skip "valgrind does not work here"
echo text >"$M/f"
same text "$(valgrind --quiet --error-exitcode=1 /bin/cat "$M/f" 2>&1)"
