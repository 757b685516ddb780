#!/usr/bin/env bash
# In a guest booted with slub_debug: attacks the module, and then unloads it with nothing leaked.
set -euo pipefail
# shellcheck source=tests/guest/share.sh
source "$(dirname "$0")/../share.sh"
export ARCKFS_TEST_DEVICE=/dev/dax0.0
mount -t debugfs none /sys/kernel/debug

# Each place in the module whose allocations are still live. All its memory is of these two kinds.
allocations() {
  grep -E '\[arckfs\]' /proc/vmallocinfo || true
  awk -v RS= '/^[^\n]*\[arckfs\]|arckfs_alloc|arckfs_keep|arckfs_view_add_share/' \
    /sys/kernel/debug/slab/{kmalloc-*,radix_tree_node}/alloc_traces
}

fail() {
  echo "$*" >&2
  exit 1
}

# Turning a tracepoint on rewrites kernel code, which can hang an emulator that runs two processors.
echo 0 >/sys/devices/system/cpu/cpu1/online
module-attacks --gtest_filter='Direct.*'
echo 1 >/sys/devices/system/cpu/cpu1/online
one_in 3 module-attacks --gtest_filter='-Direct.*'
one_in 2 arckfs-attacks --gtest_filter='Attacks.*'

arckfs mkfs --force --size 16M $ARCKFS_TEST_DEVICE
arckfs-verifier $ARCKFS_TEST_DEVICE &
until [[ -e /dev/arckfs-dax0.0 ]]; do sleep 0.1; done
[[ -n $(allocations) ]] || fail "the check for leaks sees nothing of a running pool"
! rmmod arckfs 2>/dev/null || fail "the module was unloaded under its verifier"
arckfs stop $ARCKFS_TEST_DEVICE
wait $!
for _ in {1..50}; do
  [[ -n $(allocations) ]] || break
  sleep 0.1 # some are freed only after a grace period
done
[[ -z $(allocations) ]] || fail "leaked: $(allocations)"

# A pool whose verifier was killed stays in the module until that is unloaded.
arckfs-verifier $ARCKFS_TEST_DEVICE &
until [[ -e /dev/arckfs-dax0.0 ]]; do sleep 0.1; done
kill -KILL $!
wait $! || true
rmmod arckfs
[[ ! -e /dev/arckfs-dax0.0 && ! -e /dev/arckfs-control ]] || fail "a node outlived the module"
arckfs fsck $ARCKFS_TEST_DEVICE
insmod /run/vm/arckfs.ko
