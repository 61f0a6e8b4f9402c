"""What every benchmark shares. A benchmark module yields `Row`s from `rows(binary)`."""

import contextlib
import dataclasses
import os
import pathlib
import statistics
import tempfile
import time


@dataclasses.dataclass
class Row:
    work: str
    offpeak: str
    peers: str = ""
    target: str = ""
    met: bool | None = None


@contextlib.contextmanager
def sandbox():
    """A scratch directory, and an environment whose state directory lies inside it."""
    with tempfile.TemporaryDirectory(prefix="offpeak-bench-") as name:
        root = pathlib.Path(name)
        yield root, {
            "PATH": os.environ["PATH"],
            "HOME": name,
            "TZ": "UTC",
            "OFFPEAK_STATE_DIR": str(root / "state"),
        }


def timed(argv, env, expect=0):
    """Runs a command with its output discarded, and returns the milliseconds that it took."""
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]
    began = time.perf_counter()
    _, status = os.waitpid(os.posix_spawnp(argv[0], argv, env, file_actions=quiet), 0)
    took = (time.perf_counter() - began) * 1000
    code = os.waitstatus_to_exitcode(status)
    if code != expect:
        raise RuntimeError(f"{argv} exited {code}")
    return took


def median(samples):
    return statistics.median(samples)


def percentile(samples, share):
    ordered = sorted(samples)
    return ordered[min(len(ordered) - 1, int(len(ordered) * share))]


def _status_kib(pid, field):
    return int(pathlib.Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0])


def resident_kib(pid):
    return _status_kib(pid, "VmRSS")


def private_kib(pid):
    """What is resident and backed by no file, and so is not shared with other copies of the program."""
    return _status_kib(pid, "RssAnon")
