#!/usr/bin/env bash
# The preload may not be the first to touch libc. The program then works, or says why it cannot.
# shellcheck source=tests/preload/scripts/common.sh
source "$(dirname "$0")/common.sh"

need python3
static=(env ARCKFS_NET=0 "$HELPERS/without-preload" set ARCKFS_NET=1) # with no loader
meddled=LD_PRELOAD=$LD_PRELOAD:$HELPERS/libmeddler.so
cp "${LD_PRELOAD##*:}" copy.so

for sites in "ARCKFS_SITES=$(printenv ARCKFS_SITES)" ARCKFS_SITES=; do
  start=("${static[@]}" set "$sites")
  fails "already changed" "${start[@]}" set "$meddled" exec /bin/mkdir break-mkdir
  fails "already changed" "${start[@]}" set "LD_PRELOAD=$LD_PRELOAD:$PWD/copy.so" exec /bin/true
  fails "already started a thread" "${start[@]}" set "$meddled" exec /bin/true start-thread

  # A breakpoint away from the sites does no harm.
  "${start[@]}" set "$meddled" exec /bin/mkdir break-getppid "$M/made"
  rmdir break-getppid "$M/made"
done

# Without the mount, a program on a libc that cannot be rewritten does not start.
odd=$(mktemp -d) # /dev/shm often forbids execution
trap 'rm -r "$odd"' EXIT
python3 "$(dirname "$0")/spoil_libc.py" "$odd/lib"
fails "no unwind index" env LD_LIBRARY_PATH="$odd/lib" touch started
fails "not starting" env LD_LIBRARY_PATH="$odd/lib" touch started
test ! -e started

# The planner's exit status is lost if SIGCHLD is ignored.
env --ignore-signal=CHLD "${static[@]}" set ARCKFS_SITES= exec /bin/mkdir "$M/made"
rmdir "$M/made"

# The planner leaves no SIGCHLD behind for a program that starts with it blocked.
pending=$(env --block-signal=CHLD "${static[@]}" set ARCKFS_SITES= exec /bin/grep ShdPnd /proc/self/status)
same 0000000000000000 "${pending##*[[:space:]]}"
