# shellcheck shell=bash
# The guest's kernel: fetches one of Debian's, and builds the module and an initramfs for it.
# Nothing is installed. Results go in a cache that several source trees may use at once.
# Source scripts/common.sh first.

cache=$(realpath -m "${ARCKFS_GUEST_CACHE:-build/guest}")

# The suffix of Debian's metapackages for each series.
declare -A flavour_of=([6.1]=amd64 [6.12]=6.12-amd64)

# locked PATH COMMAND...: runs COMMAND, which makes PATH, while nobody else does.
locked() {
  mkdir -p "${1%/*}"
  (flock 9 && "${@:2}" 9>&-) 9>"$1.lock"
}

# dependencies PACKAGE PATTERN: those of its dependencies whose names start with PATTERN.
dependencies() { apt-cache depends "$1" | grep -oP "Depends: \K($2)\S*"; }

# A kernel boots seconds sooner if the emulator does not have to decompress it.
decompress_kernel() {
  local setup_sectors offset bytes
  read -r setup_sectors < <(od -An -tu1 -j $((0x1f1)) -N 1 "$1")
  read -r offset bytes < <(od -An -tu4 -j $((0x248)) -N 8 "$1")
  dd if="$1" of="$2.packed" status=none iflag=skip_bytes,count_bytes bs=1M \
    skip=$(((setup_sectors + 1) * 512 + offset)) count=$((bytes - 4)) || return
  { xz -dc "$2.packed" || zstd -dc "$2.packed"; } >"$2" 2>/dev/null && rm "$2.packed"
}

unpack_kernel() (
  local flavour=${flavour_of[$1]} kernel=$cache/$1 image headers support package
  [[ ! -d $kernel ]] || return 0
  image=$(dependencies "linux-image-$flavour" linux-image-) &&
    headers=$(dependencies "linux-headers-$flavour" linux-headers-) &&
    mapfile -t support < <(dependencies "$headers" 'linux-headers-|linux-kbuild-') || return
  echo "Fetching $image into $cache" >&2

  # Laid out as a merged /usr, whichever way the packages are.
  rm -rf "$kernel.new" && mkdir -p "$kernel.new/usr/lib" && cd "$kernel.new" || return
  ln -s usr/lib lib
  apt-get -qq -o APT::Sandbox::User=root download "$image" "$headers" "${support[@]}" >&2 || return
  for package in *.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink && rm "$package" || return
  done
  echo "${image#linux-image-}" >release
  ln -s "usr/src/$headers" headers
  ln -s usr/src/linux-headers-*-common common
  /sbin/depmod -b . "$(<release)" && decompress_kernel boot/vmlinuz-* vmlinux || return
  mv "$kernel.new" "$kernel"
)

# fetch_kernel SERIES: makes $cache/SERIES, with vmlinux, its modules and its headers.
fetch_kernel() { locked "$cache/$1" unpack_kernel "$1"; }

pack_initramfs() (
  local kernel=$cache/$1 image=$2 init=$PWD/scripts/guest/init path name count=10
  shift 2
  [[ ! -f $image ]] || return 0
  rm -rf "$image.tree" && mkdir -p "$image.tree/"{bin,modules,dev,proc,sys,host,memory,new} && cd "$image.tree" || return
  cp "$init" init && cp /bin/busybox bin/ || return
  # Without -C, ndctl's configuration hides libnvdimm.
  /sbin/modprobe -C /dev/null -d "$kernel" -S "$(<"$kernel/release")" --show-depends -a "$@" |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
    while read -r path; do
      name=$((count++))-${path##*/}
      xz -dcf "$path" >"modules/${name%.xz}" || exit
    done || return
  find . | cpio --quiet -o -H newc -R 0:0 >"$image.new" && mv "$image.new" "$image" &&
    rm -r "$image.tree"
)

# make_initramfs SERIES: prints the image's path.
make_initramfs() {
  local drivers=(virtio_pci 9pnet_virtio 9p overlay device_dax dax_pmem nd_pmem nfit) image
  image=$cache/$1/initramfs-$(cat scripts/guest/init - <<<"${drivers[*]}" | digest)
  locked "$image" pack_initramfs "$1" "$image" "${drivers[@]}" && echo "$image"
}

digest() { sha256sum | cut -c -16; }

# Where this source tree's module is built.
module_directory() { echo "$cache/$1/module-$(pwd -P | digest)"; }

# kbuild SERIES [MAKE-ARGUMENT...]: builds among links to the sources, to keep the tree clean.
kbuild() {
  local kernel=$cache/$1 directory
  directory=$(module_directory "$1")
  mkdir -p "$directory" && find "$directory" -type l -delete &&
    cp -rs "$PWD"/{controller,corestate,controller/kernel/Kbuild} "$directory" &&
    MAKEFLAGS='' make -s -j "$(nproc)" -C "$kernel/headers" \
      -f "$(realpath "$kernel/common/Makefile")" M="$directory" CONFIG_DEBUG_INFO_BTF_MODULES= \
      "${@:2}" modules
}

copy_module() {
  local directory sources
  directory=$(module_directory "$1")
  # kbuild takes seconds to find that it has nothing to do.
  sources=$(find controller corestate -type f \( -name '*.[ch]' -o -name Kbuild \) \
    -exec sha256sum {} + | sort | digest)
  if ! grep -qsx "$sources" "$directory/sources"; then
    rm -f "$directory/sources"
    kbuild "$1" >&2 || return
    echo "$sources" >"$directory/sources"
  fi
  cp "$directory/arckfs.ko" "$2"
}

# build_module SERIES DESTINATION
build_module() { locked "$(module_directory "$1")" copy_module "$@"; }
