#!/usr/bin/env bash
# Extracts system headers, in a long run all of them, into the pool, and compares the two.
# shellcheck source=tests/preload/scripts/common.sh
source "$(dirname "$0")/common.sh"

tree=include/c++
[[ ${ARCKFS_LONG-} != 1 ]] || tree=include
tar -C /usr -c "$tree" | tar -C "$M" -xp
diff -r --no-dereference "/usr/$tree" "$M/$tree"
same "$(describe "/usr/$tree" %Ts | cut -d ' ' -f 1-3,6-)" \
  "$(describe "$M/$tree" %Ts | cut -d ' ' -f 1-3,6-)"
rm -r "$M/include"
