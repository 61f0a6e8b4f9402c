"""What windows cost: to place, to a standalone `run`, and to `plan`.

Placing is `offpeak check`, less the same file with exact times.
"""

from harness import Row, median, sandbox, timed

TARGET_MS = {1_000: 100, 10_000: 1_500}
POOLS = 50


def three_hours(n):
    return f"{n % 24:02}:00-{(n + 3) % 24:02}:00"


def its_own_window(n):
    opens, closes = n % 1440, (n + 600 + 60 * (n // 1440)) % 1440
    return f"{opens // 60:02}:{opens % 60:02}-{closes // 60:02}:{closes % 60:02}"


# The schedule of job `n`, and the keys that go with it.
SHAPES = {
    "in 3-hour windows": (three_hours, lambda n: ""),
    "of 28 min in one window and pool": (lambda n: "20:00-23:00", lambda n: 'takes = "28m"\npool = "p0"\n'),
    "of 2 min, no two windows alike": (its_own_window, lambda n: 'takes = "2m"\n'),
    f"of 1-30 min, any time of day, in {POOLS} pools": (
        lambda n: "00:00-24:00",
        lambda n: f'takes = "{n % 30 + 1}m"\npool = "p{n % POOLS}"\n',
    ),
}


def jobs_file(root, name, count, schedule, keys):
    pools = "".join(f"[pools.p{n}]\nsize = 2\n" for n in range(POOLS))
    jobs = "".join(
        f'[jobs.job-{n}]\ncommand = "true"\nschedule = "{schedule(n)}"\n{keys(n)}' for n in range(count)
    )
    file = root / name
    file.write_text(f'[defaults]\ntimeout = "1h"\n{pools}{jobs}')
    return str(file)


def with_and_without(binary, root, env, words, count, schedule, keys):
    """The milliseconds of a command with windows and with exact times, taken in turn."""
    files = [
        jobs_file(root, "windows.toml", count, schedule, keys),
        jobs_file(root, "exact.toml", count, lambda n: "20:13", keys),
    ]
    rounds = [[timed([binary, *words, "--config", file], env) for file in files] for _ in range(5)]
    return [median(samples) for samples in zip(*rounds)]


def rows(binary):
    with sandbox() as (root, env):
        for shape, (schedule, keys) in SHAPES.items():
            for count, target in TARGET_MS.items():
                whole, reading = with_and_without(binary, root, env, ["check"], count, schedule, keys)
                placing = max(whole - reading, 0)
                yield Row(
                    f"Place {count:,} jobs {shape}",
                    f"{placing:.0f} ms ({whole:.0f} ms for all of `check`)",
                    target=f"under {target:,} ms",
                    met=placing < target,
                )

        # A dry run makes no state directory, so the file is read whole each time.
        count = max(TARGET_MS)
        dry_run = ["run", "job-0", "--dry-run"]
        windows, exact = with_and_without(binary, root, env, dry_run, count, schedule, keys)
        yield Row(
            f"`run` from a file of {count:,} windows, never read before",
            f"{windows:.0f} ms ({exact:.0f} ms with exact times)",
            target="no placement",
            met=windows - exact < placing / 2,
        )

        count = min(TARGET_MS)
        for days, what, file in [
            (1, f"in {POOLS} pools", jobs_file(root, "pools.toml", count, schedule, keys)),
            (365, "with no gates", jobs_file(root, "plain.toml", count, three_hours, lambda n: "")),
        ]:
            plan = [binary, "plan", "--json", "--days", str(days), "--config", file]
            took = median([timed(plan, env) for _ in range(3)])
            yield Row(f"`plan --days {days}` of {count:,} daily jobs {what}", f"{took:.0f} ms")
