#!/usr/bin/env bash
# other_libc.sh SUITE FOLDER COMMAND...: runs COMMAND, and all that it starts, on the glibc of that
# Debian suite. The package is unpacked in FOLDER, and covers the host's in a mount namespace.
set -euo pipefail

suite=$1 folder=$(realpath -m "$2")
shift 2
libraries=usr/lib/x86_64-linux-gnu

skip() {
  echo "skipped: $*"
  exit 77
}

# With apt's state kept apart, so that nothing on the host changes.
fetch() (
  rm -rf "$folder.new" && mkdir -p "$folder.new/lists/partial" && cd "$folder.new" || return
  # shellcheck disable=SC2016 # apt expands it
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m 1 '/debian/$') || return
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >sources.list
  apt=(apt-get -qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=/dev/null
    -o "Dir::State::Lists=$PWD/lists" -o Dir::State::Status=/dev/null -o "Dir::Cache=$PWD"
    -o APT::Sandbox::User=root -o Acquire::Languages=none)
  "${apt[@]}" update && "${apt[@]}" download libc6 && dpkg-deb --extract libc6_*.deb root &&
    mv root "$folder" && rm -r "$folder.new"
)

[[ ${ARCKFS_LONG-} == 1 ]] || skip "set ARCKFS_LONG=1 to fetch the libc of Debian $suite"
unshare --mount true || skip "covering the host's libc needs a mount namespace, and so root"
[[ -d $folder ]] || fetch || skip "cannot fetch libc6 from Debian $suite"

# shellcheck disable=SC2016 # for the inner shell
exec unshare --mount bash -ec '
  mount -t overlay -o "lowerdir=$1/$2:/$2" overlay "/$2" || { echo "skipped: no overlayfs"; exit 77; }
  wanted=$("$1/$2/ld-linux-x86-64.so.2" --version | sed -nE "1s/.* version (.*)\.$/\1/p")
  getconf GNU_LIBC_VERSION | grep -Fx "glibc $wanted"
  exec "${@:3}"' bash "$folder" "$libraries" "$@"
