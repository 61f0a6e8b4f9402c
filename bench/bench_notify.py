"""What notices and pings add to a run, how soon a failure is told, and what they cost an idle daemon."""

import contextlib
import http.server
import queue
import subprocess
import threading
import time

from bench_daemon import wake_ups
from harness import Row, median, sandbox, timed

RUNS = 40
IDLE_MINUTES = 2


@contextlib.contextmanager
def receiver():
    """An address that takes every POST, and the times at which they came."""
    arrivals = queue.Queue()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            arrivals.put(time.perf_counter())
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/hook", arrivals
        server.shutdown()


@contextlib.contextmanager
def jobs_file(text):
    with sandbox() as (root, env):
        (root / "offpeak.toml").write_text(text)
        yield env | {"OFFPEAK_CONFIG": str(root / "offpeak.toml")}


def success_ms(binary, text, arrivals, pings):
    with jobs_file(f"[jobs.a]\ncommand = ['true']\n{text}") as env:
        samples = []
        for _ in range(RUNS):
            samples.append(timed([binary, "run", "a"], env))
            for _ in range(pings):
                arrivals.get(timeout=30)
        return median(samples)


def told_after_ms(binary, notify, arrivals):
    with jobs_file(notify) as env:
        began = time.perf_counter()
        timed([binary, "run", "a", "--", "false"], env, expect=1)
        told = arrivals.get(timeout=30)
        # The store is not taken away from under the courier.
        timed([binary, "notify", "deliver"], env)
        return (told - began) * 1000


def idle_wake_ups(binary, notify):
    with jobs_file(f"[jobs.a]\ncommand = ['true']\nschedule = '0 0 29 2 *'\n{notify}") as env:
        with subprocess.Popen([binary, "daemon"], env=env, stderr=subprocess.DEVNULL) as daemon:
            time.sleep(5)
            before = wake_ups(daemon.pid)
            time.sleep(60 * IDLE_MINUTES)
            woke = wake_ups(daemon.pid) - before
            daemon.terminate()
        return woke / IDLE_MINUTES


def rows(binary):
    with receiver() as (url, arrivals):
        notify = f"[notify]\nwebhook = '{url}'\n"
        plain = success_ms(binary, "", arrivals, 0)
        for what, text, pings in [("`[notify]`", notify, 0), ("`ping`", f"ping = '{url}'\n", 2)]:
            took = success_ms(binary, text, arrivals, pings)
            yield Row(f"A successful run with {what}", f"{took:.1f} ms, against {plain:.1f} ms without")
        told = median([told_after_ms(binary, notify, arrivals) for _ in range(10)])
        yield Row("From the call of a failing run, on a new store, to its webhook", f"median {told:.0f} ms")
        woke = idle_wake_ups(binary, notify)
        yield Row("Idle wake-ups a minute with `[notify]`", f"{woke:.1f}", target="2", met=woke <= 2)
