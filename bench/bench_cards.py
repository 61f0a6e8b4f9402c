"""What `offpeak card add` costs with a long past, with a long queue, and under contention.

Set OFFPEAK_BENCH_SCALE (0.01, say) to try it at a smaller size.
"""

import concurrent.futures
import itertools
import os
import time

from harness import Row, median, percentile, sandbox, timed

SCALE = float(os.environ.get("OFFPEAK_BENCH_SCALE", 1))
PAST_USES = int(1_000_000 * SCALE)
WAITING = int(1000 * SCALE)
SAMPLES = 41
BOOKERS = 16
BOOKINGS_EACH = max(2, int(50 * SCALE))
RULES = {
    "per_day": "per_day = 20",
    "rolling": 'rolling = { limit = 20, within = "24h" }\nmin_gap = "10m"',
}


class Ledger:
    """A state directory of its own, with one quota."""

    def __init__(self, binary, root, env, name, rules):
        jobs = root / f"{name}.toml"
        jobs.write_text(f'[quotas.q]\n{rules}\nhorizon = "3650d"\n')
        self.binary = binary
        self.env = env | {"OFFPEAK_CONFIG": str(jobs), "OFFPEAK_STATE_DIR": str(root / name)}
        self.ids = itertools.count()

    def offpeak(self, *args):
        return timed([self.binary, *args], self.env)

    def add(self):
        return self.offpeak("card", "add", "q/me", "--id", f"card-{next(self.ids)}")


def long_past(binary, root, env):
    # One use a minute, up to this moment, so that the current periods hold their share too.
    now = int(time.time())
    with open(root / "past.csv", "w") as past:
        past.write("platform,account,published_at,id\n")
        past.writelines(f"q,me,{now - 60 * (PAST_USES - n)},post-{n}\n" for n in range(PAST_USES))
    empty, full = (Ledger(binary, root, env, name, "per_day = 2000") for name in ("empty", "full"))
    took = full.offpeak("quota", "import", str(root / "past.csv"))
    yield Row(f"`quota import` of {PAST_USES:,} rows", f"{took / 1000:.1f} s")
    # In turns, so that a busy moment of the machine falls on both.
    without, with_past = map(median, zip(*((empty.add(), full.add()) for _ in range(SAMPLES))))
    yield Row(
        f"`card add` with {PAST_USES:,} past uses",
        f"{with_past:.1f} ms, {with_past / without:.2f} times an empty store's {without:.1f} ms",
        target="at most 1.5 times",
        met=with_past <= 1.5 * without,
    )


def long_queue(binary, root, env):
    for name, rules in RULES.items():
        ledger = Ledger(binary, root, env, name, rules)
        for _ in range(WAITING):
            ledger.add()
        took = median([ledger.add() for _ in range(SAMPLES)])
        work = f"`card add` with {WAITING:,} cards waiting, `{name}`"
        yield Row(work, f"{took:.1f} ms", target="under 25 ms", met=took < 25)


def contention(binary, root, env):
    ledger = Ledger(binary, root, env, "contended", RULES["per_day"])
    with concurrent.futures.ThreadPoolExecutor(BOOKERS) as threads:
        # A call that fails raises, and so ends the benchmark.
        calls = list(threads.map(lambda _: ledger.add(), range(BOOKERS * BOOKINGS_EACH)))
    yield Row(
        f"`card add` from {BOOKERS} processes flat out, {len(calls)} calls",
        f"median {median(calls):.0f} ms, 99th percentile {percentile(calls, 0.99):.0f} ms, worst {max(calls):.0f} ms",
        target="none fails or takes over 250 ms",
        met=max(calls) <= 250,
    )


def rows(binary):
    with sandbox() as (root, env):
        for part in (long_past, long_queue, contention):
            yield from part(binary, root, env)
