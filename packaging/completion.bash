# shellcheck shell=bash
# Completion for the arckfs command. It takes its words from the command's help.

_arckfs() {
  local word=${COMP_WORDS[COMP_CWORD]} subcommand=${COMP_WORDS[1]} choices='' i
  COMPREPLY=()
  for ((i = 2; i < COMP_CWORD; i++)); do
    [[ ${COMP_WORDS[i]} == -- ]] || continue
    if declare -F _command_offset >/dev/null; then _command_offset $((i + 1)); fi
    return
  done
  if ((COMP_CWORD == 1)) || [[ $subcommand == help ]]; then
    ((COMP_CWORD > 1)) || choices="--help --version"
    choices+=" unmount $("$1" --help | sed -n '/^Subcommands:/,/^$/s/^  \([a-z]*\) .*/\1/p')"
  elif [[ $word == -* ]]; then
    choices=$("$1" "$subcommand" --help 2>/dev/null | sed -nE 's/^  (-.,)?(-[-a-z]+).*/\2/p')
  elif [[ $3 == --persistence ]]; then
    choices="auto flush eadr msync volatile"
  elif [[ $3 == --libfs ]]; then
    choices="arckfs fpfs"
  elif [[ $3 == -o || $3 == --options ]]; then
    choices="ro rw exec noexec suid nosuid dev nodev allow_other allow_root auto_unmount"
  elif [[ $subcommand == kv && ${COMP_WORDS[2]} == --pool ]]; then
    ((COMP_CWORD != 5)) || choices="get set rm ls"
  elif [[ $subcommand == kv ]] && ((COMP_CWORD == 4)); then
    choices="get set rm ls"
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _arckfs arckfs
