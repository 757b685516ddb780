#!/usr/bin/env bash
# fio writes and verifies, in threads and in forked jobs, on their own files and on a shared one.
# shellcheck source=tests/preload/scripts/common.sh
source "$(dirname "$0")/common.sh"

need fio

run() {
  fio --directory="$M" --verify=crc32c --verify_fatal=1 --verify_state_save=0 --numjobs=4 \
    --size=16m --output=fio.out "$@" || { cat fio.out && false; }
  same 4 "$(grep -c 'err= 0' fio.out)"
  rm "$M"/*
}

run --name=threads --thread --rw=randwrite --bsrange=256-64k --ioengine=psync
run --name=forks --rw=randrw --bs=4k --ioengine=sync --fsync=64
run --name=vectors --rw=write --bs=1m --ioengine=pvsync2 --fallocate=none
run --name=shared-threads --thread --filename=one --offset_increment=16m --rw=randwrite --bs=4k
run --name=shared-forks --filename=one --offset_increment=16m --rw=randwrite --bs=16k
