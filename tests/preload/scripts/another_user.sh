#!/usr/bin/env bash
# Root opens a private log, then runs a program as a user who could not have opened it.
# shellcheck source=tests/preload/scripts/common.sh
source "$(dirname "$0")/common.sh"

((EUID == 0)) || skip "changing user needs root"
need setpriv
as_user() { setpriv --reuid 61001 --regid 61001 --clear-groups "$@"; }
as_user test -r "${LD_PRELOAD##*:}" 2>/dev/null || skip "other users cannot read the build"

"$ARCKFS" mkfs open-pool --size 64M --mode 666 >/dev/null
export -f as_user same fails
"$ARCKFS" run --pool open-pool --at "$M" -- bash -e <<'END'
umask 077
exec 3>"$M/log"
echo root >&3
as_user /bin/echo user >&3
fails "Permission denied" as_user cat "$M/log"
same "root user" "$(paste -s -d " " "$M/log")"
END
"$ARCKFS" fsck open-pool >/dev/null
