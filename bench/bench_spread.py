"""How long `offpeak spread` takes, on seeded crontabs and on those in `OFFPEAK_CORPUS`."""

import json
import os
import pathlib
import random
import subprocess

from harness import Row, median, sandbox, timed

TARGET_MS = 1_000
SIZES = (50, 100, 200)


def crontab(jobs, seed):
    """Mostly round times in the night, as people write them."""
    pick = random.Random(seed)

    def schedule():
        minute = pick.choice([0] * 9 + [30] * 3 + [15, 45, 5, 10, 20, pick.randrange(60)])
        hour = pick.choice([0, 0, 1, 2, 3, 3, 4, 6, pick.randrange(24)])
        return pick.choices(
            [
                f"*/{pick.choice([2, 5, 5, 10, 15, 20, 30])} * * * *",
                f"{minute} * * * *",
                f"{minute} */{pick.choice([2, 3, 4, 6])} * * *",
                f"{minute} {hour} * * *",
                f"{minute} {hour} * * {pick.randrange(7)}",
                f"{minute} {hour} {pick.choice([1, 1, 2, 5, 15, 28])} * *",
            ],
            weights=[12, 15, 8, 40, 15, 10],
        )[0]

    return "".join(f"{schedule()} /srv/job-{n}.sh\n" for n in range(jobs))


def row(binary, env, work, file):
    argv = [binary, "spread", str(file)]
    took = median([timed(argv, env) for _ in range(3)])
    result = json.loads(subprocess.run([*argv, "--json"], env=env, capture_output=True).stdout)
    return Row(
        work,
        f"{took:.0f} ms, peak {result['peak_before']} to {result['peak_after']}",
        target=f"under {TARGET_MS:,} ms",
        met=took < TARGET_MS,
    )


def rows(binary):
    with sandbox() as (root, env):
        for jobs in SIZES:
            file = root / "crontab"
            file.write_text(crontab(jobs, seed=jobs))
            yield row(binary, env, f"Spread a generated crontab of {jobs} jobs", file)
        if corpus := os.environ.get("OFFPEAK_CORPUS"):
            for file in sorted(pathlib.Path(corpus, "crontab").glob("big-*")):
                yield row(binary, env, f"Spread the real crontab `{file.stem}`", file)
