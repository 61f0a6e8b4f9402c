"""How long window jobs take to place: `offpeak check`, less the same file with exact times."""

from harness import Row, median, sandbox, timed

TARGET_MS = {1_000: 100, 10_000: 1_500}

# The schedule of job `n`, and the keys that go with it.
SHAPES = {
    "in 3-hour windows": (lambda n: f"{n % 24:02}:00-{(n + 3) % 24:02}:00", ""),
    "of 28 min in one window and pool": (lambda n: "20:00-23:00", 'takes = "28m"\npool = "ai"\n'),
}


def check_ms(binary, root, env, count, schedule, keys):
    jobs = "".join(
        f'[jobs.job-{n}]\ncommand = "true"\nschedule = "{schedule(n)}"\n{keys}' for n in range(count)
    )
    file = root / "offpeak.toml"
    file.write_text(f'[defaults]\ntimeout = "1h"\n[pools.ai]\nsize = 2\n{jobs}')
    return median([timed([binary, "check", "--config", str(file)], env) for _ in range(5)])


def rows(binary):
    with sandbox() as (root, env):
        for shape, (schedule, keys) in SHAPES.items():
            for count, target in TARGET_MS.items():
                whole = check_ms(binary, root, env, count, schedule, keys)
                reading = check_ms(binary, root, env, count, lambda n: "20:13", keys)
                placing = max(whole - reading, 0)
                yield Row(
                    f"Place {count:,} jobs {shape}",
                    f"{placing:.0f} ms ({whole:.0f} ms for all of `check`)",
                    target=f"under {target:,} ms",
                    met=placing < target,
                )
