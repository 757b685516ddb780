#!/usr/bin/env bash
# Boots a QEMU guest with the module and an emulated NVDIMM, and runs a shell or a command in it.
set -euo pipefail
readonly caller_directory=$PWD
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=scripts/guest/kernel.sh
source scripts/guest/kernel.sh

usage() {
  cat <<'END'
usage: scripts/vm.sh [OPTION...] [COMMAND...]

Boots an emulated machine in which systemd serves a pool on /dev/dax0.0 through arckfs.ko, and
runs COMMAND or a shell there, as root, in the current directory. The guest sees this machine's
files; what it changes is lost at power-off. It has no network. COMMAND has no input, and gets
the ARCKFS_* and GTEST_* variables.

  --kernel SERIES     Debian's 6.1, 6.12 or newest, which is that of its backports (default
                      $ARCKFS_GUEST_KERNEL, or else 6.1 on Debian 12 and 6.12 elsewhere)
  --bare              only load the module: no systemd, pool or service, and no build
  --build DIR         use the programs in DIR/bin as they are; install and build nothing else
  --nvdimm FILE       keep the NVDIMM in FILE, which is made and formatted if it is missing
  --second FILE       add an NVDIMM, /dev/dax1.0, kept in FILE; with "-", it is not kept
  --numa              make two NUMA nodes, each with a processor and one of the NVDIMMs
  --count-instructions
                      use one processor, whose clock advances a nanosecond for each instruction;
                      the busy time in /proc/schedstat is then a count, which repeats within 4%
  --size SIZE         of a new NVDIMM (default 512M)
  --share DIR         let the guest write to DIR
  --append ARGUMENTS  add to the kernel's command line, such as slub_debug=FZPU
  --log FILE          save the kernel's whole log

Exits with COMMAND's status; with 125 if the guest failed or its kernel logged a warning, a bug
or a stall; with 77 if no guest can be made here. SIGINT or SIGTERM cuts the guest's power.
Kernels and modules are cached in $ARCKFS_GUEST_CACHE (default build/guest); delete a series'
folder there to fetch its latest release.
END
}

fail() { (die "$@") || exit 125; }
unavailable() { (die "no guest can be made: $*") || exit 77; }
absolute() { (cd "$caller_directory" && realpath -m -- "$1"); }

series=${ARCKFS_GUEST_KERNEL:-$default_series}
bare='' numa='' counting='' build='' nvdimm='' second='' size=512M share='' append='' log=''
while [[ ${1-} == -* ]]; do
  case $1 in
    --) shift && break ;;
    -h | --help) usage && exit ;;
    --bare) bare=1 && shift && continue ;;
    --numa) numa=1 && shift && continue ;;
    --count-instructions) counting=1 && shift && continue ;;
    --kernel) series=${2-} ;;
    --build) build=$(absolute "${2:-.}") ;;
    --nvdimm) nvdimm=$(absolute "${2:-.}") ;;
    --second) [[ ${2-} == - ]] && second=- || second=$(absolute "${2:-.}") ;;
    --size) size=${2-} ;;
    --share) share=$(absolute "${2:-.}") ;;
    --append) append+=" ${2-}" ;;
    --log) log=$(absolute "${2:-.}") ;;
    *) fail "unknown option $1; try --help" ;;
  esac
  [[ -n ${2-} ]] || fail "$1 needs a value"
  shift 2
