#!/usr/bin/env bash
# Runs the same commands in the pool and on the host's tmpfs, and compares all that they do.
# shellcheck source=tests/preload/scripts/common.sh
source "$(dirname "$0")/common.sh"

head -c 3000000 /dev/urandom >random
random=$PWD/random

exercise() {
  mkdir -p "$1/deep/er/still"
  cd "$1"
  touch empty
  seq 100000 >numbers
  cp "$random" copy
  cp copy deep/again
  cat copy numbers >joined
  cat "$random" >by-cat
  cat by-cat >"$random.by-cat"
  cp by-cat "$random.by-cp"
  sha256sum "$random".by-*
  dd if=copy of=part bs=4097 skip=3 seek=2 count=50 conv=fsync status=none
  truncate -s 10000000 sparse
  echo end >>sparse
  cp --sparse=always sparse deep/sparse
  sort -r -S 100k -T . -o sorted numbers
  split -n 3 numbers piece-
  tac numbers | tail -n 3
  tail -c 7 numbers
  ln numbers hard
  ln -s deep/er soft
  ln -sr deep/again soft/still/up
  readlink soft/still/up
  realpath --relative-to=. soft/still/up
  mkfifo fifo
  chmod -R go-r deep
  (umask 077 && touch private && mkdir closed)
  install -D -m 750 numbers installed/numbers
  touch -d '2001-02-03 04:05:06.789' empty
  cp -a deep deep-copy
  cp -p empty dated
  stat -c '%n %y' dated
  mv deep-copy installed/
  mv -n part joined || true
  mv copy "$random.moved"
  mv "$random.moved" back
  rm "$(mktemp -p .)"
  cp numbers secret && shred -u secret
  stat -c '%n %F %s %h %a' numbers sparse soft fifo private
  rmdir deep 2>&1 || true
  mkdir numbers 2>&1 || true
  cat deep missing numbers/x 2>&1 || true
  ls -RF
  ls -la >/dev/null
  du -sb numbers
  df . >/dev/null
  sync numbers
  find . -type f -print0 | sort -z | xargs -0 sha256sum
  describe .
  rm -r deep installed
  ls
}

(exercise "$M/tree") >pool.out
(exercise "$PWD/tree") >host.out
diff host.out pool.out
rm -r "$M/tree"
same "" "$(ls -A "$M")"
