#!/bin/sh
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
    agent) cat limit ;;
esac
END

write_jobs() {
    cat >draft <<END
timezone = "UTC"
keep = "$keep"
catch_up_gap = "0s"
notify = { command = "./tell", digest = "07:30" }
pools.ai.size = 1

[quotas]
site = { per_day = 9, timezone = "$zone" }
api = { per_day = 100 }
scarce = { per_month = 1 }
dollars = { per_day = 12.5, unit = "usd" }

[defaults]
command = "exec sh job"
queue_limit = "36500d"

[jobs]
leader = {}
paused = {}
follower = { after = "leader" }
posting = { cards = "site", pool = "ai" }
by-hand = { pool = "ai" }
"記事" = { pool = "ai", only_if = "true", $once }
held = { quota = "api", $once }
retrying = { retries = 1, retry_delay = "1s", $once }
replaced = { pool = "ai", $often }
queued = { success_exits = [24], grace = "9s" }
join = { after = ["leader", "queued"] }
late = { schedule = '2020-01-01 00:00' }
$renamed
agent = { agent = "claude", needs = [], resumes = 1, prompt = "Review it.", quota = { dollars = 2 } }
rival = { quota = "scarce", schedule = "2199-01-01 00:00" }
other-rival = { quota = "scarce", schedule = "2199-01-01 00:00" }

[ledger]
file = "posts.csv"
quotas = "site/me"
END
    mv draft offpeak.toml
}

keep=1s zone=Etc/GMT+12 once='' often='' renamed='draft = {}'
printf 'id,published_at\nelsewhere,2026-01-01\n' >posts.csv
write_jobs

# History that has been pruned.
for _ in 1 2 3 4 5 6 7 8 9 10 11 12; do offpeak run draft; done
sleep 1
offpeak prune

# The date is a day later on the other side of the date line, so this card expires.
offpeak card add site/me --id expired --pin
keep=36500d zone=Etc/GMT-14 renamed='final = { was = "draft" }'
write_jobs

[ -z "${OFFPEAK_DATABASE:-}" ] || offpeak apply
offpeak card add site/me --id posted --data '{"title": "記事"}'
offpeak run posting --card posted --grace 9s --timeout 1h -- offpeak result --source https://example.invalid/1
offpeak card add site/me --id doubtful
offpeak run posting --card doubtful -- false || true
offpeak card add site/me --id dropped
offpeak card cancel site/me --id dropped
offpeak card add site/me --id unwritten --draft --date tomorrow
offpeak card add site/me --id under-way
offpeak card add site/me --id waiting --data '{"n": 2}'
offpeak quota record api --id earlier --at 2026-01-01T09:00:00+09:00 --source notes.md
offpeak run failing -- false || true
offpeak pause leader --note lifted
offpeak resume leader
offpeak pause paused --for 36500d --note kept

offpeak run rival
offpeak run other-rival --queue-limit 0
offpeak run loud --notify-output -- echo 'The disk is 91% full.'
offpeak card add dollars --id priced --cost 0.25 --date 'tomorrow 09:00' --draft
offpeak run mended -- false || true
offpeak ack mended
offpeak retry mended --force -- offpeak result --summary 'Wrote it.' --cost 0.5 --source post.md

offpeak quota hold api --for 36000d
offpeak run posting --card under-way 2>/dev/null &
await test -s posting.pids
offpeak run by-hand 2>/dev/null &
by_hand=$!
await waits by-hand pool

# The slot comes after one daemon's stop, so the next runs it however late it starts.
offpeak daemon --for 0
sleep 1
once="schedule = '$(date -u '+%F %T')'" often="schedule = 'every 1s'"
write_jobs
offpeak daemon 2>journal &
daemon=$!
trap 'kill $daemon' EXIT
await waits 記事 pool
await waits held quota
await has replaced --outcome missed
await test -s retrying.pids

cat >limit <<END
{"type":"system","subtype":"init","session_id":"session-1"}
{"type":"assistant","message":{"id":"1","content":[{"type":"text","text":"Reading."}]},"session_id":"session-1"}
{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","resetsAt":$(($(date +%s) + 3600)),"rateLimitType":"five_hour"}}
{"type":"result","is_error":true,"api_error_status":429,"api_error":"usage_limit_reached","session_id":"session-1","total_cost_usd":0.25,"usage":{"input_tokens":1000,"output_tokens":100}}
END
offpeak queue add agent
await waits agent quota

trap - EXIT
kill $daemon
wait $daemon
touch retrying.ends
await waits retrying retry
offpeak run leader
offpeak queue add queued --id first --input 'the input' --timeout 1h
offpeak queue add own --at 'in 1s' --dir . --env PATH=/usr/bin:/bin -- sh job
offpeak queue add posting --card waiting
often=''
write_jobs

read -r poster post <posting.pids
kill -KILL "$by_hand" "$poster" "$post"
on_server "$server_clock"
