#!/usr/bin/env bash
# A pool that is made, served and used wholly inside a user namespace.
# shellcheck disable=SC2016 # inner shells expand those
# shellcheck source=tests/preload/scripts/common.sh
source "$(dirname "$0")/common.sh"

((EUID == 0)) || skip "changing user needs root"
need setpriv
need unshare
as_user() { ARCKFS_POOL='' setpriv --reuid 61001 --regid 61002 --clear-groups "$@"; }
as_user test -r "${LD_PRELOAD##*:}" 2>/dev/null || skip "other users cannot read the build"
as_user unshare -Ur true || skip "ordinary users may not make user namespaces"
chmod 755 .
mkdir -m 777 home
run=("$ARCKFS" run --pool home/pool --at "$M" --)
trap '"$ARCKFS" stop home/pool >/dev/null; "$ARCKFS" stop home/own >/dev/null' EXIT

as_user unshare -Ur "$ARCKFS" mkfs home/pool --size 16M >/dev/null
as_user unshare -Ur "${run[@]}" sh -ec 'mkdir -m 0 "$M/d"; touch "$M/d/f"'
same "0:0 0:0" "$(as_user unshare -Ur "${run[@]}" stat -c %u:%g "$M" "$M/d/f" | paste -s -d ' ')"
as_user unshare -Ur unshare --map-user=5 --map-group=5 "${run[@]}" touch "$M/nested"
same "61001:61002" "$(as_user "${run[@]}" stat -c %u:%g "$M" "$M/d" "$M/nested" | sort -u)"
as_user "${run[@]}" sh -ec 'chmod 700 "$M/d"; rm -r "$M/d" "$M/nested"'

# Where the true ids cannot be learnt, the pool is refused.
fails "nested in another" as_user unshare -Ur unshare -Ur \
  sh -c 'echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"' sh "${run[@]}" true
as_user "${run[@]}" chmod 777 "$M"
fails "Value too large" as_user unshare -U "${run[@]}" touch "$M/f"
"$ARCKFS" stop home/pool >/dev/null
"$ARCKFS" fsck home/pool >/dev/null

as_user unshare -Ur env ARCKFS_OWN_IDS=1 sh -ec \
  '"$ARCKFS" mkfs home/own --size 16M; "$ARCKFS" run --pool home/own --at "$M" -- env -i touch "$M/f"' >/dev/null
same 0:0 "$("$ARCKFS" run --pool home/own --at "$M" -- stat -c %u:%g "$M/f")"
