"""What 10,000 waiting runs cost: behind a pool of 2, and behind one target that is down."""

import contextlib
import json
import os
import pathlib
import socket
import sqlite3
import subprocess
import time
from collections.abc import Callable, Iterator

import peers
from harness import Row, median, resident_kib, sandbox, timed

COUNT = 10_000
WINDOW = 15
WORK = 0.1


def until(happened: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not happened():
        if time.monotonic() > deadline:
            raise RuntimeError("gave up waiting")
        time.sleep(0.005)


def waiting(root: pathlib.Path, reason: str) -> int:
    time.sleep(0.2)
    uri = f"file:{root}/state/offpeak.db?mode=ro"
    try:
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as store:
            query = "SELECT COUNT(*) FROM runs WHERE ended_at IS NULL AND reason = ?"
            return int(store.execute(query, [reason]).fetchone()[0])
    except sqlite3.OperationalError:
        return 0


def children(pid: int) -> int:
    lists = pathlib.Path(f"/proc/{pid}/task").glob("*/children")
    return sum(len(path.read_text().split()) for path in lists)


def busy_share(marks: pathlib.Path) -> float:
    """Each job adds one byte. Only its own sleep counts as time in the seat."""
    until(marks.exists)
    before = marks.stat().st_size
    time.sleep(WINDOW)
    return (marks.stat().st_size - before) * WORK / (2 * WINDOW)


def seconds_to_exit(process: subprocess.Popen[bytes]) -> float:
    began = time.monotonic()
    process.terminate()
    process.wait()
    return time.monotonic() - began


def command(root: pathlib.Path) -> list[str]:
    return ["sh", "-c", f"echo >> {root}/marks; exec sleep {WORK}"]


@contextlib.contextmanager
def daemon(binary: str, root: pathlib.Path, env: dict[str, str], needs: str = "") -> Iterator[subprocess.Popen[bytes]]:
    jobs = "".join(f"[jobs.j{number}]\n" for number in range(COUNT))
    defaults = f"schedule = '@reboot'\npool = 'p'\nqueue_limit = '1d'\ncommand = {json.dumps(command(root))}\n{needs}"
    (root / "jobs.toml").write_text(f"[pools]\np = 2\n[defaults]\n{defaults}\n{jobs}")
    own = env | {"OFFPEAK_CONFIG": str(root / "jobs.toml"), "OFFPEAK_KEEP_AWAKE": "0"}
    process = subprocess.Popen([binary, "daemon"], env=own, stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        seconds_to_exit(process)


def pueue_in_a_pool() -> str:
    try:
        peer = peers.Pueue()
    except (OSError, subprocess.CalledProcessError):
        return "pueue is not installed"
    with sandbox() as (root, env):
        peer.prepare(root, [(int(time.time()), command(root))] * COUNT)
        path = root / ".local/share/pueue/state.json"
        state = json.loads(path.read_text())
        state["groups"]["default"]["parallel_tasks"] = 2
        path.write_text(json.dumps(state))
        with peer.start(root, env) as process:
            busy = busy_share(root / "marks")
            return f"pueue: seats {busy:.0%} busy, {resident_kib(process.pid) / 1024:.0f} MiB"


def in_a_pool(binary: str) -> Iterator[Row]:
    with sandbox() as (root, env), daemon(binary, root, env) as process:
        until(lambda: waiting(root, "pool") > COUNT - 1000)
        time.sleep(2)
        busy, count, mib = busy_share(root / "marks"), children(process.pid), resident_kib(process.pid) / 1024
        other = median([timed([binary, "run", "other", "--", "true"], env) for _ in range(21)])
        exit_takes = seconds_to_exit(process)
    yield Row(
        "10,000 runs of 0.1 s wait for a pool of 2",
        f"seats {busy:.0%} busy, {mib:.0f} MiB, {count} supervisors",
        pueue_in_a_pool(),
        "85% busy, under 40 MiB",
        busy >= 0.85 and mib < 40,
    )
    yield Row("An unrelated `run` meanwhile", f"{other:.0f} ms", "", "under 100 ms", other < 100)
    yield Row("The daemon's exit after TERM", f"{exit_takes:.1f} s", "", "under 5 s", exit_takes < 5)


def behind_a_target(binary: str) -> Iterator[Row]:
    with sandbox() as (root, env), socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        with daemon(binary, root, env, f"needs = 'tcp://127.0.0.1:{server.getsockname()[1]}'") as process:
            until(lambda: waiting(root, "network") == COUNT)
            time.sleep(2)
            threads, count = len(os.listdir(f"/proc/{process.pid}/task")), children(process.pid)
            server.listen(128)
            began = time.monotonic()
            until((root / "marks").exists)
            took = time.monotonic() - began
    yield Row(
        "10,000 runs wait for one target, which returns in the first minute",
        f"first start after {took * 1000:.0f} ms; {threads} threads and {count} supervisors before",
        "",
        "within 500 ms",
        took < 0.5,
    )


def rows(binary: str) -> Iterator[Row]:
    yield from in_a_pool(binary)
    yield from behind_a_target(binary)
