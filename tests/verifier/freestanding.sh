#!/usr/bin/env bash
# freestanding.sh OBJECT...: fails if the objects use a library.
set -euo pipefail

symbols=$(nm --undefined-only --just-symbols "$@" | sort -u)
grep -qx arckfs_alloc <<<"$symbols"
! grep -vE '^(arckfs_.*|mem(cpy|move|set|cmp)|__stack_chk_fail|_GLOBAL_OFFSET_TABLE_|.*:|)$' \
  <<<"$symbols"
