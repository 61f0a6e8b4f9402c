"""How long the reports take on a large store, and whether they hold up a writer."""

import contextlib
import subprocess
import threading

from big_store import JOBS, RUNS, big_store
from harness import Row, median, percentile, timed

TARGET_MS = 100
SAMPLES = 20
REPORTS = ["status", "status --json", "why job-0003", "why job-0001 --at 20d", "history --since 2h"]


@contextlib.contextmanager
def daemon(binary, env):
    """A daemon with every job paused, so that it changes which jobs file is read and no more."""
    subprocess.run([binary, "pause"], env=env, check=True, stdout=subprocess.DEVNULL)
    with subprocess.Popen([binary, "daemon"], env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            next(line for line in process.stderr if "started: " in line)
            yield
        finally:
            process.terminate()
            process.communicate()


@contextlib.contextmanager
def repeating(argv, env):
    is_over = threading.Event()

    def repeat():
        while not is_over.is_set():
            timed(argv, env)

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()


def rows(binary):
    size = f"{JOBS:,} jobs and {RUNS:,} past runs"
    with big_store(binary) as (_, env):

        def samples(line, count=SAMPLES):
            return [timed([binary, *line.split()], env) for _ in range(count)]

        def report(line, how=""):
            took = median(samples(line))
            work = f"`{line}` with {size}{how}"
            if not line.startswith("status"):
                return Row(work, f"{took:.0f} ms")
            return Row(work, f"{took:.0f} ms", target=f"under {TARGET_MS} ms", met=took < TARGET_MS)

        yield from map(report, REPORTS)

        alone = samples("run writer -- true", 100)
        with repeating([binary, "status"], env):
            beside = samples("run writer -- true", 100)
        yield Row(
            "`run` while `status` is called without a pause",
            f"{median(beside):.1f} ms, 99th percentile {percentile(beside, 0.99):.1f} ms",
            peers=f"alone: {median(alone):.1f} ms, 99th percentile {percentile(alone, 0.99):.1f} ms",
        )

        with daemon(binary, env):
            yield report("status", ", beside a daemon")
