"""Whether time and memory grow in step with the work, up to the stated limits."""

import json
import os
import time

from big_store import big_store
from harness import Row, median, sandbox


def cost(argv, env):
    """Milliseconds and peak MiB. The peak is sampled, because `wait4` would count this process in."""
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]
    began = time.perf_counter()
    pid, peak = os.posix_spawn(argv[0], argv, env, file_actions=quiet), 0
    while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
        with open(f"/proc/{pid}/status") as status:
            peak = max([peak] + [int(line.split()[1]) for line in status if line.startswith("VmHWM")])
        time.sleep(0.001)
    if ended[1] != 0:
        raise RuntimeError(f"{argv} failed")
    return (time.perf_counter() - began) * 1000, peak / 1024


def growth(work, sizes, measure):
    """Ten times the work may cost fifteen times as much: sorting and caches are not quite linear."""
    (small_ms, small_mib), (large_ms, large_mib) = (measure(size) for size in sizes)
    return Row(
        f"{work}, {sizes[0]:,} and {sizes[1]:,}",
        f"{small_ms:,.0f} and {large_ms:,.0f} ms; {small_mib:.0f} and {large_mib:.0f} MiB",
        target="in step",
        met=large_ms <= 15 * small_ms and large_mib <= 15 * small_mib,
    )


def rows(binary):
    def with_jobs(*words):
        def measure(count):
            def once():
                with sandbox() as (root, env):
                    table = '[jobs.job-{0}]\ncommand = "true {0}"\nschedule = "{1} {2} 1 1 *"\nonce_per = "day"\n'
                    (root / "jobs.toml").write_text("".join(table.format(n, n % 60, n % 24) for n in range(count)))
                    return cost([binary, "--config", str(root / "jobs.toml"), *words], env)

            return tuple(median(column) for column in zip(*(once() for _ in range(3))))

        return measure

    def ledger(count):
        with sandbox() as (root, env):
            (root / "limits.json").write_text(json.dumps({"q": {"per_day": 10_000}}))
            lines = (f"q,{time.strftime('%FT%TZ', time.gmtime(1.6e9 + 60 * n))},post-{n}\n" for n in range(count))
            (root / "ledger.csv").write_text("platform,published_at,id\n" + "".join(lines))
            return cost([binary, "--quota-file", str(root / "limits.json"), "quota", "import", str(root / "ledger.csv")], env)

    def history(count):
        with big_store(binary, runs=count) as (_, env):
            return cost([binary, "history", "--json"], env)

    def output(mib):
        with sandbox() as (_, env):
            return cost([binary, "run", "j", "--", "head", "-c", f"{mib}M", "/dev/zero"], env)

    yield growth("`check`, jobs", (5000, 50_000), with_jobs("check"))
    yield growth("`daemon --for 0` on a new store, jobs", (5000, 50_000), with_jobs("daemon", "--for", "0"))
    yield growth("`quota import`, rows", (100_000, 1_000_000), ledger)
    yield growth("`history --json`, runs", (100_000, 1_000_000), history)
    yield growth("A job's output, MiB", (100, 1000), output)
