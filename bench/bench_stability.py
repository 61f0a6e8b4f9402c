"""How many of 20 placed jobs a 21st moves, as `plan` shows them. It is the same on any machine."""

import json
import random
import statistics
import subprocess

from harness import Row, sandbox

NAME_SETS = 400
MIXED = [5, 10, 15, 20, 30]

# The hours of the window, and the minutes of `takes` to pick from. The jobs share a pool of 2.
SHAPES = [(1, []), (3, []), (3, [3]), (3, [5]), (12, MIXED), (3, [8]), (8, MIXED), (3, [15]), (4, MIXED), (3, MIXED)]
# More than the pool can hold.
SHAPES += [(3, [28]), (2, MIXED)]


def times(binary, file, env, hours, jobs):
    tables = "".join(f"[jobs.{name}]\n{takes}" for name, takes in jobs)
    defaults = f'command = "true"\npool = "p"\nschedule = "08:00-{8 + hours}:00"\n'
    file.write_text(f"[pools.p]\nsize = 2\n[defaults]\n{defaults}{tables}")
    plan = [binary, "plan", "--json", "--from", "2027-03-01", "--config", file]
    runs = json.loads(subprocess.run(plan, env=env, capture_output=True, check=True).stdout)["runs"]
    return {(run["job"], run["due"]) for run in runs}


def moved(binary, file, env, hours, lengths, seed):
    draw = random.Random(seed)
    takes = [f'takes = "{length}m"\n' for length in lengths] or [""]
    jobs = [(f"job-{draw.getrandbits(48):x}", draw.choice(takes)) for _ in range(21)]
    before, after = (times(binary, file, env, hours, some) for some in (jobs[:20], jobs))
    assert (len(before), len(after)) == (20, 21)
    return len(before - after)


def rows(binary):
    with sandbox() as (root, env):
        file = root / "offpeak.toml"
        for hours, lengths in SHAPES:
            mean = statistics.mean(moved(binary, file, env, hours, lengths, seed) for seed in range(NAME_SETS))
            what = "no `takes`"
            if lengths:
                full = 21 * statistics.mean(lengths) / (60 * hours)
                span = f"{lengths[0]}-{lengths[-1]}" if len(lengths) > 1 else lengths[0]
                what = f"`takes` of {span} min ({full:.0%} of the window)"
            yield Row(f"Jobs moved by a 21st: {hours} h, {what}", f"{mean:.2f}", target="at most 1", met=mean <= 1)
