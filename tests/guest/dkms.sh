#!/usr/bin/env bash
# What installing a kernel has DKMS do: build the module for one that it knows, and skip any other
# without failing. The kernels are stand-ins in a private tree, so it needs no guest.
#
#   dkms.sh BUILD [DKMS]
set -euo pipefail
build=$(realpath "$1") dkms=${2-}
((EUID == 0)) || { echo "Skipped: DKMS wants root" && exit 77; }
work=$(mktemp -d -t arckfs-dkms-XXXXXX)
trap 'rm -rf "$work"' EXIT

if [[ -z $dkms ]]; then
  (cd "$work" && apt-get -qq -o APT::Sandbox::User=root download dkms && dpkg-deb -x dkms_*.deb dkms) ||
    { echo "Skipped: cannot fetch DKMS" && exit 77; }
  dkms=$work/dkms/usr/sbin/dkms
fi

run_dkms() {
  "$dkms" --dkmstree "$work/tree" --sourcetree "$work/src" --installtree "$work/modules" \
    --no-depmod "$@"
}

fail() {
  echo "$*" >&2
  exit 1
}

# install_kernel RELEASE: its headers make an empty module. The last dot in a release keeps DKMS from
# finding a real kernel's signing tool.
install_kernel() {
  local headers=$work/modules/$1/build
  mkdir -p "$headers/include" && touch "$headers/.config"
  # shellcheck disable=SC2016 # make expands it
  printf 'all:\n\tas -o $(M)/arckfs.ko /dev/null\nclean:\n' >"$headers/Makefile"
  run_dkms autoinstall --kernelver "$1" --kernelsourcedir "$headers" ||
    fail "DKMS failed the installation of $1"
}

has_module() { [[ -n $(find "$work/modules/$1" -name 'arckfs.ko*') ]]; }

expect_skipped() {
  local release
  for release; do
    install_kernel "$release"
    ! has_module "$release" || fail "DKMS built the module for $release"
  done
}

expect_built() {
  local release
  for release; do
    install_kernel "$release"
    has_module "$release" || fail "DKMS skipped $release"
  done
}

cmake --install "$build" --component dkms --prefix "$work" >/dev/null
mkdir "$work/tree" "$work/modules"
source=$(basename "$work"/src/arckfs-*)
run_dkms add "${source/-//}"
expect_skipped 5.10.0.test 6.0.12.test
expect_built 6.1.0.test 6.19.4+deb13.test 7.3.8.test
expect_skipped 7.4.0.test 7.30.1.test 8.0.0.test 16.1.0.test
expect_built 6.12.0.test
