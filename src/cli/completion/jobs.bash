_offpeak() {
    local names name
    if names=$(command offpeak completions bash -- "${COMP_LINE:0:COMP_POINT}" "$2" 2>/dev/null); then
        COMPREPLY=()
        # Not compgen -W, which would run a command substitution in a name.
        while IFS= read -r name; do
            if [[ -n $name ]]; then COMPREPLY+=("$name"); fi
        done <<<"$names"
    else
        _offpeak_fixed "$@"
    fi
}
