# shellcheck shell=bash
# The guest's kernel: fetches one of Debian's, and builds the module and an initramfs for it.
# Nothing is installed. Results go in a cache that several source trees may use at once.
# Source scripts/common.sh first.

cache=$(realpath -m "${ARCKFS_GUEST_CACHE:-build/guest}")

# The suite of Debian's that a series comes from, if this machine's own package lists lack it.
declare -A suite_of=([6.1]=bookworm [6.12]=trixie [newest]=trixie-backports)

# That of this machine's release: Debian 12 has 6.1, and Debian 13 has 6.12.
# shellcheck disable=SC2034 # for those who source this
if grep -qsx VERSION_CODENAME=bookworm /etc/os-release; then default_series=6.1; else default_series=6.12; fi

# locked PATH COMMAND...: runs COMMAND, which makes PATH, while nobody else does.
locked() {
  mkdir -p "${1%/*}"
  (flock 9 && "${@:2}" 9>&-) 9>"$1.lock"
}

apt_options=(-o APT::Sandbox::User=root)

# dependencies PACKAGE PATTERN: those of its dependencies whose names start with PATTERN.
dependencies() { apt-cache "${apt_options[@]}" depends "$1" | grep -oP "Depends: \K($2)\S*"; }

# A kernel boots seconds sooner if the emulator does not have to decompress it.
decompress_kernel() {
  local setup_sectors offset bytes
  read -r setup_sectors < <(od -An -tu1 -j $((0x1f1)) -N 1 "$1")
  read -r offset bytes < <(od -An -tu4 -j $((0x248)) -N 8 "$1")
  dd if="$1" of="$2.packed" status=none iflag=skip_bytes,count_bytes bs=1M \
    skip=$(((setup_sectors + 1) * 512 + offset)) count=$((bytes - 4)) || return
  { xz -dc "$2.packed" || zstd -dc "$2.packed"; } >"$2" 2>/dev/null && rm "$2.packed"
}

# own_flavour SERIES: the suffix of its metapackages in this machine's package lists, if they have it.
own_flavour() {
  local flavour
  for flavour in amd64 "$1-amd64"; do
    if [[ $(dependencies "linux-image-$flavour" linux-image- 2>/dev/null) == "linux-image-$1."* ]]; then
      echo "$flavour" && return
    fi
  done
  return 1
}

# use_suite SUITE DIRECTORY: has apt, in this shell, see that suite alone, on the mirror that this
# machine uses, as if nothing were installed. Its lists go in DIRECTORY.
use_suite() {
  local mirror
  # shellcheck disable=SC2016 # apt expands it
  read -r mirror < <(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian') ||
    { echo "apt's package lists name no mirror of Debian" >&2 && return 1; }
  mkdir -p "$2"/{lists/partial,archives/partial,empty} || return
  printf 'deb [arch=amd64] %s %s main\n' "$mirror" "${1%-backports}" "$mirror" "$1" | uniq >"$2/sources.list"
  apt_options+=(-o "Dir::Etc::SourceList=$2/sources.list" -o "Dir::Etc::SourceParts=$2/empty"
    -o Dir::Etc::Preferences=/dev/null -o "Dir::Etc::PreferencesParts=$2/empty"
    -o "Dir::State::Lists=$2/lists" -o Dir::State::status=/dev/null -o "Dir::Cache=$2"
    -o Acquire::Languages=none)
  # The hooks of this machine's configuration would act on its own lists.
  printf '#clear %s;\n' APT::Update::{Pre-Invoke,Post-Invoke,Post-Invoke-Success} >"$2/apt.conf"
  apt-get "${apt_options[@]}" -c "$2/apt.conf" -qq --error-on=any update >&2 || return
  apt_options+=(-o "APT::Default-Release=$1")
}

# unpack DIRECTORY PACKAGE...: laid out as a merged /usr, whichever way the packages are.
unpack() (
  local package
  mkdir -p "$1/usr/lib" && cd "$1" && ln -s usr/lib lib || return
  apt-get "${apt_options[@]}" -qq download "${@:2}" >&2 || return
  for package in *.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink && rm "$package" || return
  done
)

# Makes each program under the current directory's PATH... use the libraries in ./toolchain.
use_own_libraries() {
  local program libraries
  while read -r program; do
    [[ $(head -c 4 "$program" | tr -d '\0') == $'\x7fELF' ]] || continue
    libraries=$(realpath --relative-to "${program%/*}" toolchain/usr/lib/x86_64-linux-gnu)
    mv "$program" "$program.elf" || return
    cat >"$program" <<END
#!/bin/sh
self=\$(readlink -f "\$0")
libraries=\${self%/*}/$libraries
exec "\$libraries/ld-linux-x86-64.so.2" --library-path "\$libraries" --argv0 "\$self" "\$self.elf" "\$@"
END
    chmod +x "$program" || return
  done < <(find "$@" -type f -perm -u+x ! -name '*.so*' ! -name '*.elf')
}

# Another release's kernel needs that release's compiler, and its build tools need its libraries.
unpack_toolchain() {
  local compiler packages
  compiler=$(grep -oP -m 1 'gcc-\d+' headers/.config) || return
  mapfile -t packages < <(apt-get "${apt_options[@]}" --simulate --no-install-recommends install \
    "$compiler" "$(basename usr/lib/linux-kbuild-*)" | awk '$1 == "Inst" { print $2 }')
  unpack toolchain "${packages[@]}" &&
    use_own_libraries usr/lib/linux-kbuild-* toolchain/usr/{bin/x86_64-linux-gnu-*,lib*/gcc} &&
    mkdir toolchain/bin && ln -sr toolchain/usr/bin/{"$compiler",x86_64-linux-gnu-*,as,ld} toolchain/bin
}

unpack_kernel() (
  local kernel=$cache/$1 flavour image headers parts
  [[ ! -d $kernel ]] || return 0
  rm -rf "$kernel.new" && mkdir -p "$kernel.new" && cd "$kernel.new" || return
  flavour=$(own_flavour "$1") || { flavour=amd64 && use_suite "${suite_of[$1]}" "$PWD/apt"; } || return
  image=$(dependencies "linux-image-$flavour" linux-image-) &&
    headers=$(dependencies "linux-headers-$flavour" linux-headers-) || return
  mapfile -t parts < <(dependencies "$headers" 'linux-headers-|linux-kbuild-|linux-base-'
    dependencies "$image" 'linux-binary-|linux-modules-')
  echo "Fetching $image into $cache" >&2
  unpack . "$image" "$headers" "${parts[@]}" || return
  echo "${image#linux-image-}" >release
  ln -s "usr/src/$headers" headers
  ln -s usr/src/linux-headers-*-common common
  if [[ -d apt ]]; then unpack_toolchain && rm -r apt || return; fi
  /sbin/depmod -b . "$(<release)" &&
    decompress_kernel "$(find . -type f -name 'vmlinuz*' -print -quit)" vmlinux || return
  mv "$kernel.new" "$kernel"
)

# fetch_kernel SERIES: makes $cache/SERIES, with vmlinux, its modules and its headers; and, if it
# is another release's, with its toolchain.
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
    PATH=$kernel/toolchain/bin:$PATH MAKEFLAGS='' make -s -j "$(nproc)" -C "$kernel/headers" \
      -f "$(realpath "$kernel/common/Makefile")" KBUILD_OUTPUT="$(realpath "$kernel/headers")" \
      M="$directory" CONFIG_DEBUG_INFO_BTF_MODULES= CONFIG_PAHOLE_VERSION=0 PAHOLE=false \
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
