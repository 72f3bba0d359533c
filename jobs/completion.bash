# shellcheck shell=bash
# Bash completion for the trainer: `source jobs/completion.bash`. The program that is being typed
# says what may come next, so this file names no command or option.

_lockstep_trainer() {
  local program=${COMP_WORDS[0]/#\~\//$HOME/} typed=${COMP_WORDS[COMP_CWORD]} before=() word
  # Bash makes three words of --device=cpu.
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    [[ $word == = ]] || before+=("$word")
  done
  [[ $typed != = ]] || typed=

  local options=()
  COMPREPLY=()
  while read -r word; do
    if [[ $word == :files ]]; then
      # The shell's own completion knows how to quote names.
      [[ $typed == -* ]] || { compopt -o default; COMPREPLY=(); return; }
    elif [[ $word == --* && $word == "$typed"* ]]; then
      options+=("$word")
    elif [[ -n $word && $word == "$typed"* ]]; then
      COMPREPLY+=("$word")
    fi
  done < <("$program" --complete "${before[@]}" 2>/dev/null)
  # A hundred options would bury the few commands or values.
  ((${#COMPREPLY[@]} > 0)) || COMPREPLY=("${options[@]}")
}

complete -F _lockstep_trainer trainer
