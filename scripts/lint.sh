#!/usr/bin/env bash
# Runs clang-format, clang-tidy, sparse, shellcheck, ruff and mypy; any finding is a failure.
#
#   scripts/lint.sh            the whole repository
#   scripts/lint.sh PATH...    only these files and folders, named from the top of the repository
#
# On the whole repository, clang-tidy takes up to a quarter of an hour of processor time.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=scripts/guest/kernel.sh
source scripts/guest/kernel.sh

readonly work=build/lint
readonly ruff_version=0.6.9 mypy_version=1.11.2

install_packages build test guest lint
configure release -B "$work"
git ls-files --cached --others --exclude-standard -- "$@" >"$work/files"
[[ -s $work/files ]] || die "no files match: $*"

failed=()

# lint NAME PATTERN COMMAND...: runs COMMAND on the files that match, with their names on its input.
lint() {
  local name=$1 files
  files=$(grep -E "$2" "$work/files") || return 0
  shift 2
  heading "$name"
  "$@" <<<"$files" || failed+=("$name")
}

# Prints what the compiler is given that is, or includes, one of the files named on the input.
translation_units() {
  local unit
  sed "s|^|$PWD/|" >"$work/sources"
  jq -r '.[].file' "$work/once/compile_commands.json" | while read -r unit; do
    if grep -qxF "$unit" "$work/sources" || grep -qFf "$work/sources" "$unit"; then echo "$unit"; fi
  done
}

clang_tidy() {
  # clang-tidy would check a file once for each target that compiles it.
  mkdir -p "$work/once"
  jq 'unique_by(.file)' "$work/compile_commands.json" >"$work/once/compile_commands.json" || return
  # The build's flags are GCC's, some of which mean nothing to Clang.
  translation_units |
    xargs -r -d '\n' -n 1 -P "$(nproc)" clang-tidy -p "$work/once" --quiet \
      --extra-arg={-Wno-unknown-warning-option,-Wno-ignored-optimization-argument} \
      --extra-arg={-Qunused-arguments,-fno-caret-diagnostics}
}

# On the whole module, whichever of its files were named. sparse exits with 0 whatever it finds.
sparse() {
  if ! fetch_kernel 6.1; then
    echo "Skipped: cannot fetch the kernel's headers."
    return 0
  fi
  locked "$(module_directory 6.1)" kbuild 6.1 C=2 >"$work/sparse" 2>&1 || echo failed >>"$work/sparse"
  ! grep . "$work/sparse"
}

# from_pypi NAME VERSION ARGUMENT...: runs that program, installing it the first time.
from_pypi() {
  local home=$work/$1-$2
  if [[ ! -x $home/bin/$1 ]]; then
    echo "Installing $1 $2 in $work"
    python3 -m venv "$home" && "$home/bin/pip" install --quiet "$1==$2" || return
  fi
  "$home/bin/$1" "${@:3}"
}

ruff() {
  local files
  mapfile -t files
  from_pypi ruff "$ruff_version" check "${files[@]}" &&
    from_pypi ruff "$ruff_version" format --diff "${files[@]}"
}

# Tests need no annotations.
mypy() {
  local files
  mapfile -t files < <(grep -v '^tests/')
  ((${#files[@]} == 0)) || from_pypi mypy "$mypy_version" --strict --cache-dir "$work/mypy-cache" \
    --ignore-missing-imports "${files[@]}"
}

lint clang-format '\.(c|cc|h|hpp)$' xargs -d '\n' clang-format --dry-run --Werror
lint shellcheck '\.sh$|^\.ci/run$|^scripts/guest/init$|/mount\.arckfs$|\.bash$' xargs -d '\n' shellcheck --external-sources
lint ruff '\.py$' ruff
lint mypy '\.py$' mypy
lint sparse '^(controller|corestate)/.*\.[ch]$' sparse
lint clang-tidy '\.(c|cc)$' clang_tidy

((${#failed[@]} == 0)) || die "findings from: ${failed[*]}"
