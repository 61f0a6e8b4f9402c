"""How long `digest` takes on a large store with a long queue."""

import contextlib
import json
import sqlite3
import subprocess
import time
from collections.abc import Iterator

from big_store import JOBS, RUNS, big_store
from harness import Row, median, timed

TARGET_MS = 200
SAMPLES = 20
WAITING = RUNS // 100

# Queued runs, shared evenly among the jobs.
QUEUE = """
WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < :waiting)
INSERT INTO runs (job, slot, local_slot, due, attempt, origin, slots, last_slot, not_before, paced, outcome,
                  detail, notes, host, heard_at, queue_timed)
SELECT printf('job-%04d', n % :jobs), :now + n, strftime('%Y-%m-%dT%H:%M:%S', :now / 1000000, 'unixepoch'),
       :now + n, 1, 'queue', 1, :now + n, :now + n, 0, 'pending', '', '[]', 'bench', :now, 0
FROM numbers
"""


def rows(binary: str) -> Iterator[Row]:
    with big_store(binary) as (root, env):
        with contextlib.closing(sqlite3.connect(root / "state/offpeak.db")) as store:
            with store:
                store.execute(QUEUE, {"waiting": WAITING, "jobs": JOBS, "now": int(time.time()) * 1_000_000})
            store.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        digest = subprocess.run([binary, "digest", "--json"], env=env, capture_output=True, check=True)
        counts = json.loads(digest.stdout)["counts"]
        if counts["pending"] != WAITING or not counts["succeeded"]:
            raise RuntimeError(f"the digest counts {counts}")
        for line in ["digest", "digest --json"]:
            took = median([timed([binary, *line.split()], env) for _ in range(SAMPLES)])
            yield Row(
                f"`{line}` with {JOBS:,} jobs, {RUNS:,} past runs and {WAITING:,} waiting",
                f"{took:.0f} ms",
                target=f"under {TARGET_MS} ms",
                met=took < TARGET_MS,
            )
