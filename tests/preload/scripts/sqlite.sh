#!/usr/bin/env bash
# Two processes add rows to one database, a transaction each, in rollback-journal mode.
# shellcheck source=tests/preload/scripts/common.sh
source "$(dirname "$0")/common.sh"

need sqlite3

same delete "$(sqlite3 "$M/db" 'PRAGMA journal_mode = DELETE; CREATE TABLE t (writer, n, filler)')"

add_rows() {
  {
    echo '.timeout 300000'
    for n in {1..1000}; do echo "INSERT INTO t VALUES ($1, $n, randomblob(200));"; done
  } | sqlite3 -bail "$M/db"
}

add_rows 1 &
first=$!
add_rows 2
wait "$first"

same ok "$(sqlite3 "$M/db" 'PRAGMA integrity_check')"
same $'1000\n1000' "$(sqlite3 "$M/db" 'SELECT count(DISTINCT n) FROM t GROUP BY writer')"
