#!/bin/bash
# Counts the instructions of some jobs and calls on tmpfs, on ext4 with DAX, and in the module's
# pool. bench/run.py runs it in a guest, as
#
#   scripts/vm.sh --count-instructions --append 'memmap=256M!1G' bench/module.sh WORKLOAD NAMES CATS
#
# WORKLOAD is arckfs-workload's path. Each line of the output has a file system, a row and a count.
set -euo pipefail
export LC_ALL=C

# Sets `busy` to the instructions that all processes have run, with builtins alone. The kernel adds
# a process's part when that sleeps, so this sleeps first.
read_busy() {
  local name
  read -r -t 0.05 -u "$silence" _ || true
  while read -r name _ _ _ _ _ _ busy _; do
    [[ $name != cpu0 ]] || return 0
  done </proc/schedstat
  return 1
}

# Waits until nothing else runs, so that the verifier's work counts for the job that caused it.
read_busy_at_rest() {
  local earlier tries
  read_busy
  for ((tries = 0; tries < 200; ++tries)); do
    earlier=$busy
    read_busy
    if ((busy - earlier < 1000000)); then
      busy=$earlier
      return
    fi
  done
  echo "the guest does not come to rest" >&2
  return 1
}

# instructions_of COMMAND...: sets `count`, which includes some of this script's own.
instructions_of() {
  local before
  read_busy_at_rest
  before=$busy
  "$@" >/dev/shm/output
  read_busy_at_rest
  count=$((busy - before))
}

# job ROW COMMAND...
job() {
  instructions_of "${@:2}"
  echo "$side $1 $((count - overhead))"
}

cat_each() {
  local file
  for file; do cat "$file"; done
}

# call ROW WORKLOAD [SETTING...]: the count is for each call, among enough to hide the clock's cost.
call() {
  local many=$((4 * names))
  [[ $("$workload" . "$2" busy=1 names="$many" calls=$((2 * many)) \
    file_bytes=$((many * 4096)) "${@:3}") =~ \"ns\":\ ([0-9.]+) ]]
  echo "$side $1 ${BASH_REMATCH[1]}"
  "$workload" . clear
}

measure() {
  local files
  exec {silence}<>/dev/shm/silence
  instructions_of :
  overhead=$count

  "$workload" . source_tree names="$names" >/dev/null
  mapfile -t files < <(find arckfs-workload -type f | sort | head -n "$cats")
  sync # or ext4 would commit the tree during a job
  job grep grep -r TODO arckfs-workload
  sort /dev/shm/output | cksum >"/dev/shm/results-$side"
  job cats cat_each "${files[@]}"
  cksum </dev/shm/output >>"/dev/shm/results-$side"
  job rm rm -r arckfs-workload
  [[ ! -e arckfs-workload ]]
  cmp /dev/shm/results-{tmpfs,"$side"} >&2

  for row in read write append create unlink stat; do call "$row" "$row"; done
  call stat_foreign stat foreign=1
}

mount_ext4() {
  local devices
  modprobe -a nd_e820 ext4
  read -r _ </sys/bus/nd/devices/ndbus1/wait_probe
  devices=(/dev/pmem*)
  mkfs.ext4 -q -b 4096 -E lazy_itable_init=0,lazy_journal_init=0 "${devices[0]}"
  mount -o dax=always "${devices[0]}" "$1"
}

if [[ $(</proc/sys/kernel/hostname) != arckfs-guest || $(</proc/cmdline) != *memmap=* ]]; then
  echo "$0 formats a device, so it runs only in a guest; try bench/run.py module" >&2
  exit 2
fi
workload=$1 names=$2 cats=$3
if (($# > 3)); then
  side=$4
  cd "$5"
  measure
  exit
fi

mkdir /run/{tmpfs,ext4}
mkfifo /dev/shm/silence
mount_ext4 /run/ext4
# A program's first run reads it from the host.
grep -c . /etc/passwd | cat >/dev/shm/output
rm /dev/shm/output
"$0" "$@" tmpfs /run/tmpfs
"$0" "$@" ext4 /run/ext4
arckfs run -- "$0" "$@" module /arckfs
