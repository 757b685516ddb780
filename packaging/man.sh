#!/usr/bin/env bash
# Makes a man page from a page of docs/.
#
#   packaging/man.sh docs/command.md arckfs.1 1.0.0 "what it does"
set -euo pipefail
source=$1 page=$2 version=$3 summary=$4
name=${page%.*}

# A terminal has no room for tables, so each row becomes a term and its definition.
tables_to_lists() {
  awk -F ' *[|] *' '
    !/^[|]/ { in_table = 0; print; next }
    !in_table {
      in_table = split($0, heads)
      if ($2 != "") printf "**%s%s**\n\n", $2, (NF == 4 && $3 != "" ? ": " $3 : "")
      next
    }
    /^[|]-/ { next }
    {
      printf "%s\n:", $2
      for (i = 3; i < NF; i++) {
        if ($i != "") printf " %s%s%s", (NF > 4 ? "*" heads[i] ":* " : ""), $i, (NF > 4 ? "." : "")
      }
      print "\n"
    }'
}

# A link to another page becomes that page's name.
{
  printf '## NAME\n\n%s - %s\n\n## DESCRIPTION\n' "$name" "$summary"
  sed -E '1d; s/\[([^]]*)\]\(#[^)]*\)/\1/g; s/\[([^]]*)\]\(([^)#]*)[^)]*\)/\1 (\2)/g' "$source" |
    tables_to_lists
  printf '\n## SEE ALSO\n\nThe other pages are in share/doc/arckfs/docs, under the same prefix.\n'
} | lowdown -s -Tman --out-no-smarty --parse-no-super -M shiftheadinglevelby=-1 -M "title=${name^^}" \
  -M "section=${page##*.}" -M "source=ArckFS $version" -o "$page"
