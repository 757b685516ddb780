#!/bin/bash
# Runs in the guest as /run/vm/boot, and follows the orders of scripts/vm.sh: first as process 1,
# and then, unless the guest is bare, again as a service of systemd.
set -euo pipefail
declare source kernel command environment term caller_directory build bare share blank
# shellcheck source=/dev/null
source /run/vm/orders
export PATH=$build/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root

readonly device=/dev/dax0.0

# This does not return. The sysrq key would, while the root's device is being shut down.
power_off() { /bin/busybox poweroff -n -f; }

set_up_machine() {
  echo arckfs-guest >/proc/sys/kernel/hostname
  /bin/busybox mkdir -p /lib/modules # for modprobe
  /bin/busybox mount --bind "$kernel/lib/modules" /lib/modules
  if [[ -n $share ]]; then /bin/busybox mount -t 9p -o trans=virtio,msize=512000 share "$share"; fi
  /bin/busybox insmod /run/vm/arckfs.ko
}

# Only journald, udev, our own units and empty stock targets: the real ones take minutes here.
start_systemd() {
  local units=/run/systemd/system
  mkdir -p "$units" /run/udev/rules.d
  cp -r /lib/systemd/system/systemd-{journald{.service,.socket,-dev-log.socket},udevd*} \
    "$source"/scripts/guest/units/* "$units"
  sed "s|@bindir@|$build/bin|" "$source/packaging/arckfs-verifier@.service.in" \
    >"$units/arckfs-verifier@.service"
  sed "s|@bindir@|$build/bin|" "$source/packaging/70-arckfs.rules.in" \
    >/run/udev/rules.d/70-arckfs.rules
  rm -f /etc/hostname
  mount -t tmpfs logs /var/log
  /bin/busybox tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
  SYSTEMD_UNIT_PATH=/run/systemd/transient:$units SYSTEMD_GENERATOR_PATH=/nonexistent \
    SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/nonexistent \
    exec /lib/systemd/systemd --unit=vm.service --show-status=no
}

start_service() {
  [[ -z $blank ]] || arckfs mkfs --force --mode 666 "$device" >/dev/null
  if ! systemctl start arckfs-verifier@dev-dax0.0; then
    journalctl --no-pager --unit arckfs-verifier@dev-dax0.0
    return 1
  fi
  environment+=(ARCKFS_POOL=/dev/arckfs-dax0.0)
}

run_shell() {
  local rows columns
  read -r rows columns </run/vm/terminal
  stty -F /dev/ttyS1 rows "$rows" cols "$columns"
  echo "The guest powers off when this shell exits." >/dev/ttyS1
  TERM=$term env "${environment[@]}" setsid --wait --ctty bash <>/dev/ttyS1 >&0 2>&0
}

run_command() {
  local errors=/run/vm/stderr
  [[ -e $errors ]] || errors=/run/vm/stdout
  env "${environment[@]}" "${command[@]}" </dev/null >>/run/vm/stdout 2>>"$errors"
}

trap power_off EXIT
if (($$ == 1)); then
  set_up_machine
  [[ -n $bare ]] || start_systemd
else
  start_service
fi
cd "$caller_directory"
status=0
if ((${#command[@]} > 0)); then run_command; else run_shell; fi || status=$?
echo "$status" >/run/vm/status
