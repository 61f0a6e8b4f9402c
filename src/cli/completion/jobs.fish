function __offpeak_jobs
    set -l line (commandline --current-process --cut-at-cursor)
    command offpeak completions fish -- "$line" 2>/dev/null
end
complete -c offpeak -n '__offpeak_jobs >/dev/null' -f -a '(__offpeak_jobs)' -d job
