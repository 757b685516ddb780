# shellcheck shell=bash
# Sourced by each script, which runs under `arckfs run` in an empty host directory. The pool is at
# $M, which is ./m. Any command that fails, fails the test.
set -Eeuo pipefail
trap 'echo "${BASH_SOURCE[0]}:$LINENO: failed: $BASH_COMMAND" >&2' ERR

export M=$ARCKFS_AT LC_ALL=C

skip() {
  echo "skipped: $*"
  exit 77
}

need() {
  command -v "$1" >/dev/null || skip "$1 is not installed"
}

# same EXPECTED ACTUAL
same() {
  [[ $1 == "$2" ]] && return
  printf 'line %s: expected:\n%s\nbut got:\n%s\n' "${BASH_LINENO[0]}" "$1" "$2" >&2
  exit 1
}

# fails MESSAGE COMMAND...: the command fails, and says MESSAGE.
fails() {
  local output
  output=$("${@:2}" 2>&1) || { [[ $output == *"$1"* ]] && return; }
  printf 'line %s: expected a failure with "%s", but got:\n%s\n' "${BASH_LINENO[0]}" "$1" "$output" >&2
  exit 1
}

# describe DIRECTORY [FORMAT]: what find knows of each file in it, in order of name.
describe() {
  (cd "$1" && find . -mindepth 1 -printf "%p %y %m %U %G %l ${2-}\n" | sort)
}
