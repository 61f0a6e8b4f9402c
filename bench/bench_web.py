"""How soon the dashboard answers over a long history, and what it costs a writer meanwhile."""

import contextlib
import subprocess
import threading
import time
import urllib.request

from big_store import JOBS, RUNS, WAITING, big_store
from harness import Row, median, timed

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextlib.contextmanager
def dashboard(binary, env):
    """Yields a function that fetches a page, and returns the milliseconds that it took."""
    argv = [binary, "web", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(argv, env=env, stdout=subprocess.PIPE, text=True) as server:
        try:
            address, token = server.stdout.readline().strip().split("/?token=")

            def fetch(path):
                headers = {"Authorization": f"Bearer {token}"}
                began = time.perf_counter()
                with DIRECT.open(urllib.request.Request(address + path, headers=headers)) as reply:
                    body = reply.read()
                took = (time.perf_counter() - began) * 1000
                if b"job-0" not in body:
                    raise RuntimeError(f"{path} names no job")
                return took

            yield fetch
        finally:
            server.terminate()


def rows(binary):
    size = f"{JOBS:,} jobs, {RUNS:,} past runs and {WAITING:,} waiting"
    yesterday = time.strftime("%Y-%m-%d", time.gmtime(time.time() - 86_400))
    with big_store(binary, waiting=WAITING) as (_, env):
        firsts = []
        for _ in range(5):
            with dashboard(binary, env) as fetch:
                firsts.append(fetch("/"))
        first = median(firsts)
        yield Row(
            f"A new dashboard's first page, with {size}",
            f"{first:.0f} ms",
            target="under 300 ms",
            met=first < 300,
        )
        with dashboard(binary, env) as fetch:
            whole_day = median([fetch(f"/timeline?date={yesterday}") for _ in range(5)])
            yield Row(
                "Its timeline of a whole day of hourly runs",
                f"{whole_day:.0f} ms",
                target="under 300 ms",
                met=whole_day < 300,
            )
            failed = median([fetch("/runs?state=failed") for _ in range(5)])
            yield Row("Its list of the night's failed runs", f"{failed:.0f} ms")
            yield Row("Its `/metrics`", f"{median([fetch('/metrics') for _ in range(5)]):.0f} ms")

            def write():
                return median([timed([binary, "run", "writer", "--", "true"], env) for _ in range(20)])

            def read():
                while not done.is_set():
                    fetch("/")

            alone, done = write(), threading.Event()
            reader = threading.Thread(target=read)
            reader.start()
            try:
                beside = write()
            finally:
                done.set()
                reader.join()
            yield Row(
                "`run` while the first page is fetched without pause",
                f"{beside:.1f} ms ({alone:.1f} ms alone)",
            )
