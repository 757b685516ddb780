#!/usr/bin/env bash
# Installs what is missing, builds, runs the whole benchmark suite, and puts its results in
# build/bench.json and docs/performance.md. Arguments go to bench/run.py, and then the page is left
# alone; try --help.
set -euo pipefail
caller=$PWD
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=tests/programs/fetch.sh
source tests/programs/fetch.sh

top=$PWD
if [[ ${1-} != -h && ${1-} != --help ]]; then
  install_packages build test bench
  fetch_servers
  configure release
  cmake --build --preset release --target arckfs-{command,{linked,internal,leveldb}-workload}
fi
cd "$caller"
(($# > 0)) || set -- --docs "$top/docs/performance.md"
exec "$top/bench/run.py" --json "$top/build/bench.json" "$@"
