"""What a long `[ledger] file` adds to `card add` and to `card start`.

Set OFFPEAK_BENCH_SCALE (0.01, say) to try it at a smaller size.
"""

import itertools
import json
import os
import pathlib
import subprocess
import time
from collections.abc import Iterator

from harness import Row, median, sandbox, timed

ROWS = int(100_000 * float(os.environ.get("OFFPEAK_BENCH_SCALE", "1")))
SAMPLES = 41


class Publisher:
    """A state directory of its own, with one quota and perhaps a ledger."""

    def __init__(self, binary: str, folder: pathlib.Path, env: dict[str, str], form: str | None):
        folder.mkdir()
        self.binary, self.form, self.file = binary, form, folder / f"published.{form}"
        jobs = folder / "offpeak.toml"
        ledger = f'[ledger]\nfile = "{self.file.name}"\n' if form else ""
        jobs.write_text(f"[quotas.q]\nper_day = 2000\n{ledger}")
        self.env = env | {"OFFPEAK_CONFIG": str(jobs), "OFFPEAK_STATE_DIR": str(folder / "state")}
        self.cards, self.posts = itertools.count(), itertools.count()
        if form:
            self.file.write_text("platform,account,published_at,id,url\n" if form == "csv" else "")
            # One post a minute up to this moment, so that today holds its share too.
            self.append([int(time.time()) - 60 * (ROWS - n) for n in range(ROWS)])

    def append(self, times: list[int]) -> None:
        with self.file.open("a") as ledger:
            for at, number in zip(times, self.posts):
                row = {
                    "platform": "q",
                    "account": "me",
                    "published_at": time.strftime("%FT%TZ", time.gmtime(at)),
                    "id": f"post-{number}",
                    "url": f"https://example.com/me/items/{number:020x}",
                }
                print(",".join(row.values()) if self.form == "csv" else json.dumps(row), file=ledger)

    def add(self) -> float:
        return timed([self.binary, "card", "add", "q/me", "--id", f"card-{next(self.cards)}"], self.env)

    def append_and_add(self) -> float:
        self.append([int(time.time())])
        return self.add()

    def start(self) -> float:
        return timed([self.binary, "card", "start", "q/me"], self.env)

    def counted_rows(self) -> int:
        export = [self.binary, "quota", "export", "--format", "jsonl"]
        return subprocess.run(export, env=self.env, capture_output=True, check=True).stdout.count(b'"post-')


def compared(work: str, times: list[float], without: list[float], is_judged: bool) -> Row:
    took, base = median(times), median(without)
    result = f"{took:.1f} ms, {took / base:.2f} times the {base:.1f} ms with no ledger"
    return Row(work, result, target="at most 2 times", met=took <= 2 * base) if is_judged else Row(work, result)


def rows(binary: str) -> Iterator[Row]:
    for form, label in (("jsonl", "JSON Lines"), ("csv", "CSV")):
        with sandbox() as (root, env):
            bare = Publisher(binary, root / "bare", env, None)
            still, growing = (Publisher(binary, root / name, env, form) for name in ("still", "growing"))
            ledger = f"a ledger of {ROWS:,} rows in {label}"
            yield Row(f"The first `card add` with {ledger}", f"{still.add() / 1000:.2f} s")
            bare.add()
            growing.add()
            # In turns, so that a busy moment of the machine falls on all.
            adds = [(bare.add(), still.add(), growing.append_and_add()) for _ in range(SAMPLES)]
            without, unchanged, appended = map(list, zip(*adds))
            if growing.counted_rows() != ROWS + SAMPLES:
                raise RuntimeError("not every row was counted")
            yield compared(f"`card add` with {ledger}, unchanged", unchanged, without, True)
            yield compared(f"`card add` with {ledger}, and one appended", appended, without, True)
            without, starts = map(list, zip(*((bare.start(), still.start()) for _ in range(SAMPLES))))
            yield compared(f"`card start` with {ledger}, all compared", starts, without, False)
