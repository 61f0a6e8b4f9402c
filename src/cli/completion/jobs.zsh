_offpeak() {
    local answer
    local -a names expl
    if answer=$(command offpeak completions zsh -- "${(j: :)words[1,CURRENT]}" 2>/dev/null); then
        names=(${(f)answer})
        compset -P 1 '--*='
        _wanted jobs expl job compadd -a names
    else
        _offpeak_fixed "$@"
    fi
}
