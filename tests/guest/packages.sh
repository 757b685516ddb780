#!/usr/bin/env bash
# Installs the Debian packages in a guest, in place of the build's programs and module: DKMS must
# build the module, and the packaged rule and unit must start the service. Compiling under emulation
# takes minutes, so only a long run does it.
#
#   packages.sh BUILD
set -euo pipefail

on_host() {
  [[ ${ARCKFS_LONG-} == 1 ]] || { echo "Skipped: set ARCKFS_LONG=1" && exit 77; }
  # shellcheck source=scripts/guest/kernel.sh
  source "$(dirname "$0")/../../scripts/guest/kernel.sh"
  own_flavour "${ARCKFS_GUEST_KERNEL:-$default_series}" >/dev/null ||
    { echo "Skipped: DKMS needs the compiler of this kernel's own release" && exit 77; }
  debs=$(mktemp -d -t arckfs-packages-XXXXXX)
  trap 'rm -rf "$debs"' EXIT
  (cd "$debs" && apt-get -qq -o APT::Sandbox::User=root download dkms lsb-release pahole) ||
    { echo "Skipped: cannot fetch DKMS" && exit 77; }
  cpack --config "$1/CPackConfig.cmake" -B "$debs"
  "$(dirname "$0")/../../scripts/vm.sh" --build "$1" -- "$(realpath "$0")" --in-guest "$debs"
}

# Undoes what scripts/guest/boot.sh did, and puts the kernel's headers where their packages would.
become_a_plain_machine() {
  local kernel
  eval "$(grep '^declare -. kernel=' /run/vm/orders)"
  PATH=/usr/sbin:/usr/bin
  systemctl stop "$unit"
  rmmod arckfs
  rm /run/systemd/system/arckfs-verifier@.service /run/udev/rules.d/70-arckfs.rules
  ln -sfn "$kernel"/usr/src/linux-* /usr/src/
  ln -sfn "$kernel"/usr/lib/linux-kbuild-* /usr/lib/
}

in_guest() {
  local unit=arckfs-verifier@dev-dax0.0.service tries
  become_a_plain_machine
  set -x
  dpkg --no-triggers --install "$1"/{lsb-release,pahole,dkms,arckfs,arckfs-dkms}_*.deb
  [[ $(dkms status arckfs) == *"$(uname -r)"*installed* ]]

  # This systemd looks for units in /run alone.
  cp /usr/lib/systemd/system/{arckfs-verifier,modprobe}@.service /run/systemd/system/
  systemctl daemon-reload
  systemctl start systemd-udevd
  udevadm control --reload
  udevadm trigger --action add --subsystem-match dax
  for ((tries = 0; tries < 120; ++tries)); do
    ! systemctl --quiet is-active "$unit" || break
    sleep 1
  done
  systemctl --no-pager status "$unit"
  [[ $(readlink "/proc/$(systemctl show --property MainPID --value "$unit")/exe") == /usr/bin/* ]]

  [[ $(arckfs status) == *kernel* ]]
  setpriv --reuid 65534 --regid 65534 --clear-groups arckfs run -- sh -c 'echo kept >/arckfs/file'
  [[ $(arckfs run -- cat /arckfs/file) == kept ]]

  systemctl stop "$unit"
  modprobe -r arckfs
  dpkg --no-triggers --purge arckfs-dkms arckfs
  [[ -z $(dkms status arckfs) && ! -e /usr/bin/arckfs ]]
}

if [[ $1 == --in-guest ]]; then in_guest "$2"; else on_host "$1"; fi