done
[[ -v suite_of[$series] ]] || fail "--kernel takes one of: ${!suite_of[*]}"
[[ -z $numa || -z $counting ]] || fail "--numa needs two processors, and --count-instructions one"
(($# > 0)) || [[ -t 0 ]] || fail "a shell needs a terminal; give a command instead"

prepare_host() {
  local program
  if [[ -z $build ]]; then
    build=$PWD/build
    install_packages build guest
    if [[ -z $bare ]]; then
      [[ -f build/build.ninja ]] || configure release -DBUILD_TESTING=OFF
      cmake --build --preset release --target arckfs-{command,verifier,preload,vandal}
    fi
  fi
  for program in qemu-system-x86_64 /bin/busybox cpio /sbin/depmod /lib/systemd/systemd; do
    command -v "$program" >/dev/null || unavailable "$program is not installed"
  done
  fetch_kernel "$series" || unavailable "cannot fetch Debian's $series kernel; try apt-get update"
  initramfs=$(make_initramfs "$series") || fail "cannot make the initramfs"
  build_module "$series" "$exchange/arckfs.ko" || fail "the module does not build for $series"
}

# Tells scripts/guest/boot.sh what to do.
write_orders() {
  local source=$PWD kernel=$cache/$series command=("$@") environment term=${TERM:-dumb}
  local blank=1
  [[ ! -s $nvdimm ]] || blank=''
  mapfile -d '' environment < <(env -0 | grep -zE '^(ARCKFS|GTEST)_')
  declare -p source kernel command environment term caller_directory build bare share blank \
    >"$exchange/orders"
  cp scripts/guest/boot.sh "$exchange/boot"
}

# QEMU's options double a comma.
escape() { echo "${1//,/,,}"; }

export_directory() {
  qemu+=(-virtfs "local,mount_tag=$1,path=$(escape "$2"),security_model=none,multidevs=remap${3-}")
}

# add_nvdimm NUMBER FILE
add_nvdimm() {
  local bytes
  [[ -s $2 ]] || truncate -s "$size" "$2" || fail "cannot make $2"
  bytes=$(stat -c %s "$2")
  qemu+=(-object "memory-backend-file,id=memory$1,share=on,size=$bytes,mem-path=$(escape "$2")"
    -device "nvdimm,id=nvdimm$1,memdev=memory$1${numa:+,node=$1}")
}

describe_machine() {
  local verbosity=loglevel=5 node processors
  [[ -z $log ]] || verbosity=ignore_loglevel
  # shellcheck disable=SC2054
  if [[ -n $counting ]]; then
    # Without erms and fsrm, copies move words; `rep movsb` would count once for each byte.
    processors=(-accel tcg,thread=single -icount shift=0,sleep=off -rtc clock=vm
      -cpu max,la57=off,erms=off,fsrm=off -smp 1)
  else
    processors=(-accel tcg,thread=multi -cpu max,la57=off -smp "2${numa:+,sockets=2}")
  fi
  # With norandmaps, code that was translated for one process serves the next.
  # shellcheck disable=SC2054
  qemu=(qemu-system-x86_64 -nodefaults -display none -nic none -no-reboot "${processors[@]}"
    -machine q35,nvdimm=on,nvdimm-persistence=mem-ctrl,sata=off
    -m 2G,slots=2,maxmem=256G
    -kernel "$cache/$series/vmlinux" -initrd "$initramfs" -serial "file:$exchange/console"
    -append "console=ttyS0 $verbosity panic=-1 oops=panic mitigations=off cryptomgr.notests
             no_timer_check tsc=reliable random.trust_cpu=on norandmaps init_on_alloc=0 $append")
  for node in ${numa:+0 1}; do
    qemu+=(-object "memory-backend-ram,id=ram$node,size=1G"
      -numa "node,nodeid=$node,cpus=$node,memdev=ram$node")
  done
  add_nvdimm 0 "$nvdimm"
  [[ -z $second ]] || add_nvdimm 1 "$second"
  export_directory host / ,readonly=on
  export_directory exchange "$exchange"
  [[ -z $share ]] || export_directory share "$share"
}

start_qemu() {
  setpriv --pdeathsig KILL "${qemu[@]}" "$@" <&0 &
  qemu_pid=$!
}

run_shell() {
  stty size >"$exchange/terminal"
  start_qemu -chardev stdio,id=terminal,signal=off -serial chardev:terminal
  wait "$qemu_pid" || true
}

relay() { tail -c +1 -f -s 0.1 --pid "$qemu_pid" "$exchange/$1"; }

run_command() {
  touch "$exchange/stdout"
  # One file keeps the order of the two, where they go to one place.
  [[ /dev/stdout -ef /dev/stderr ]] || touch "$exchange/stderr"
  start_qemu </dev/null
  relay stdout &
  if [[ -e $exchange/stderr ]]; then relay stderr >&2 & fi
  wait
}

judge() {
  local trouble='WARNING:|BUG[: ]|Oops|Call Trace:|Kernel panic|detected stall|blocked for more than'
  if [[ ! -s $exchange/status ]] || grep -aqE "$trouble" "$exchange/console"; then
    tr -d '\r' <"$exchange/console" >&2
    [[ -s $exchange/status ]] || fail "the guest stopped early; its kernel's log is above"
    fail "the guest's kernel logged the trouble above"
  fi
  exit "$(<"$exchange/status")"
}

# shellcheck disable=SC2317 # the trap calls it
clean_up() {
  if [[ -n $qemu_pid ]]; then
    kill -KILL "$qemu_pid" || true
    wait
  fi 2>/dev/null
  [[ -z $log || ! -e $exchange/console ]] || cp "$exchange/console" "$log"
  rm -rf "$exchange"
}

# The guest has this directory at /run/vm.
exchange=$(mktemp -d -t arckfs-vm-XXXXXX) qemu_pid=''
trap clean_up EXIT
trap 'exit 130' INT
trap 'exit 143' TERM
: "${nvdimm:=$exchange/nvdimm}"
[[ $second != - ]] || second=$exchange/second

prepare_host >&2
write_orders "$@"
describe_machine
if (($# > 0)); then run_command; else run_shell; fi
qemu_pid=''
judge
