# shellcheck shell=bash
# In the guest: remakes its NVDIMMs' namespaces, and names what is on them to the tests.

# remake NUMBER dax|pfn ALIGNMENT: what `ndctl create-namespace --reconfig --map mem` does for the
# modes devdax and fsdax. It erases the namespace.
remake() (
  local namespace=namespace$1.0 holder seed uuid driver=nd_pmem
  cd /sys/bus/nd || return
  read -r holder <"devices/$namespace/holder"
  echo "$holder" >"devices/$holder/driver/unbind"
  echo >"devices/$holder/namespace"
  # Or the driver would find the old mode in the namespace's second page.
  echo 1 >"devices/$namespace/force_raw"
  echo "$namespace" >drivers/nd_pmem/bind
  /bin/busybox dd if=/dev/zero of="/dev/pmem$1" bs=8k count=1 conv=fsync status=none
  echo "$namespace" >drivers/nd_pmem/unbind
  echo 0 >"devices/$namespace/force_raw"

  read -r seed <"devices/region$1/$2_seed"
  read -r uuid </proc/sys/kernel/random/uuid
  echo "$uuid" >"devices/$seed/uuid"
  echo ram >"devices/$seed/mode"
  echo "$3" >"devices/$seed/align"
  echo "$namespace" >"devices/$seed/namespace"
  [[ $2 == pfn ]] || driver=dax_pmem
  echo "$seed" >"drivers/$driver/bind"
)

stop_pools() {
  local pool
  for pool in ${ARCKFS_TEST_DEVICE//,/ }; do arckfs stop "$pool" &>/dev/null || true; done
}

host_on_device_dax() {
  stop_pools
  remake 0 dax 4096
  remake 1 dax 4096
  export ARCKFS_TEST_HOSTED=1 ARCKFS_TEST_DEVICE=/dev/dax0.0,/dev/dax1.0
}

host_on_ext4_dax() {
  stop_pools
  remake 0 pfn $((2 << 20))
  modprobe --quiet crc32c_generic || true # newer kernels have no such module
  modprobe ext4
  mkfs.ext4 -qF -b 4096 -m 0 -N 64 -J size=4 -E nodiscard,stride=512 /dev/pmem0
  mount -t ext4 -o dax /dev/pmem0 /mnt
  export ARCKFS_TEST_HOSTED=1 ARCKFS_TEST_DEVICE=/mnt/first,/mnt/second
}
