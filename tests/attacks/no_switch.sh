#!/usr/bin/env bash
# no_switch.sh SUITE PROGRAM...: fails unless the attack suite has the switch that turns checks off,
# and each program has the checks without it.
set -euo pipefail

has() { grep -q "$2" <<<"$(nm --demangle "$1")"; }
fail() {
  echo "$1" >&2
  exit 1
}

has "$1" check_is_disabled || fail "$1 lacks the switch, so this test looks for the wrong symbol"
for program in "${@:2}"; do
  has "$program" check_file || fail "$program lacks the checks' symbols"
  ! has "$program" check_is_disabled || fail "$program can turn its checks off"
done
