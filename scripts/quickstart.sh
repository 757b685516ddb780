#!/usr/bin/env bash
# Installs what is missing, builds, and shows ArckFS at work on a pool that it then removes.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

(($# == 0)) || die "usage: scripts/quickstart.sh"

check_machine
install_packages build

heading "Building in build/"
configure release -DBUILD_TESTING=OFF -DCMAKE_COMPILE_WARNING_AS_ERROR=OFF
cmake --build --preset release
PATH=$PWD/build/bin:$PATH

scratch=$(mktemp -d "${ARCKFS_SHM_DIR:-/dev/shm}/arckfs-quickstart-XXXXXX")
export ARCKFS_POOL=$scratch/pool

remove_pool() {
  if [[ -e $ARCKFS_POOL ]]; then arckfs stop >/dev/null || true; fi
  rm -rf "$scratch"
}
trap remove_pool EXIT

# Prints a command line as you would type it, and runs it.
show() {
  echo "\$ $1"
  eval "$1"
}

heading "A pool in shared memory"
echo "\$ export ARCKFS_POOL=$ARCKFS_POOL"
show "arckfs mkfs \$ARCKFS_POOL --size 48M"

heading "Stock programs see it at /arckfs"
show "arckfs run -- cp -r libfs /arckfs/"
show "arckfs run -- ls -l /arckfs/libfs/include/arckfs"
show "arckfs run -- diff -r libfs /arckfs/libfs && echo identical"

heading "A second process reads what the first wrote, once the verifier has passed it"
show "arckfs run -- mkdir /arckfs/notes"
show "arckfs run -- sh -c 'echo \"written by process \$\$\" > /arckfs/notes/hello'"
show "arckfs run -- cat /arckfs/notes/hello"

heading "A process corrupts that directory, and the verifier rolls it back"
show "arckfs-vandal \$ARCKFS_POOL /notes"
show "arckfs run -- grep -r written /arckfs/notes"
show "arckfs status"
show "arckfs fsck"
remove_pool

heading "Speed beside tmpfs"
show "arckfs bench --quick"

heading "Your turn"
echo "build/bin/arckfs run -- bash    # a shell with a scratch pool at /arckfs"
