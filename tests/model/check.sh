#!/usr/bin/env bash
# Explores every state of MODEL.pml with Spin. Exits with 77 if Spin is not installed.
#
#   check.sh MODEL                     the protocol must hold; ARCKFS_LONG=1 tries more mixes of calls
#   check.sh MODEL SWITCH VIOLATION    with -DSWITCH, Spin must report an error that matches VIOLATION
set -euo pipefail

folder=$(realpath "$(dirname "$0")")
readonly folder model=${1:-}.pml switch=${2:-} violation=${3:-}

fail() {
  echo "check.sh: $*" >&2
  exit 1
}

(($# == 1 || $# == 3)) || fail "usage: check.sh MODEL [SWITCH VIOLATION]"
[[ -f $folder/$model ]] || fail "there is no $model in $folder"
if ! command -v spin >/dev/null; then
  echo "Skipped: spin is not installed."
  exit 77
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp "$folder/$model" "$folder"/*.inc .

defines=()
flags=(-O1)
if [[ -n $switch ]]; then
  defines=("-D$switch")
  flags=(-O0) # the search is over sooner than the optimizer would be
elif [[ ${ARCKFS_LONG:-} == 1 ]]; then
  defines=(-DLONG)
  flags+=(-DCOLLAPSE) # slower, but the states fit in memory
fi

spin "${defines[@]}" -a "$model"
"${CC:-cc}" "${flags[@]}" -w -DSAFETY -DMEMLIM=2048 -o pan pan.c
# locks.pml never ends, so its search is deep.
./pan -n -w22 -m2000000 | tee report

# The search exits with zero whatever it finds, and also when it stops short.
if [[ -n $switch ]]; then
  grep -Eq "^pan:1: .*($violation)" report || fail "with $switch, Spin did not report: $violation"
elif ! grep -q 'errors: 0$' report; then
  spin "${defines[@]}" -t -p -g "$model" || true
  fail "the protocol is broken; the steps above show how"
elif grep -Eq 'Search not completed|max search depth too small' report; then
  fail "some states were not explored"
fi
