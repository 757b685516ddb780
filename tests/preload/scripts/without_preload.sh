#!/usr/bin/env bash
# Without the loader, a static program meets stand-ins and a parked directory. It fails, and loses
# nothing silently.
# shellcheck source=tests/preload/scripts/common.sh
source "$(dirname "$0")/common.sh"

export ARCKFS_NET=0
static=$HELPERS/without-preload
echo first >"$M/first"
echo second >"$M/second"

fails "not connected" "$static" write 3 3>>"$M/first"
fails "No such device" "$static" create /dev/fd/3 3>>"$M/first"
same first "$(<"$M/first")"
(
  cd "$M"
  fails "No such file" "$static" create stray
  fails "No such file" "$static" create ../stray
  # What it leaves as it was reaches the next program.
  same first "$("$static" exec /bin/cat <first)"
  same second "$("$static" exec /bin/cat second)"
  # What it changes is not mistaken for what was there.
  same / "$("$static" chdir / exec /bin/pwd)"
  same "" "$("$static" replace 0 3 exec /bin/cat <first 3</dev/null)"
  fails "Invalid argument" "$static" replace 0 3 exec /bin/cat <first 3<second
)
