#!/usr/bin/env bash
# A program that has to disassemble libc for itself can do so under a debugger.
# shellcheck source=tests/preload/scripts/common.sh
source "$(dirname "$0")/common.sh"

need gdb
debug() {
  ARCKFS_NET=0 gdb -batch -nx -return-child-result -ex run --args "$HELPERS/without-preload" \
    set ARCKFS_NET=1 "$@"
}

debug exec /bin/true || skip "gdb cannot trace a program here"
debug set ARCKFS_SITES= exec /bin/mkdir "$M/made"
rmdir "$M/made"
