"""The queue beside pueue: the cost of adding to a long one, and the time to drain one."""

import contextlib
import json
import subprocess
import time
from collections.abc import Iterator

import peers
from harness import Row, median, sandbox, timed

WAITING = 10_000
DRAINED = 1_000
SAMPLES = 101
PEER_SAMPLES = 11

Env = dict[str, str]


def pueue() -> peers.Pueue | None:
    try:
        return peers.Pueue()
    except (OSError, subprocess.CalledProcessError):
        return None


@contextlib.contextmanager
def queue_of(binary: str, runs: int) -> Iterator[Env]:
    """A running daemon that is paused, with so many runs of `true` in its queue."""
    with sandbox() as (root, base):
        (root / "jobs.toml").write_text("# no jobs\n")
        env = base | {"OFFPEAK_CONFIG": str(root / "jobs.toml"), "OFFPEAK_KEEP_AWAKE": "0"}
        timed([binary, "pause"], env)
        with peers.running([binary, "daemon"], env=env, stderr=subprocess.DEVNULL):
            for _ in range(runs):
                add(binary, env)
            time.sleep(1)
            yield env


def add(binary: str, env: Env) -> float:
    return float(timed([binary, "queue", "add", "j", "--", "true"], env))


def drain(binary: str, env: Env, runs: int) -> float:
    """The seconds from the end of the pause to the end of the last run."""
    began = time.monotonic()
    timed([binary, "resume"], env)
    timed([binary, "queue", "wait"], env)
    took = time.monotonic() - began
    history = subprocess.run([binary, "history", "--json"], env=env, capture_output=True, check=True)
    outcomes = [run["outcome"] for run in json.loads(history.stdout)]
    if outcomes != ["succeeded"] * runs:
        raise RuntimeError(f"{outcomes.count('succeeded')} of {runs} runs succeeded")
    return took


def pueue_add(peer: peers.Pueue, waiting: int) -> float:
    with sandbox() as (root, env):
        peer.prepare(root, [(int(time.time()) + 86_400, ["true"])] * waiting)
        with peer.start(root, env):
            argv = [str(peer.programs / "pueue"), "add", "--delay", "86400", "true"]
            return float(median([timed(argv, env) for _ in range(PEER_SAMPLES)]))


def pueue_drain(peer: peers.Pueue, runs: int) -> float:
    """One task at a time, as offpeak's are. The last makes a file, which ends the wait."""
    with sandbox() as (root, env), peer.start(root, env):
        client, last = str(peer.programs / "pueue"), root / "last"
        timed([client, "pause"], env)
        for _ in range(runs - 1):
            timed([client, "add", "true"], env)
        timed([client, "add", f": > {last}"], env)
        began = time.monotonic()
        timed([client, "start"], env)
        while not last.exists():
            time.sleep(0.01)
        return time.monotonic() - began


def rows(binary: str) -> Iterator[Row]:
    peer = pueue()
    with queue_of(binary, 0) as short, queue_of(binary, WAITING - SAMPLES) as long:
        # In turn, so that a change in the machine's load falls on both.
        pairs = [(add(binary, short), add(binary, long)) for _ in range(SAMPLES)]
        empty, full = (median([pair[side] for pair in pairs]) for side in (0, 1))
        tenfold = drain(binary, long, WAITING)
    with queue_of(binary, DRAINED) as env:
        took = drain(binary, env, DRAINED)

    peer_empty, peer_full = (pueue_add(peer, waiting) if peer else None for waiting in (0, WAITING))
    yield Row(
        f"`queue add` with {WAITING:,} runs waiting",
        f"{full:.1f} ms; {empty:.1f} ms on an empty queue",
        f"pueue: {peer_full:.1f} ms; {peer_empty:.1f} ms on an empty queue" if peer else "pueue is not installed",
        "at most 1.5 times an empty queue, and under pueue",
        full <= 1.5 * empty and full < peer_full if peer_full else None,
    )
    peer_took = pueue_drain(peer, DRAINED) if peer else None
    yield Row(
        f"{DRAINED:,} queued runs of `true` drain, one at a time",
        f"{took:.1f} s",
        f"pueue: {peer_took:.1f} s" if peer_took else "pueue is not installed",
        "no slower than pueue",
        took <= peer_took if peer_took else None,
    )
    yield Row(
        f"{WAITING:,} such runs",
        f"{tenfold:.1f} s, {tenfold / took:.1f} times as long",
        "",
        "at most 15 times",
        tenfold <= 15 * took,
    )
