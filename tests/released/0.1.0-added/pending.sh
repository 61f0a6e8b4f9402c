#!/bin/sh
# Release 0.1.0 made the stores here with this.
#
# Fills a store with each kind of row, and leaves it as an upgrade may find it: the daemon has been
# stopped while runs waited, and some supervisors have been killed. It runs in an empty directory.
#
# What is pending must be due on any later day, so each schedule has one slot and each limit is a
# century. Whoever opens the store writes its own `job` and `tell`.
set -eu

# The rows are dated 2026-01-10, so that no clock that reads them is behind them.
shift_by=$(printf %+d $(($(date -u -d '2026-01-10 03:00' +%s) - $(date +%s))))
LD_PRELOAD=$(ls /usr/lib/*/faketime/libfaketime.so.1)
export LD_PRELOAD FAKETIME="$shift_by" DONT_FAKE_MONOTONIC=1
on_server() { [ -z "${OFFPEAK_DATABASE:-}" ] || psql -XAtq "$OFFPEAK_DATABASE" -c "$1"; }
[ -z "${OFFPEAK_DATABASE:-}" ] || offpeak apply
server_clock=$(on_server "SELECT pg_get_functiondef('offpeak.store_time'::regproc)")
on_server "$(echo "$server_clock" | sed "s/clock_timestamp()/& + interval '$shift_by s'/")"

await() {
    tries=0
    until "$@"; do
        [ $((tries += 1)) -lt 900 ] || { echo "gave up waiting for: $*" >&2 && exit 1; }
        sleep 0.1
    done
}
has() { offpeak history --json "$@" | grep -q '"id"'; }
waits() { has "$1" --outcome pending --reason "$2"; }

cat >job <<'END'
echo $PPID $$ >"$OFFPEAK_JOB.pids"
case $OFFPEAK_JOB in
    posting | retrying)
        until [ -e "$OFFPEAK_JOB.ends" ] || [ ! -e job ]; do sleep 0.1; done
        exit 1 ;;
esac
END

write_jobs() {
    cat >draft <<END
timezone = "UTC"
keep = "36500d"
catch_up_gap = "0s"
notify.command = "./tell"
pools.ai.size = 1

[quotas]
site = { per_day = 9, timezone = "$zone" }
api = { per_day = 100 }

[defaults]
command = "exec sh job"
queue_limit = "36500d"

[jobs]
leader = {}
paused = {}
follower = { after = "leader" }
posting = { cards = "site", pool = "ai" }
by-hand = { pool = "ai" }
"記事" = { pool = "ai", $once }
held = { quota = "api", $once }
retrying = { retries = 1, retry_delay = "1s", $once }
replaced = { pool = "ai", $often }
END
    mv draft offpeak.toml
}

zone=Etc/GMT+12 once='' often=''
write_jobs

# The date is a day later on the other side of the date line, so this card expires.
offpeak card add site/me --id expired --pin
zone=Etc/GMT-14
write_jobs

[ -z "${OFFPEAK_DATABASE:-}" ] || offpeak apply
offpeak card add site/me --id posted --data '{"title": "記事"}'
offpeak run posting --card posted -- true
offpeak card add site/me --id doubtful
offpeak run posting --card doubtful -- false || true
offpeak card add site/me --id dropped
offpeak card cancel site/me --id dropped
offpeak card add site/me --id unwritten --draft --date tomorrow
offpeak card add site/me --id under-way
offpeak card add site/me --id waiting --data '{"n": 2}'
offpeak quota record api --id earlier --at 2026-01-01T09:00:00+09:00 --source notes.md
offpeak run failing -- false || true
offpeak pause leader
offpeak resume leader
offpeak pause paused --for 36500d --note kept

offpeak quota hold api --for 36000d
offpeak run posting --card under-way 2>/dev/null &
await test -s posting.pids
offpeak run by-hand 2>/dev/null &
by_hand=$!
await waits by-hand pool

once="schedule = '$(date -u -d '5 seconds' '+%F %T')'" often="schedule = 'every 1s'"
write_jobs
offpeak daemon 2>journal &
daemon=$!
trap 'kill $daemon' EXIT
await waits 記事 pool
await waits held quota
await has replaced --outcome missed
await test -s retrying.pids

trap - EXIT
kill $daemon
wait $daemon
touch retrying.ends
await waits retrying retry
offpeak run leader
often=''
write_jobs

read -r poster post <posting.pids
kill -KILL "$by_hand" "$poster" "$post"
on_server "$server_clock"
