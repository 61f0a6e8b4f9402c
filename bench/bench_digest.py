"""How long `digest` takes on a large store with a long queue."""

import json
import subprocess
from collections.abc import Iterator

from big_store import JOBS, RUNS, WAITING, big_store
from harness import Row, median, timed

TARGET_MS = 200
SAMPLES = 20


def rows(binary: str) -> Iterator[Row]:
    with big_store(binary, waiting=WAITING) as (_, env):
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
