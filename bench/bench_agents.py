"""Ten prompts, two at a time, with an allowance that runs out in the third: offpeak beside cron.

The real clients talk to the tests' mock provider. Each prompt takes two requests, a tool call and
an answer. Each contender runs this file again under `tests/clients/isolated`.
"""

import concurrent.futures
import dataclasses
import json
import math
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import peers
from harness import Row

CLIENTS = Path(__file__).resolve().parent.parent / "tests/clients"
PROMPTS = [f"Do task-{number}." for number in range(1, 11)]
RESETS_AFTER = 150
# Seconds after the first start at which the count is taken, unless all ten are finished sooner.
MORNING = RESETS_AFTER + 150

JOBS = """
[pools.ai]
size = 2

[jobs.coder]
agent = "{client}"
pool = "ai"
overlap = "allow"
"""

# What cron starts. It skips the prompts that an earlier start has finished.
SCRIPT = """
exec flock -n lock xargs -a prompts -d '\\n' -n 1 -P 2 \\
    sh -c 'test -e "$0.done" || { claude -p "$0" && touch "$0.done"; }' </dev/null >/dev/null 2>&1
"""


@dataclasses.dataclass
class Night:
    finished: int
    refused: int
    begun_again: int
    # Seconds from the reset to the first request that the provider served.
    lateness: float | None


def count(home: Path) -> Night:
    """From the provider's log, so that every contender is judged alike."""
    log = home / "requests.jsonl"
    requests = [json.loads(line) for line in log.read_text().split("\n")[:-1]] if log.exists() else []

    def tasks(reply: str) -> list[str]:
        return [request["task"] for request in requests if request["reply"] == reply]

    reset = next((request["reset"] for request in requests if request["reset"]), math.inf)
    return Night(
        finished=len(set(tasks("answer"))),
        refused=len(tasks("limit")),
        begun_again=len(tasks("tool")) - len(set(tasks("tool"))),
        lateness=next((request["at"] - reset for request in requests if request["at"] >= reset), None),
    )


def await_morning(home: Path, start: float) -> None:
    while time.time() < start + MORNING and count(home).finished < len(PROMPTS):
        time.sleep(1)


def with_offpeak(home: Path, env: dict[str, str], binary: str, client: str) -> None:
    (home / "jobs.toml").write_text(JOBS.format(client=client))
    with peers.Offpeak(binary).start(home, env):
        for prompt in PROMPTS:
            peers.quietly(binary, "queue", "add", "coder", "--config", home / "jobs.toml", "--input", prompt, env=env)
        await_morning(home, time.time())


def with_cron(home: Path, env: dict[str, str], cache: str, starts: str) -> None:
    (home / "prompts").write_text("\n".join(PROMPTS))
    variables = "".join(f"export {name}='{value}'\n" for name, value in env.items())
    (home / "night.sh").write_text(variables + SCRIPT)
    peers.CACHE = Path(cache)
    cron, first = peers.Cron(), math.ceil((time.time() + 10) / 60) * 60
    argv = ["env", "-i", "-C", str(home), "/bin/sh", "night.sh"]
    cron.prepare(home, [(first + 60 * minute, argv) for minute in range(int(starts))])
    with cron.start(home, env):
        await_morning(home, first)


def main(contender: str, *arguments: str) -> None:
    if "OFFPEAK_ISOLATED" not in os.environ:
        sys.exit("run this with `bench/run agents`")
    home = Path.home()
    (home / "notes.txt").write_text("Some notes.\n")
    (home / "provider.json").write_text(json.dumps({"tool": "read", "runs_out_in_task": 3, "resets_after": RESETS_AFTER}))
    with peers.running([CLIENTS / "provider.py", home], stdout=subprocess.PIPE) as provider:
        env = {"PATH": os.environ["PATH"], "HOME": str(home), "TZ": "UTC"} | json.loads(provider.stdout.readline())
        {"offpeak": with_offpeak, "cron": with_cron}[contender](home, env, *arguments)
    print(json.dumps(dataclasses.asdict(count(home))))


def night(arguments: list[str]) -> Night:
    argv = [str(CLIENTS / "isolated"), "python3", "-B", __file__, *arguments]
    return Night(**json.loads(subprocess.run(argv, check=True, stdout=subprocess.PIPE).stdout))


def rows(binary: str) -> Iterator[Row]:
    ours = {client: ["offpeak", binary, client] for client in ("claude", "codex", "gemini")}
    theirs = {}
    if os.geteuid() == 0 and shutil.which("apt-get"):
        peers.Cron()  # Installs it while there is a network.
        theirs["cron, once"] = ["cron", str(peers.CACHE), "1"]
        theirs["cron, every minute"] = ["cron", str(peers.CACHE), str(MORNING // 60)]
    else:
        print("cron is left out: it needs root and apt", file=sys.stderr)
    contenders = ours | theirs
    with concurrent.futures.ThreadPoolExecutor(len(contenders)) as pool:
        nights = dict(zip(contenders, pool.map(night, contenders.values()), strict=True))

    def row(work: str, field: str, target: str = "", met: bool | None = None) -> Row:
        def shown(name: str) -> str:
            figure = getattr(nights[name], field)
            return f"{name}: {'never' if figure is None else round(figure, 1)}"

        return Row(work, "; ".join(map(shown, ours)), "; ".join(map(shown, theirs)), target, met)

    lateness = [nights[client].lateness for client in ours]
    yield row("Prompts finished, of 10", "finished", "10", all(nights[client].finished == 10 for client in ours))
    yield row("Requests refused", "refused")
    yield row("Prompts begun again from the start", "begun_again")
    is_prompt = all(seconds is not None and seconds < 120 for seconds in lateness)
    yield row("Seconds from the reset to the next request", "lateness", "under 120", is_prompt)


if __name__ == "__main__":
    main(*sys.argv[1:])
