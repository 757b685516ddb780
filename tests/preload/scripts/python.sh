#!/usr/bin/env bash
# Python starts children by vfork and close_range, which must leave its own state alone.
# shellcheck source=tests/preload/scripts/common.sh
source "$(dirname "$0")/common.sh"

need python3

printed=$(
  python3 - <<'END'
import os, subprocess

pool = os.environ["M"]
start = os.getcwd()
os.mkdir(pool + "/d")
with open(pool + "/log", "w") as log:
    subprocess.run(["sh", "-c", "pwd -P; touch made"], stdout=log, cwd=pool + "/d", umask=0o77)
    print("untouched", os.getcwd() == start)
    log.write("parent\n")
open(pool + "/later", "w").close()
END
)
same "untouched True" "$printed"
same "$M/d"$'\nparent' "$(<"$M/log")"
same $'600\n644' "$(stat -c %a "$M/d/made" "$M/later")"
