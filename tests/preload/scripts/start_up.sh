#!/usr/bin/env bash
# What a process inherits may be missing, damaged or meant for another pool.
# shellcheck source=tests/preload/scripts/common.sh
source "$(dirname "$0")/common.sh"

echo text >"$M/f"
static=(env ARCKFS_NET=0 "$HELPERS/without-preload" set ARCKFS_NET=1) # with no loader

# The note on libc's sites is checked, and made afresh if it is no good.
note=$(printenv ARCKFS_SITES)
for damaged in "" junk "${note%,*,}," "${note%,}1,"; do
  same text "$("${static[@]}" set "ARCKFS_SITES=$damaged" exec /bin/cat "$M/f")"
done
same text "$("${static[@]}" set ARCKFS_INHERIT=1,2,0,4,5,0,, exec /bin/cat "$M/f")"

# A pool that cannot be attached is explained once, and the host still works.
echo host >h
output=$(ARCKFS_POOL=$PWD/h cat "$M/f" "$M/f" h 2>&1) || true
same 1 "$(grep -c '^arckfs: ' <<<"$output")"
same 2 "$(grep -c 'Input/output error' <<<"$output")"
same host "$(tail -n 1 <<<"$output")"

# The verifier can be started with no environment to name it.
"$ARCKFS" mkfs other --size 64M >/dev/null
same other "$(env -i ARCKFS_POOL="$PWD/other" /bin/sh -c "echo other >$M/f; /bin/cat $M/f")"
same text "$(<"$M/f")"

# The pool hides a host directory, even from a process that starts in it.
mkdir hidden
echo wrong >hidden/f
same text "$(cd hidden && ARCKFS_AT=$PWD cat f)"
same text "$(ARCKFS_AT=/no/such/place cat /no/such/place/f)"
