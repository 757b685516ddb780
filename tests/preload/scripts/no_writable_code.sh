#!/usr/bin/env bash
# A service that may not make writable memory executable, by a seccomp filter or by PR_SET_MDWE.
# shellcheck disable=SC2016 # inner shells expand those
# shellcheck source=tests/preload/scripts/common.sh
source "$(dirname "$0")/common.sh"

need cc
need python3
cc "$(dirname "$0")/../helpers/deny_write_execute.c" -o deny
job='echo kept >"$M/f"; cat "$M/f"; rm "$M/f"'

same kept "$(./deny with-memfd sh -ec "$job")"
same kept "$(env ARCKFS_POOL= ./deny with-memfd "$ARCKFS" run --pool "$ARCKFS_POOL" --at "$M" -- sh -ec "$job")"
fails "MemoryDenyWriteExecute=" ./deny without-memfd true

set_mdwe='import ctypes, os, sys
if ctypes.CDLL(None).prctl(65, 1, 0, 0, 0) != 0: sys.exit(1)
os.execvp(sys.argv[1], sys.argv[1:])'
ARCKFS_POOL='' python3 -c "$set_mdwe" true || skip "PR_SET_MDWE needs Linux 6.3; the rest passed"
same kept "$(python3 -c "$set_mdwe" sh -ec "$job")"
