#!/usr/bin/env bash
# Explores every state of recall.pml with Spin. Exits with 77 if Spin is not installed.
#
#   check.sh                     the protocol must hold; ARCKFS_LONG=1 tries more mixes of calls
#   check.sh SWITCH VIOLATION    with -DSWITCH, Spin must report an error that matches VIOLATION
set -euo pipefail

model=$(realpath "$(dirname "$0")/recall.pml")
readonly model switch=${1:-} violation=${2:-}

fail() {
  echo "check.sh: $*" >&2
  exit 1
}

(($# == 0 || $# == 2)) || fail "usage: check.sh [SWITCH VIOLATION]"
if ! command -v spin >/dev/null; then
  echo "Skipped: spin is not installed."
  exit 77
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp "$model" .

defines=()
optimize=-O1
if [[ -n $switch ]]; then
  defines=("-D$switch")
  optimize=-O0 # the search is over sooner than the optimizer would be
elif [[ ${ARCKFS_LONG:-} == 1 ]]; then
  defines=(-DLONG)
fi

spin "${defines[@]}" -a recall.pml
"${CC:-cc}" "$optimize" -w -DSAFETY -DMEMLIM=2048 -o pan pan.c
./pan -n -w22 | tee report

# The search exits with zero whatever it finds, and also when it stops short.
if [[ -n $switch ]]; then
  grep -Eq "^pan:1: .*($violation)" report || fail "with $switch, Spin did not report: $violation"
elif ! grep -q 'errors: 0$' report; then
  spin "${defines[@]}" -t -p -g recall.pml || true
  fail "the protocol is broken; the steps above show how"
elif grep -Eq 'Search not completed|max search depth too small' report; then
  fail "some states were not explored"
fi
