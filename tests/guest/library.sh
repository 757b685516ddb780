#!/usr/bin/env bash
# In the guest: the library's suites on the kernel controller, and then hosted on device DAX and on
# ext4 with `dax`. Emulation is slow, so only a long run does them all.
#
#   library.sh [kernel] [device] [ext4]
set -euo pipefail
# shellcheck source=tests/guest/dax.sh
source "$(dirname "$0")/dax.sh"
# shellcheck source=tests/guest/share.sh
source "$(dirname "$0")/share.sh"
export ARCKFS_TEST_DEVICE=/dev/dax0.0,/dev/dax1.0
status=0

share() { one_in "$@" || status=1; }

# share_preloaded N FILTER: the same for preload-tests. Each of its cases starts the program again,
# which would take a share of that one case and so run nothing. So the cases are named instead.
share_preloaded() {
  local shares=$1 names
  ! is_long || shares=1
  names=$(preload-tests --gtest_list_tests --gtest_filter="$2" |
    awk -v shares="$shares" -v chosen=$((ARCKFS_SEED % shares)) \
      '/^[^ ]/ { suite = $1 } /^ / && n++ % shares == chosen { printf "%s%s:", suite, $1 }')
  [[ -n $names ]] && preload-tests --gtest_filter="$names" || status=1
}

suites() {
  share 24 library-test --gtest_filter='-*Examples*' # those test the compiler's command lines
  share 24 zerocopy-test
  share 6 sharing-test
  share 3 large-test
  share 4 running-test
  share_preloaded 3 'Mappings.*:Protecting.AWildStoreFaults'
  share 2 options-test --gtest_filter='*.AWildStore*:*.WhatIsLent*:*.AnyMix*'
  share 8 options-test --gtest_filter='-*.AWildStore*:*.WhatIsLent*:*.AnyMix*'
  share 2 placement-test
  local first=${ARCKFS_TEST_DEVICE%,*} second=${ARCKFS_TEST_DEVICE##*/}
  ARCKFS_TEST_DEVICE=$first ARCKFS_TEST_ADD=$second \
    share 4 differential-test
  share 24 concurrent-test
  share 1 customfs-test --gtest_filter='OneTree.*'
  share 18 customfs-test --gtest_filter='-OneTree.*:Cache.*'
}

# hosted FILTER: by default only those of hardware-test, and one more.
hosted() {
  if is_long; then
    suites
    share 1 hardware-test
  else
    share 1 sharing-test --gtest_filter='Mappings.StoresAndWritesMeet'
    share 1 hardware-test --gtest_filter="$1"
  fi
}

on_kernel() {
  share 2 admin-test --gtest_filter='Status.Shows*:*/FirstDies'
  share_preloaded 1 'Identity.*Thread*:Identity.TheModule*:Sockets.TheKernel*'
  share_preloaded 1 'Loader.Libraries*:Loader.AProgramAndItsWriters*'
  share_preloaded 3 'Loader.*-Loader.Libraries*:Loader.AProgramAndItsWriters*'
  share_preloaded 2 'HotSites.*'
  share 1 waits-test --gtest_filter='-StoppedClient.*'
  share 2 holdups-test
  share_preloaded 2 'Waits.*Handler*'
  if is_long; then
    share 1 waits-test --gtest_filter='StoppedClient.*'
    share_preloaded 1 'CtrlZ.*'
    share 1 crowd-test
  fi
  if is_long; then share 1 admin-test --gtest_filter='-Status.Shows*:*/FirstDies'; fi
  suites
  if is_long; then share 1 hardware-test; fi
}

# The devices have their first alignment, of 2 MiB.
says_why_it_cannot_map() {
  local map='import mmap; f = open("/arckfs/f", "w+"); f.truncate(9); mmap.mmap(f.fileno(), 9)'
  arckfs mkfs --force --size 16M /dev/dax0.0 | grep -e '--align 4K' &&
    { arckfs run --pool /dev/dax0.0 -- python3 -c "$map" 2>&1 || true; } | grep -e '--align 4K'
}

on_device() {
  if is_long; then
    ARCKFS_TEST_HOSTED=1 share 1 hardware-test --gtest_filter='*.MapsSinglePages*'
    says_why_it_cannot_map || status=1
  fi
  host_on_device_dax
  share 1 env -u ARCKFS_TEST_HOSTED reopening-test --gtest_filter='Controllers.*'
  hosted '*.MapsSinglePages*'
}

on_ext4() {
  host_on_ext4_dax
  hosted '*.EveryMapping*:*.APoisonedPage*'
}

(($# > 0)) || set -- kernel device ext4
for part; do
  case $part in
    kernel) on_kernel ;;
    device) on_device ;;
    ext4) on_ext4 ;;
    *) echo "no part is called $part" >&2 && exit 2 ;;
  esac
done
exit "$status"
