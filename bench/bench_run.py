"""What it costs to wrap a job in `offpeak run`, beside the wrappers that people write."""

import subprocess
import time

from big_store import big_store
from harness import Row, median, private_kib, resident_kib, sandbox, timed

PID_GUARD = """
if [ -e "$1" ] && kill -0 "$(cat "$1")" 2>/dev/null; then exit 0; fi
echo $$ > "$1"; trap 'rm -f "$1"' EXIT
/bin/true
"""


def in_turn(commands, rounds=300):
    """The median milliseconds of each. They take turns, so that noise falls on all alike."""
    samples = [[timed(argv, env) for argv, env in commands] for _ in range(rounds)]
    return [median(column) for column in zip(*samples[10:])]


def waiting_memory(binary, root, env, count=20):
    """The MiB of one supervisor in a pool's line: private, and resident."""
    hold = [binary, "run", "holder", "--pool", "p=1", "--", "sh", "-c", "echo; cat"]
    with subprocess.Popen(hold, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        line = [subprocess.Popen([binary, "run", f"w{n}", "--pool", "p=1", "--", "true"], env=env) for n in range(count)]
        time.sleep(3)
        sizes = [median([size(waiter.pid) for waiter in line]) / 1024 for size in (private_kib, resident_kib)]
    for waiter in line:
        waiter.wait()
    return sizes


def rows(binary):
    with sandbox() as (root, env), big_store(binary) as (_, big_env):
        run = [binary, "run", "job-0001", "--", "/bin/true"]
        empty, big, flock, guard = in_turn(
            [
                (run, env),
                (run, big_env),
                (["flock", "-n", str(root / "lock"), "timeout", "60", "/bin/true"], env),
                (["bash", "-c", PID_GUARD, "guard", str(root / "pid")], env),
            ]
        )
        yield Row(
            "`run j -- /bin/true`, recorded",
            f"{empty:.1f} ms ({empty / flock:.2f} times)",
            f"flock + timeout {flock:.1f} ms; a bash pid guard {guard:.1f} ms",
            "3 times flock + timeout",
            empty <= 3 * flock,
        )
        yield Row(
            "The same with 1,000 jobs in the file and 1,000,000 past runs",
            f"{big:.1f} ms ({big / empty:.2f} times)",
            target="2 times the empty case",
            met=big <= 2 * empty,
        )
        private, resident = waiting_memory(binary, root, env)
        yield Row("Memory of a supervisor that waits", f"{private:.1f} MiB private ({resident:.1f} resident)")
