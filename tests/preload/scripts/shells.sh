#!/usr/bin/env bash
# Redirections, pipelines and the working directory, in bash and in dash.
# shellcheck source=tests/preload/scripts/common.sh
source "$(dirname "$0")/common.sh"

for shell in bash dash; do
  need "$shell"
  mkdir "$M/$shell"
  "$shell" -e >"$shell.out" <<END
touch "$M/$shell/touched"
cd "$M/$shell"
{ echo a; /bin/echo b; echo c; } > ordered
echo d >> ordered
cat < ordered | tr a-z A-Z | tee upper | sort -r > sorted
cat sorted upper | paste -s -d ''

exec 3>three 4>four 5>five
echo 3 >&3; /bin/echo 4 >&4; (echo 5 >&5)
exec 3>&- 4>&- 5>&-
cat three four five | paste -s -d ''

exec 3<ordered
read -r _ <&3
mv ordered moved
head -n 1 <&3
rm moved
env -i /bin/cat <&3 | paste -s -d ''

{ echo out; /bin/echo err >&2; echo magic >> /dev/stdout; } >> both 2>&1
env -i /bin/cat both | paste -s -d ' '
for i in 1 2 3 4 5 6 7 8; do /bin/echo line >> appended & done; wait
wc -l < appended
echo f*
echo 'echo sourced' > script; . ./script; $shell script
(set -C; echo again > script) 2>/dev/null || echo kept

mkdir a b; ln -s b link; cd a/../link
/bin/pwd -P
mv ../b ../renamed
/bin/pwd -P; realpath .
cd -P ../../..; /bin/pwd -P
END
  same "DCBAABCD
345
b
cd
out err magic
8
five four
sourced
sourced
kept
$M/$shell/b
$M/$shell/renamed
$M/$shell/renamed
$PWD" "$(<"$shell.out")"
done
