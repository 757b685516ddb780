#!/usr/bin/env bash
# rsync -a into the pool, over what is there, and out again.
# shellcheck source=tests/preload/scripts/common.sh
source "$(dirname "$0")/common.sh"

need rsync

cp -r /usr/include/linux source
ln -s types.h source/link
head -c 2000000 /dev/urandom >source/random
chmod 640 source/random

rsync -a source/ "$M/copy/"
diff -r --no-dereference source "$M/copy"

echo more >>source/random
rm -r source/netfilter
rsync -a --delete --no-whole-file source/ "$M/copy/"
same "" "$(rsync -a --checksum --itemize-changes --dry-run source/ "$M/copy/")"

rsync -a "$M/copy/" back/
diff -r --no-dereference source back
same "$(describe source %Ts)" "$(describe back %Ts)"
