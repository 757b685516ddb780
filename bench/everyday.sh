#!/bin/sh
# The everyday jobs, for `arckfs bench` and for bench/run.py. Installed as libexec/arckfs-everyday.
#
#   everyday.sh list                  a line for each job: its name, its kind, a program that it
#                                     lacks or -, and its title, with tabs between
#   everyday.sh prepare INPUTS        makes what the jobs read, from the files in INPUTS/tree
#   everyday.sh begin INPUTS DIR      makes DIR/arckfs-workload, to which the jobs keep
#   everyday.sh run INPUTS DIR JOB    the step that is timed
#   everyday.sh check INPUTS DIR JOB  prints a summary of the job's result, which must be the same
#                                     on every file system, and sets up the next job
#
# The jobs run in the order of the list, each on what those before it left. INPUTS is a directory on
# tmpfs. Both paths are absolute. Before a job starts, the step `run` uses only the shell's builtins.
set -eu

# The caller's settings must neither change the work nor send it to another repository.
unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_OBJECT_DIRECTORY GIT_COMMON_DIR GIT_CONFIG \
  GIT_CONFIG_COUNT GIT_CONFIG_PARAMETERS MAKEFLAGS MAKEFILES TAR_OPTIONS
export LC_ALL=C GIT_CONFIG_NOSYSTEM=1 GIT_CONFIG_GLOBAL=/dev/null
export GIT_AUTHOR_NAME=bench GIT_AUTHOR_EMAIL=bench@example.org GIT_AUTHOR_DATE='1700000000 +0000'
export GIT_COMMITTER_NAME=bench GIT_COMMITTER_EMAIL=bench@example.org
export GIT_COMMITTER_DATE="$GIT_AUTHOR_DATE"
umask 022

# The system's Python if there is one, since a version manager's is a slow script.
python=/usr/bin/python3
[ -x "$python" ] || python=python3

have() { command -v "$1" >/dev/null; }

# job NAME KIND TITLE PROGRAM...: KIND is `programs` if the job mostly starts them, or `files`.
job() {
  name=$1 kind=$2 title=$3 missing=-
  shift 3
  for program in "$@" tar find xargs; do have "$program" || missing=$program; done
  printf '%s\t%s\t%s\t%s\n' "$name" "$kind" "$missing" "$title"
}

list() {
  job tar_x files 'tar x'
  job find files 'find -size'
  job grep files 'grep -r' grep
  job du files 'du'
  job tar_c files 'tar c'
  job cp_r files 'cp -r'
  job cp_al files 'cp -al'
  job chmod files 'chmod -R'
  job rm_r files 'rm -r'
  job make programs 'make -j2' make
  job wc programs 'xargs -n1 wc'
  job touch files 'xargs -P2 touch'
  job install files 'dpkg-deb -x' dpkg-deb
  job workers files 'Python workers' "$python"
  job git_commit files 'git add and commit' git
  job git_status files 'git status' git
  job git_clone files 'git clone' git
  job git_checkout files 'git checkout' git
}

# every N: passes on the first of every N lines.
every() {
  count=0
  while IFS= read -r line; do
    [ $((count % $1)) -ne 0 ] || printf '%s\n' "$line"
    count=$((count + 1))
  done
}

prepare() {
  cd "$inputs"
  echo TODO >tree/NOTES # so that grep finds something in any tree
  # Old times, so that git need not read again the files that are as new as its index.
  tar -cf tree.tar --sort=name --mtime=@1700000000 --owner=0 --group=0 tree
  # Only names that make and xargs take as they are.
  find tree -type f ! -path '*[!A-Za-z0-9_./+-]*' | sort >files
  every 25 <files >few
  every 4 <files >edited
  seq -f 'file-%.0f' "$(wc -l <files)" >names

  # shellcheck disable=SC2016 # make expands them
  {
    echo 'all: ; cat $^ >$@'
    count=0
    while read -r file; do
      count=$((count + 1))
      printf 'all: %d.o\n%d.o: ../%s; cp $< $@\n' "$count" "$count" "$file"
    done <few
  } >Makefile

  cat >workers.py <<'END'
import multiprocessing, os, sys, zlib

def summarise(numbered):
    number, path = numbered
    with open(path, "rb") as source, open(f"sums/{number}.new", "w") as result:
        print(zlib.crc32(source.read()), file=result)
    os.rename(f"sums/{number}.new", f"sums/{number}")

os.mkdir("sums")
with multiprocessing.get_context("fork").Pool(2) as pool:
    pool.map(summarise, enumerate(sys.stdin.read().split()), 32)
END

  if have dpkg-deb; then
    mkdir -p package/DEBIAN
    mv tree package
    printf '%s\n' 'Package: tree' 'Version: 1' 'Architecture: all' 'Description: a tree' \
      'Maintainer: bench <bench@example.org>' >package/DEBIAN/control
    TMPDIR=$inputs dpkg-deb --root-owner-group -Znone --build package tree.deb >/dev/null
  fi
  rm -rf package tree
}

