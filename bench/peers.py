"""The schedulers that offpeak is measured beside, each run in a scratch directory.

They are installed from their packages into the user's cache on first use. Each `start` takes jobs
as (due second, argv) and gives a context in which the scheduler runs; it yields the process.
"""

import contextlib
import datetime
import json
import os
import pathlib
import shlex
import shutil
import subprocess
import sys
import time

CACHE = pathlib.Path(os.environ.get("XDG_CACHE_HOME", pathlib.Path.home() / ".cache")) / "offpeak-bench"
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def installed(name, install):
    """The directory that `install` fills. It gets its name last, so a broken install is done again."""
    done, draft = CACHE / name, CACHE / f"{name}.draft"
    if not done.exists():
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        install(draft)
        draft.rename(done)
    return done


def quietly(*argv, **options):
    subprocess.run([str(word) for word in argv], check=True, stdout=subprocess.DEVNULL, **options)


@contextlib.contextmanager
def running(argv, **options):
    process = subprocess.Popen([str(word) for word in argv], **options)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


def utc(second):
    return datetime.datetime.fromtimestamp(second, datetime.timezone.utc)


class Offpeak:
    name = "offpeak"

    def __init__(self, binary):
        self.binary = binary

    def prepare(self, root, jobs):
        table = '[jobs.job-{}]\ncommand = {}\nschedule = "{:%H:%M:%S}"\n'
        tables = (table.format(n, json.dumps(argv), utc(due)) for n, (due, argv) in enumerate(jobs))
        (root / "jobs.toml").write_text("".join(tables))

    @contextlib.contextmanager
    def start(self, root, env):
        argv = [self.binary, "daemon", "--config", root / "jobs.toml"]
        # A pipe holds what a burst of 200 writes.
        with running(argv, env=env, stderr=subprocess.PIPE) as process:
            first = process.stderr.readline()
            if b"started" not in first:
                raise RuntimeError(first + process.stderr.read())
            yield process


class Cron:
    """Debian's cron, in a mount namespace whose /etc, /run and spool are its own. It needs root."""

    name = "cron"

    def __init__(self):
        def install(to):
            quietly("apt-get", "download", "-qq", "cron", cwd=to, stderr=subprocess.DEVNULL)
            quietly("dpkg", "-x", next(to.glob("*.deb")), to)

        self.binary = installed("cron", install) / "usr/sbin/cron"

    def prepare(self, root, jobs):
        quietly("cp", "-a", "/etc", root)
        shutil.rmtree(root / "etc/cron.d", ignore_errors=True)
        (root / "etc/cron.d").mkdir()
        (root / "etc/crontab").write_text("")
        (root / "etc/localtime").unlink(missing_ok=True)
        lines = [f"{utc(due):%M %H} * * * root {shlex.join(argv)}\n" for due, argv in jobs]
        for at in range(0, len(lines), 1000):
            (root / f"etc/cron.d/jobs{at}").write_text("".join(lines[at : at + 1000]))

    @contextlib.contextmanager
    def start(self, root, env):
        script = """mount --bind "$1/etc" /etc && mount -t tmpfs none /run &&
            mount -t tmpfs none /var/spool && mkdir -p /var/spool/cron/crontabs &&
            echo && read go && exec "$2" -f"""
        argv = ["unshare", "--mount", "sh", "-c", script, "sh", root, self.binary]
        with running(argv, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            process.began = time.perf_counter()
            process.stdin.write(b"\n")
            process.stdin.flush()
            # It has read everything once it sleeps until the next minute.
            while "nanosleep" not in pathlib.Path(f"/proc/{process.pid}/wchan").read_text():
                if process.poll() is not None:
                    raise RuntimeError("cron did not start")
                time.sleep(0.001)
            yield process


class Pueue:
    name = "pueue"

    def __init__(self):
        def install(to):
            quietly("micromamba", "create", "-q", "-y", "-p", to / "env", "-c", "conda-forge", "pueue=4.0.3")

        self.programs = installed("pueue-4.0.3", install) / "env/bin"

    def prepare(self, root, jobs):
        """Adds one task, and copies it in the saved state: each `add` rewrites the whole of that."""
        env = {"PATH": os.environ["PATH"], "HOME": str(root), "TZ": "UTC"}
        with self.start(root, env):
            quietly(self.programs / "pueue", "parallel", "0", env=env)
            quietly(self.programs / "pueue", "add", "--delay", "86400", "true", env=env)
        path = root / ".local/share/pueue/state.json"
        state = json.loads(path.read_text())
        model = state["tasks"]["0"]
        state["tasks"] = {
            str(n): model
            | {"id": n, "command": shlex.join(argv), "status": {"Stashed": {"enqueue_at": utc(due).isoformat()}}}
            for n, (due, argv) in enumerate(jobs)
        }
        path.write_text(json.dumps(state))

    @contextlib.contextmanager
    def start(self, root, env):
        with running([self.programs / "pueued"], env=env, **QUIET) as process:
            while subprocess.run([self.programs / "pueue", "group"], env=env, **QUIET).returncode != 0:
                if process.poll() is not None:
                    raise RuntimeError("pueued did not start")
                time.sleep(0.01)
            yield process


class ApScheduler:
    name = "APScheduler"
    PROGRAM = """
import json, subprocess, sys
from apscheduler.events import EVENT_SCHEDULER_STARTED
from apscheduler.schedulers.blocking import BlockingScheduler
scheduler = BlockingScheduler(timezone="UTC", job_defaults={"misfire_grace_time": None})
for due, argv in json.load(open(sys.argv[1])):
    scheduler.add_job(subprocess.run, "cron", [argv], hour=due // 3600 % 24, minute=due // 60 % 60, second=due % 60)
scheduler.add_listener(lambda _: print(flush=True), EVENT_SCHEDULER_STARTED)
scheduler.start()
"""

    def __init__(self):
        def install(to):
            quietly(sys.executable, "-m", "pip", "install", "--target", to, "APScheduler==3.11.*", stderr=subprocess.DEVNULL)

        self.modules = installed("apscheduler-3.11", install)

    def prepare(self, root, jobs):
        (root / "jobs.json").write_text(json.dumps(jobs))

    @contextlib.contextmanager
    def start(self, root, env):
        argv = [sys.executable, "-c", self.PROGRAM, root / "jobs.json"]
        with running(argv, env=env | {"PYTHONPATH": str(self.modules)}, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            yield process


def available():
    """Those that this machine can install and run."""
    wanted = [
        (Cron, os.geteuid() == 0 and shutil.which("apt-get"), "root and apt"),
        (Pueue, shutil.which("micromamba"), "micromamba"),
        (ApScheduler, True, ""),
    ]
    for peer, possible, needs in wanted:
        if not possible:
            print(f"{peer.name} is left out: it needs {needs}", file=sys.stderr)
    return [peer() for peer, possible, _ in wanted if possible]
