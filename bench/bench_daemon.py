"""The daemon beside cron, pueue and APScheduler: lateness, idle cost and start-up."""

import contextlib
import math
import os
import pathlib
import subprocess
import time

import peers
from harness import Row, median, percentile, resident_kib, sandbox

# The job: appends how many milliseconds after the second argv[1] it began to the file argv[2].
STAMP = r"""
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
int main(int argc, char **argv) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    fprintf(fopen(argv[2], "a"), "%f\n", (now.tv_sec - atol(argv[1])) * 1e3 + now.tv_nsec / 1e6);
}
"""


def stamp():
    def install(to):
        subprocess.run(["cc", "-O2", "-x", "c", "-", "-o", to / "stamp"], input=STAMP, text=True, check=True)

    return str(peers.installed("stamp", install) / "stamp")


def lateness(scheduler, offsets):
    """Milliseconds late, for jobs due at these seconds after a start that the scheduler can meet."""
    with sandbox() as (root, env):
        step = 60 if scheduler.name == "cron" else 1
        first = math.ceil((time.time() + 4) / step) * step
        out = root / "late"
        out.touch()
        scheduler.prepare(root, [(first + n, [stamp(), str(first + n), str(out)]) for n in offsets])
        with scheduler.start(root, env):
            time.sleep(first + max(offsets) + 5 - time.time())
        late = [float(line) for line in out.read_text().split()]
        if len(late) != len(offsets):
            raise RuntimeError(f"{scheduler.name} started {len(late)} of {len(offsets)} jobs")
        return late


def bare_burst(count):
    with sandbox() as (root, env):
        due = math.ceil(time.time() + 0.5)
        argv = [stamp(), str(due), str(root / "late")]
        time.sleep(due - time.time())
        for pid in [os.posix_spawn(argv[0], argv, env) for _ in range(count)]:
            os.waitpid(pid, 0)
        return [float(line) for line in (root / "late").read_text().split()]


def far_off(count):
    """Daily jobs, spread over hours that are not the next few."""
    minute = int(time.time()) // 60 + 240
    return [((minute + n % 960) * 60, ["/bin/true", str(n)]) for n in range(count)]


def wake_ups(pid):
    statuses = (path.read_text() for path in pathlib.Path(f"/proc/{pid}/task").glob("*/status"))
    return sum(int(status.split("\nvoluntary_ctxt_switches:")[1].split()[0]) for status in statuses)


def start_up(scheduler, count, times):
    """Milliseconds until it is ready: the first time, and the median of the restarts."""
    with sandbox() as (root, env):
        scheduler.prepare(root, far_off(count))
        took = []
        for _ in range(1 + times):
            began = time.perf_counter()
            with scheduler.start(root, env) as process:
                took.append((time.perf_counter() - getattr(process, "began", began)) * 1000)
        return took[0], median(took[1:])


def beside(figures, form):
    return "; ".join(f"{name} {form.format(figure)}" for name, figure in figures.items())


def lateness_rows(offpeak, others):
    late = {it.name: median(lateness(it, [0] if it.name == "cron" else range(15))) for it in [offpeak, *others]}
    ours = late.pop("offpeak")
    yield Row("Lateness of one job, median", f"{ours:.1f} ms", beside(late, "{:,.1f} ms"), "under 25 ms", ours < 25)

    def p99(burst, times):
        return median([percentile(burst(), 0.99) for _ in range(times)])

    late = {it.name: p99(lambda: lateness(it, [0] * 200), 1 if it.name == "cron" else 3) for it in [offpeak, *others]}
    late["bare spawning"] = p99(lambda: bare_burst(200), 3)
    ours = late.pop("offpeak")
    yield Row(
        "200 jobs due at once, p99 lateness; none dropped",
        f"{ours:.0f} ms",
        beside(late, "{:,.0f} ms"),
    )


def idle_rows(offpeak, others):
    with contextlib.ExitStack() as stack:
        pids = {}
        for count in (1000, 10_000):
            for scheduler in [offpeak, *others]:
                root, env = stack.enter_context(sandbox())
                scheduler.prepare(root, far_off(count))
                pids[count, scheduler.name] = stack.enter_context(scheduler.start(root, env)).pid
        time.sleep(5)
        before = {key: wake_ups(pid) for key, pid in pids.items()}
        time.sleep(60)
        woke = {name: wake_ups(pid) - before[count, name] for (count, name), pid in pids.items() if count == 1000}
        for count in (1000, 10_000):
            resident = {name: resident_kib(pid) / 1024 for (jobs, name), pid in pids.items() if jobs == count}
            ours = resident.pop("offpeak")
            yield Row(
                f"Idle resident memory, {count:,} jobs",
                f"{ours:.1f} MiB",
                beside(resident, "{:.1f} MiB"),
            )
    ours = woke.pop("offpeak")
    yield Row("Idle wake-ups a minute", f"{ours}", beside(woke, "{:,}"), "2", ours <= 2)


def start_up_rows(offpeak, others):
    first, ours = start_up(offpeak, 10_000, 7)
    theirs = {it.name: start_up(it, 10_000, 7 if it.name == "cron" else 1)[1] for it in others}
    shown = f"{ours:.0f} ms ({first:.0f} ms on a new store)"
    yield Row("Start-up with 10,000 jobs", shown, beside(theirs, "{:,.0f} ms"))


def rows(binary):
    offpeak, others = peers.Offpeak(binary), peers.available()
    for part in (lateness_rows, idle_rows, start_up_rows):
        yield from part(offpeak, others)