run() {
  exec >"$inputs/output"
  case $1 in
  tar_x) exec tar -xf "$inputs/tree.tar" ;;
  find) exec find tree -type f -size +8k ;;
  grep) exec grep -r TODO tree ;;
  du) exec du -a tree ;;
  tar_c) exec tar -cf tree.tar tree ;;
  cp_r) exec cp -r tree copy ;;
  cp_al) exec cp -al copy links ;;
  chmod) exec chmod -R go-rx copy ;;
  rm_r) exec rm -r links copy ;;
  make) mkdir objects && exec make -rs -j2 -C objects -f "$inputs/Makefile" ;;
  wc) exec xargs -n1 wc -l <"$inputs/few" ;;
  touch) mkdir touched && cd touched && exec xargs -P2 -n500 touch <"$inputs/names" ;;
  install) exec dpkg-deb -x "$inputs/tree.deb" installed ;;
  workers) exec "$python" -IB "$inputs/workers.py" <"$inputs/files" ;;
  git_commit)
    cd tree
    git init -q --template= -b main
    git add -f .
    exec git -c maintenance.auto=false -c gc.auto=0 commit -qm first
    ;;
  git_status) exec git -C tree status --porcelain ;;
  git_clone) exec git clone -q --template= tree clone/tree ;;
  git_checkout) exec git -C clone/tree checkout -q main ;;
  *) usage ;;
  esac
}

# Sums the names, types, modes, links and sizes under a directory, but for git's own files.
listing() {
  find "$1" -name .git -prune -o -type d -printf '%p %m\n' -o -printf '%p %y %m %n %s %l\n' |
    sort | cksum
}

# The same, and every byte.
contents() {
  listing "$1"
  find "$1" -name .git -prune -o -type f -print0 | sort -z | xargs -0 cat | cksum
}

# Leaves the clone on a branch in which every fourth file differs.
edit_clone() {
  while read -r file; do echo edited >>"clone/$file"; done <"$inputs/edited"
  git -C clone/tree checkout -qb edited
  git -C clone/tree -c core.compression=0 -c maintenance.auto=false -c gc.auto=0 commit -qam second
}

# It also removes what no later job uses, to need less room.
check() {
  case $1 in
  tar_x) contents tree ;;
  find | grep | wc | git_status) sort "$inputs/output" | cksum ;;
  du) cut -f2 "$inputs/output" | sort | cksum ;; # each file system counts blocks in its own way
  tar_c) tar -df tree.tar && tar -tf tree.tar | sort | cksum && rm tree.tar ;;
  cp_r) contents copy ;;
  cp_al | chmod) listing links ;;
  rm_r) listing . ;;
  make) contents objects && rm -r objects ;;
  touch) listing touched && rm -r touched ;;
  install) contents installed && rm -r installed ;;
  workers) contents sums && rm -r sums ;;
  git_commit) git -C tree rev-parse HEAD ;;
  git_clone) contents clone && edit_clone ;;
  git_checkout) contents clone ;;
  *) usage ;;
  esac
}

usage() {
  echo "usage: $0 list | prepare INPUTS | begin INPUTS DIR | run|check INPUTS DIR JOB" >&2
  exit 2
}

inputs=${2-}
case ${1-}:$# in
list:1) list ;;
prepare:2) prepare ;;
begin:3) mkdir "$3/arckfs-workload" ;;
run:4 | check:4)
  cd "$3/arckfs-workload"
  "$1" "$4"
  ;;
*) usage ;;
esac
