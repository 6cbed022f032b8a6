/**
 * Each script passes the words up to the cursor to the CLI, and completes file names if the CLI has nothing to offer.
 */
export const SCRIPTS = {
  bash: `# In ~/.bashrc: eval "$(berthage completion bash)"
_berthage() {
  local value
  COMPREPLY=()
  while IFS=$'\\t' read -r value _; do
    COMPREPLY+=("$value")
  done < <(berthage __complete -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _berthage berthage`,

  zsh: `# In ~/.zshrc, after compinit: eval "$(berthage completion zsh)"
_berthage() {
  local -a found
  found=(\${(f)"$(berthage __complete -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then
    found=("\${(@)found/$'\\t'/:}")
    _describe berthage found
  else
    _files
  fi
}
compdef _berthage berthage`,

  fish: `# berthage completion fish > ~/.config/fish/completions/berthage.fish
function __berthage_complete
    set -l current (commandline -ct)
    set -l before (commandline -opc)
    set -e before[1]
    set -l found (berthage __complete -- $before "$current" 2>/dev/null)
    if set -q found[1]
        printf '%s\\n' $found
    else
        __fish_complete_path "$current"
    end
end
complete -c berthage -f -a '(__berthage_complete)'`,
};
