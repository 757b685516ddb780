#!/usr/bin/env bash
# layers.sh OBJECTS...: each argument is one layer's object files, joined by commas. Fails if a
# layer uses a symbol that a later layer defines.
set -euo pipefail

(($# > 1))
used=
for layer; do
  IFS=, read -ra objects <<<"$layer"
  defined=$(nm --defined-only "${objects[@]}" | awk '$2 ~ /^[TDBR]$/ { print $3 }' | sort -u)
  [[ -n $defined ]]
  early=$(comm -12 <(echo "$defined") <(sort -u <<<"$used"))
  if [[ -n $early ]]; then
    echo "an earlier layer uses these, from $layer:"
    c++filt <<<"$early"
    exit 1
  fi
  used+=$'\n'$(nm --undefined-only --just-symbols "${objects[@]}")
done
