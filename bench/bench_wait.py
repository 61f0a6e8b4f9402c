"""How soon `offpeak wait` notices a target that comes up, and how closely it keeps its limit."""

import concurrent.futures
import contextlib
import random
import socket
import subprocess
import time

from harness import Row, median, sandbox, timed

WAITS = 24
LIMIT_MS = 500


@contextlib.contextmanager
def closed_port():
    """A loopback port that refuses connections, held by an open connection so nothing takes it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        client = socket.create_connection(address)
        held, _ = listener.accept()
    with client, held:
        yield address


def notice_ms(binary, env, comes_up_after):
    with closed_port() as (host, port):
        wait = subprocess.Popen([binary, "wait", f"http://{host}:{port}/", "--wait-limit", "2m"], env=env)
        time.sleep(comes_up_after)
        with socket.create_server((host, port)) as server:
            came_up = time.perf_counter()
            server.settimeout(30)
            connection, _ = server.accept()
            with connection:
                connection.recv(4096)
                connection.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")
                if wait.wait() != 0:
                    raise RuntimeError("the wait gave up")
                return (time.perf_counter() - came_up) * 1000


def overshoot_row(binary, env, what, target):
    argv = [binary, "wait", target, "--wait-limit", f"{LIMIT_MS}ms"]
    over = [timed(argv, env, expect=1) - LIMIT_MS for _ in range(7)]
    figures = f"median {median(over):.0f} ms, worst {max(over):.0f} ms"
    return Row(f"Overshoot of a wait's limit, {what}", figures, target="under 50 ms", met=max(over) < 50)


def rows(binary):
    with sandbox() as (_, env):
        # One moment in each equal part of the first minute, all waited for side by side.
        chance = random.Random(1)
        moments = [(part + chance.random()) * 60 / WAITS for part in range(WAITS)]
        with concurrent.futures.ThreadPoolExecutor(WAITS) as threads:
            late = list(threads.map(lambda moment: notice_ms(binary, env, moment), moments))
        yield Row(
            "Noticing a target that comes up in the first minute",
            f"median {median(late):.0f} ms, worst {max(late):.0f} ms",
            target="median within 300 ms",
            met=median(late) <= 300,
        )
        with closed_port() as (host, port):
            yield overshoot_row(binary, env, "connection refused", f"http://{host}:{port}/")
        with socket.create_server(("127.0.0.1", 0), backlog=64) as silent:
            host, port = silent.getsockname()
            yield overshoot_row(binary, env, "probe stalled", f"https://{host}:{port}/")
