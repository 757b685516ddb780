#!/usr/bin/env bash
# Compares the libraries' symbols and the headers' types with those that have been released.
#
#   tests/release/abi/check.sh BUILD-DIR            anything but an addition fails
#   tests/release/abi/check.sh BUILD-DIR --record   checks, and then adds what is new
set -euo pipefail
build=$(realpath "$1") record=${2-}
cd "$(dirname "$0")"
command -v abidiff >/dev/null || { echo "Skipped: needs abigail-tools" && exit 77; }
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

folders=(../../../libfs/include ../../../customfs/kvfs/include)
libraries=(libarckfs libarckfs-kvfs)
{
  for library in "${libraries[@]}"; do
    strip --strip-debug -o "$work/$library" "$build/lib/$library.so"
    nm --dynamic --defined-only "$work/$library" | sed -nE 's/.* T ([a-z_0-9]+)@.*/FUNCTION(\1)/p'
  done
  find "${folders[@]}" -name '*.h' -exec cat {} + |
    grep -oP '(#define |enum { )\KARCKFS_(?!VERSION_)\w+(?= )' | sed 's/.*/CONSTANT(&)/'
} >"$work/names.h"
gcc -g -shared -fPIC -fdebug-prefix-map="$PWD"=. "${folders[@]/#/-I}" -I"$work" surface.c \
  -o "$work/surface"

for name in "${libraries[@]}" surface; do
  abidw --no-{corpus-path,comp-dir-path,show-locs,elf-needed} --short-locs --type-id-style hash \
    "$work/$name" >"$work/$name.abi"
  compare=(abidiff --no-default-suppression --suppressions libc.suppr "$name.abi" "$work/$name.abi")
  "${compare[@]}" --leaf-changes-only >"$work/changes" && continue
  cat "$work/changes"
  # The suppression also lets through a field that pushes others along.
  if grep -qE 'data member (change|deletion)' "$work/changes" ||
    ! "${compare[@]}" --no-added-syms --suppressions growth.suppr >/dev/null; then
    echo "That breaks released programs." && exit 1
  fi
  [[ $record == --record ]] || { echo "If those additions are meant, use --record." && exit 1; }
  cp "$work/$name.abi" .
done
