# shellcheck shell=bash
# What the scripts share: the Debian packages that each job needs, and installing them.
# Sourcing this moves to the top of the repository.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# Each name must be that of a real package in both Debian 12 and Debian 13.
declare -A packages_for=(
  [build]="build-essential cmake ninja-build pkg-config libpmem2-dev libabsl-dev libtbb-dev
           libcli11-dev libzydis-dev nlohmann-json3-dev libfmt-dev libxxhash-dev
           systemtap-sdt-dev libsystemd-dev libbpf-dev bpftool clang libfuse3-dev fuse3
           lowdown file"
  [test]="libgtest-dev libgmock-dev fio sqlite3 rsync gdb strace libjemalloc2 python3 spin clang
          libclang-rt-dev git abigail-tools busybox-static xz-utils
          python3-venv python3-lmdb python3-plyvel rocksdb-tools dbench stress-ng gojq
          python3-prometheus-client e2fsprogs btrfs-progs xfsprogs mariadb-server-core
          liblzf1 libpq5 libreadline-dev libxml2 libxslt1.1
          autoconf automake musl-tools bubblewrap libaio-dev"
  [bench]="libleveldb-dev python3-matplotlib"
  [guest]="qemu-system-x86 busybox-static cpio kmod systemd udev xz-utils zstd libelf1"
  [lint]="git clang-format clang-tidy shellcheck jq python3-venv sparse"
)

heading() { printf '\n== %s\n' "$*"; }

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# Before the build, which is long. A bare chroot lacks the first two.
check_machine() {
  [[ -e /proc/self/exe ]] || die "/proc is not mounted; have root run: mount -t proc proc /proc"
  [[ -w /dev/shm && $(stat -f -c %T /dev/shm) == tmpfs ]] ||
    die "/dev/shm is not a writable tmpfs; have root run: mount -t tmpfs shm /dev/shm"
  [[ $PWD != *[\ :]* ]] || die "LD_PRELOAD cannot name a path with a space or a colon; move this folder"
}

# install_packages JOB...: installs those of the jobs' packages that are missing. Nothing else in
# the scripts uses sudo.
install_packages() {
  local job package missing=() as_root=()
  for job; do
    for package in ${packages_for[$job]}; do
      if ! dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed; then
        missing+=("$package")
      fi
    done
  done
  ((${#missing[@]} > 0)) || return 0

  if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get here; going on as if you had the equivalents of: ${missing[*]}" >&2
    return 0
  fi
  if ((EUID != 0)); then
    command -v sudo >/dev/null ||
      die "have root run: apt-get update && apt-get install --no-install-recommends ${missing[*]}"
    as_root=(sudo)
  fi
  heading "Installing ${missing[*]}"
  # One unreachable source fails the update, though the others may have all that is needed.
  "${as_root[@]}" apt-get -q update || echo "Trying with the package lists as they are." >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get -q install --yes --no-install-recommends "${missing[@]}"
}

# configure PRESET [CMAKE-ARGUMENT...]: quiet unless something is wrong.
configure() { cmake --log-level=WARNING --preset "$@" >/dev/null; }
