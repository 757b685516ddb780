#!/usr/bin/env bash
# Extracts /usr/include into the pool, and compares the two.
# shellcheck source=tests/preload/scripts/common.sh
source "$(dirname "$0")/common.sh"

tar -C /usr -c include | tar -C "$M" -xp
diff -r --no-dereference /usr/include "$M/include"
same "$(describe /usr/include %Ts | cut -d ' ' -f 1-3,6-)" \
  "$(describe "$M/include" %Ts | cut -d ' ' -f 1-3,6-)"
rm -r "$M/include"
