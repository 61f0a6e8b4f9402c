"""What the size of the jobs file costs a standalone run, and a full read."""

from harness import Row, median, sandbox, timed

HEAD = """\
timezone = "Asia/Tokyo"
[defaults]
timeout = "1h"
[pools.ai]
size = 4
[quotas.runs]
per_day = 1000000
"""


def jobs_file(root, count):
    """Jobs at exact times, so that the figures leave placement out."""
    path = root / f"{count}.toml"
    path.write_text(
        HEAD
        + "".join(
            f'[jobs.job-{n}]\ncommand = "true {n}"\nschedule = "{n % 60} {n % 24} * * *"\n'
            f'once_per = "day"\nneeds = "https://api.example.com/"\npool = "ai"\n'
            for n in range(count)
        )
    )
    return str(path)


def rows(binary):
    with sandbox() as (root, env):
        files = {count: jobs_file(root, count) for count in (0, 1000, 10_000, 50_000)}
        runs = {}
        for count, path in files.items():
            own = dict(env, OFFPEAK_STATE_DIR=str(root / f"state-{count}"))
            argv = [binary, "run", "other", "--config", path, "--", "true"]
            # The first run makes the state directory.
            runs[count] = median([timed(argv, own) for _ in range(21)][1:])
        for count in (1000, 10_000, 50_000):
            extra = runs[count] - runs[0]
            yield Row(f"`run` with {count:,} jobs in the file, over none", f"{extra:+.1f} ms")
        for count in (10_000, 50_000):
            argv = [binary, "check", "--config", files[count]]
            took = median([timed(argv, env) for _ in range(5)])
            yield Row(f"`check` of {count:,} jobs, with each next start", f"{took:.0f} ms")
