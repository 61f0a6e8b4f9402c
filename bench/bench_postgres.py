"""Bookings a second on PostgreSQL at full durability, beside pg-boss and pgbench on the same server.

It needs PostgreSQL's programs, node and npm. OFFPEAK_BOOKINGS names a built copy of
crates/store/examples/bookings.rs, and OFFPEAK_BENCH_SECONDS the length of each round.
"""

import concurrent.futures
import contextlib
import json
import os
import pathlib
import re
import shutil
import socket
import subprocess
import time

from harness import Row, median, sandbox, timed

PROJECT = pathlib.Path(__file__).resolve().parent.parent
CONNECTIONS = 16
ROUNDS = 3
SECONDS = int(os.environ.get("OFFPEAK_BENCH_SECONDS", 5))
NOBODY = 65534

# The newest line that Debian's node can run.
PG_BOSS = "pg-boss@10"
SEND = """
const PgBoss = require('pg-boss');
const [url, connections, seconds] = process.argv.slice(2);
(async () => {
  const boss = new PgBoss({connectionString: url, max: +connections, supervise: false, schedule: false});
  await boss.start();
  const queues = Array.from({length: +connections}, (_, n) => `queue${n}`);
  for (const queue of queues) await boss.createQueue(queue);
  await Promise.all(queues.map(queue => boss.send(queue, {})));
  const end = performance.now() + seconds * 1000;
  let sent = 0;
  await Promise.all(queues.map(async queue => {
    while (performance.now() < end) if (await boss.send(queue, {})) sent++;
  }));
  console.log(sent);
  process.exit();
})();
"""

# It takes no lock, so it can overbook: a ceiling, not a rival.
BARE_TABLE = "CREATE TABLE bare (quota int, day int); CREATE INDEX ON bare (quota, day)"
BARE_INSERT = """\\set day random(1, 1000000)
INSERT INTO bare SELECT :client_id, :day WHERE (SELECT count(*) FROM bare WHERE quota = :client_id AND day = :day) < 1;
"""


def program(name):
    return str(max(pathlib.Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=name))


def output(argv, **options):
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@contextlib.contextmanager
def server(root):
    """A server with its default settings, so that every commit is synced. Yields its URL."""
    data, owner = root / "data", {"cwd": root}
    data.mkdir()
    if os.geteuid() == 0:
        root.chmod(0o755)
        os.chown(data, NOBODY, NOBODY)
        owner |= {"user": NOBODY, "group": NOBODY}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    output([program("initdb"), "-D", data, "-U", "bench", "-A", "trust", "-E", "UTF8", "--no-locale"], **owner)
    control = [program("pg_ctl"), "-D", data, "-l", data / "log"]
    output([*control, "-o", f"-h 127.0.0.1 -p {port} -k {data}", "start"], **owner)
    try:
        yield f"postgres://bench@127.0.0.1:{port}/postgres"
    finally:
        output([*control, "-m", "immediate", "stop"], **owner)


def sql(url, statement):
    return output([program("psql"), "-XAtq", "-c", statement, url]).strip()


def bookings_program():
    if built := os.environ.get("OFFPEAK_BOOKINGS"):
        return os.path.abspath(built)
    output(["cargo", "build", "--release", "--locked", "-p", "offpeak-store", "--example", "bookings"], cwd=PROJECT)
    return PROJECT / "target/release/examples/bookings"


def bookings(driver, url, kind):
    booked = int(output([driver, url, str(CONNECTIONS), str(SECONDS), kind]))
    dates = int(sql(url, "SELECT count(DISTINCT (quota, account, booked_date)) FROM offpeak.cards"))
    if dates != booked + CONNECTIONS:
        raise RuntimeError(f"{booked} bookings, but {dates - CONNECTIONS} dates are taken")
    sql(url, "SET client_min_messages = warning; DROP SCHEMA offpeak CASCADE")
    return booked / SECONDS


def pg_boss(root, url):
    sent = int(output(["node", root / "send.js", url, str(CONNECTIONS), str(SECONDS)]))
    sql(url, "SET client_min_messages = warning; DROP SCHEMA pgboss CASCADE")
    return sent / SECONDS


def pgbench(root, url):
    sql(url, BARE_TABLE)
    options = ["-n", "-M", "prepared", "-c", str(CONNECTIONS), "-j", "2", "-T", str(SECONDS)]
    report = output([program("pgbench"), *options, "-f", root / "bare.sql", url])
    sql(url, "DROP TABLE bare")
    return float(re.search(r"tps = ([\d.]+)", report)[1])


def whole_runs(binary, root, env, url):
    """Runs a second, each a new process with a new connection, a quota and a pool."""
    (root / "quotas.json").write_text(json.dumps({f"q{n}": {"per_day": 10**6} for n in range(CONNECTIONS)}))
    env = env | {"OFFPEAK_DATABASE": url, "OFFPEAK_QUOTA_FILE": str(root / "quotas.json"), "OFFPEAK_KEEP_AWAKE": "0"}
    end = time.perf_counter() + SECONDS

    def host(n):
        count = 0
        while time.perf_counter() < end:
            argv = [binary, "run", f"job{n}", "--quota", f"q{n}", "--pool", f"p{n}=1", "--", "true"]
            timed(argv, env | {"OFFPEAK_HOST": f"host{n}"})
            count += 1
        return count

    with concurrent.futures.ThreadPoolExecutor(CONNECTIONS) as hosts:
        return sum(hosts.map(host, range(CONNECTIONS))) / (time.perf_counter() - end + SECONDS)


def rows(binary):
    if missing := [name for name in (program("initdb"), "node", "npm") if not shutil.which(name)]:
        raise RuntimeError(f"this benchmark needs {', '.join(missing)}")
    driver = bookings_program()
    with sandbox() as (root, env), server(root) as url:
        output(["npm", "install", "--silent", "--ignore-scripts", "--prefix", root, PG_BOSS])
        version = json.loads((root / "node_modules/pg-boss/package.json").read_text())["version"]
        (root / "send.js").write_text(SEND)
        (root / "bare.sql").write_text(BARE_INSERT)
        # Turn and turn about, so that a noisy moment falls on all of them.
        rounds = [
            (bookings(driver, url, "separate"), pg_boss(root, url), pgbench(root, url), bookings(driver, url, "hot"))
            for _ in range(ROUNDS)
        ]
        ours, boss, bare, hot = map(median, zip(*rounds))
        yield Row(
            f"Bookings a second on PostgreSQL, {CONNECTIONS} connections, separate quotas",
            f"{ours:,.0f}",
            f"pg-boss {version} `send` {boss:,.0f}; pgbench, a bare conditional insert {bare:,.0f}",
            "at least pg-boss's",
            ours >= boss,
        )
        yield Row("The same, on one quota", f"{hot:,.0f}")
        runs = whole_runs(binary, root, env, url)
        yield Row(f"Whole runs a second on PostgreSQL, {CONNECTIONS} hosts on the server's own machine", f"{runs:,.0f}")
