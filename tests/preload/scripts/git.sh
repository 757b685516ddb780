#!/usr/bin/env bash
# git maps its index and its packs.
# shellcheck source=tests/preload/scripts/common.sh
source "$(dirname "$0")/common.sh"

need git
export HOME=$PWD GIT_CONFIG_NOSYSTEM=1
git config --global user.name Test
git config --global user.email test@example.invalid

git init --quiet --initial-branch main origin
cp -r /usr/include/linux/netfilter origin/
git -C origin add .
git -C origin commit --quiet --message first

git clone --quiet origin "$M/clone"
cd "$M/clone"
echo more >>netfilter/nf_tables.h
git commit --quiet --all --message second
git gc --quiet
git fsck --strict
same $'second\nfirst' "$(git log --format=%s)"
same "" "$(git status --porcelain)"
git checkout --quiet HEAD~
diff -r "$HOME/origin/netfilter" netfilter
