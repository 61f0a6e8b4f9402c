"""A jobs file and a store as they are after months of use, for benchmarks of the reports."""

import contextlib
import os
import sqlite3
import subprocess
import time

from harness import sandbox

JOBS = 1_000
RUNS = int(os.environ.get("OFFPEAK_BENCH_RUNS", 1_000_000))
WAITING = RUNS // 100
HOUR = 3_600_000_000

# Hourly runs up to now. One job in ten only ever skips, and one in ten only ever fails, so that no
# query can count on finding a success, or a failure, near the end of a job's history.
FILL = """
WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < :runs),
shaped AS (
    SELECT n % :jobs AS job,
           :first + n / :jobs * :hour + n % :jobs % 60 * 60000000 AS slot,
           CASE WHEN n % :jobs % 10 = 3 THEN 'skipped'
                WHEN n % :jobs % 10 = 7 OR n % :jobs % 10 = 1 AND n % 97 = 0 THEN 'failed'
                ELSE 'succeeded' END AS outcome
    FROM numbers)
INSERT INTO runs (job, slot, local_slot, due, attempt, origin, slots, last_slot, not_before, paced, outcome,
                  reason, detail, notes, host, heard_at, started_at, ended_at, took, exit_code)
SELECT printf('job-%04d', job), slot, strftime('%Y-%m-%dT%H:%M:%S', slot / 1000000, 'unixepoch'), slot,
       1, 'schedule', 1, slot, slot, 0, outcome,
       CASE outcome WHEN 'skipped' THEN 'only_if' END,
       CASE outcome WHEN 'skipped' THEN 'only_if exited 1' WHEN 'failed' THEN 'it exited 1' ELSE '' END,
       '[]', 'bench', slot,
       CASE WHEN outcome <> 'skipped' THEN slot + 5000 END, slot + 2005000,
       CASE WHEN outcome <> 'skipped' THEN 2000000 END,
       CASE outcome WHEN 'succeeded' THEN 0 WHEN 'failed' THEN 1 END
FROM shaped
"""

# Queued runs, shared evenly among the jobs.
QUEUE = """
WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < :waiting)
INSERT INTO runs (job, slot, local_slot, due, attempt, origin, slots, last_slot, not_before, paced, outcome,
                  detail, notes, host, heard_at, queue_timed)
SELECT printf('job-%04d', n % :jobs), :now + n, strftime('%Y-%m-%dT%H:%M:%S', :now / 1000000, 'unixepoch'),
       :now + n, 1, 'queue', 1, :now + n, :now + n, 0, 'pending', '', '[]', 'bench', :now, 0
FROM numbers
"""


@contextlib.contextmanager
def big_store(binary, jobs=JOBS, runs=RUNS, waiting=0):
    """As `sandbox`, with hourly jobs `job-0000` and up in OFFPEAK_CONFIG, their past runs, and a queue."""
    with sandbox() as (root, env):
        file = root / "offpeak.toml"
        file.write_text(
            '[defaults]\ntimeout = "1m"\n[pools.ai]\nsize = 4\n[quotas.calls]\nper_day = 100000\n'
            + "".join(
                f'[jobs.job-{n:04}]\ncommand = "true"\nschedule = "{n % 60} * * * *"\n'
                + ('pool = "ai"\nquota = "calls"\n' if n % 10 == 0 else "")
                for n in range(jobs)
            )
        )
        env = env | {"OFFPEAK_CONFIG": str(file)}
        # The binary makes the store, so that the schema is its own.
        subprocess.run([binary, "run", "job-0000"], env=env, check=True)
        first = (int(time.time()) // 3600 - -(-runs // jobs)) * HOUR
        with contextlib.closing(sqlite3.connect(root / "state/offpeak.db")) as store:
            store.execute("PRAGMA cache_size = -200000")
            with store:
                store.execute(FILL, {"runs": runs, "jobs": jobs, "first": first, "hour": HOUR})
                if waiting:
                    now = int(time.time()) * 1_000_000
                    store.execute(QUEUE, {"waiting": waiting, "jobs": jobs, "now": now})
            store.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        yield root, env
