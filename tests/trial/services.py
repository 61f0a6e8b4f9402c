"""The parts of the trial that run offpeak under systemd."""

import re
import time
from dataclasses import dataclass
from typing import Any

from guest import Guest, require, wait_for

PROGRAM = "/usr/local/bin/offpeak"
GRACE = 30
# It stands for the service that brings the network up and takes it down.
NETWORK_UNIT = """\
[Unit]
DefaultDependencies=no
Wants=network.target
Before=network.target shutdown.target
Conflicts=shutdown.target
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/true
ExecStop=/bin/sh -c 'echo network down > /dev/ttyS1'
"""


@dataclass(frozen=True)
class Service:
    name: str
    home: str
    # What runs a command as its owner.
    prefix: str
    install: str
    systemctl: str

    def write_jobs(self, guest: Guest, jobs: str) -> None:
        """Each job can `say` a line to the host. Returns once a running daemon has the file."""
        mark = f"loaded-{time.time_ns()}"
        guest.write(f"{self.home}/.config/offpeak/offpeak.toml", f"""\
[defaults]
env = {{ SERVICE = "{self.name}" }}
[jobs.boot]
schedule = "@reboot"
command = "say booted as $(id -un)"
[jobs.{mark}]
command = "true"
{jobs}""")
        saved = f"{self.home}/.local/state/offpeak/jobs.saved"
        guest.run(f"while [ -e {saved} ] && ! grep -q {mark} {saved}; do sleep 1; done")

    def offpeak(self, guest: Guest, words: str) -> str:
        return guest.run(f"{self.prefix} offpeak {words} 2>&1 | cat")

    def runs(self, guest: Guest, job: str) -> list[dict[str, Any]]:
        """The job's runs in order of slot, once all have ended."""

        def ended() -> list[dict[str, Any]] | None:
            runs = guest.json(f"{self.prefix} offpeak history {job}")
            is_open = any(run["outcome"] in ("pending", "running") for run in runs)
            return None if is_open else sorted(runs, key=lambda run: run["slot"])

        return wait_for(f"the runs of {job} have ended", ended)

    def pid(self, guest: Guest) -> str:
        return guest.run(f"{self.prefix} {self.systemctl} show offpeak --property=MainPID --value")


SYSTEM = Service("system", "/root", "", "service install --system", "systemctl")
USER = Service(
    "user",
    "/home/user",
    "setpriv --reuid=user --regid=user --init-groups env HOME=/home/user XDG_RUNTIME_DIR=/run/user/1000",
    "service install",
    "systemctl --user",
)
BOTH = (SYSTEM, USER)


def clock_time(instant: float) -> str:
    return time.strftime("%H:%M:%S", time.gmtime(instant))


def time_to_prepare(guest: Guest) -> int:
    """Ample seconds for an edit, a job's start and a suspend. A busy host makes the guest many times slower."""
    began = time.monotonic()
    SYSTEM.write_jobs(guest, "")
    SYSTEM.offpeak(guest, "status")
    return 15 + int(4 * (time.monotonic() - began))


def set_up(guest: Guest) -> str:
    """Boots, and installs both services. The other parts rely on it."""
    guest.boot(with_systemd=True)
    guest.run("tar -xf /dev/vdb --no-same-owner -C /usr/local/bin")
    guest.write("/usr/local/bin/say", '#!/bin/sh\necho "$SERVICE $OFFPEAK_JOB $*" > /dev/ttyS1\n')
    guest.run("chmod +x /usr/local/bin/say && loginctl enable-linger user && systemctl start user@1000")
    report = guest.json("offpeak doctor --self-test")
    require(report["ok"], f"the self-test failed: {report}")
    for service in BOTH:
        guest.run(f"{service.prefix} mkdir -p {service.home}/.config/offpeak")
        service.write_jobs(guest, "")
        said = service.offpeak(guest, service.install)
        require("running, pid" in said and "warning" not in said, f"{service.install} said: {said}")
    guest.events.expect("system boot booted as root")
    guest.events.expect("user boot booted as user")
    systemd = guest.run("systemctl --version | head -1")
    return f"{report['system']}, {systemd}: the self-test passed, and both services ran a job"


def upgrade(guest: Guest) -> str:
    for service in BOTH:
        service.offpeak(guest, "queue add long -- sh -c 'say began; until [ -e /tmp/finish ]; do sleep 1; done; say ended'")
    wait_for("both jobs have begun", lambda: len(guest.events.matching(".*long began")) == 2)
    pids = [service.pid(guest) for service in BOTH]
    guest.run(f"cp {PROGRAM} {PROGRAM}.new && mv {PROGRAM}.new {PROGRAM}")
    for pid in pids:
        guest.run(f"until [ /proc/{pid}/exe -ef {PROGRAM} ]; do sleep 1; done")
    require([service.pid(guest) for service in BOTH] == pids, "a daemon was restarted by systemd")
    for service in BOTH:
        guest.run(f"{service.prefix} {service.systemctl} restart offpeak")
    guest.run("touch /tmp/finish")
    for service in BOTH:
        outcomes = [run["outcome"] for run in service.runs(guest, "long")]
        require(outcomes == ["succeeded"], f"the {service.name} job ended as {outcomes}")
        service.offpeak(guest, "queue add next -- say began")
        service.runs(guest, "next")
    counts = [len(guest.events.matching(f".*{words}")) for words in ("long began", "long ended", "next began")]
    require(counts == [2, 2, 2], f"jobs began, ended and followed {counts} times")
    return "both daemons became the new binary in place; their jobs outlived that and a restart"


def suspend(guest: Guest) -> str:
    lead = time_to_prepare(guest)
    timeout, now = lead + 60, time.time()
    slots = [now + lead + seconds for seconds in (0, 10, 20)]
    SYSTEM.write_jobs(guest, f"""\
[jobs.slots]
schedule = {[clock_time(slot) for slot in slots]}
command = "say began"
[jobs.nap]
timeout = {timeout}
command = "say began; until [ -e /tmp/woken ]; do sleep 1; done; say ended"
""")
    SYSTEM.offpeak(guest, "queue add nap")
    guest.events.expect("system nap began")
    slept_at = guest.suspend()
    require(slept_at < slots[0] - 2, "the guest was too slow to suspend before the first slot")
    time.sleep(max(slots[-1] + 65, slept_at + timeout + 10) - time.time())
    guest.order("system_wakeup")
    woke_at = guest.await_power_event("WAKEUP", slept_at)
    # The serial port drops what it gets before its driver has resumed.
    start = guest.events.expect("system slots began")
    guest.run("touch /tmp/woken")
    guest.events.expect("system nap ended")
    require([run["outcome"] for run in SYSTEM.runs(guest, "nap")] == ["succeeded"], "the sleep counted as run time")
    runs = [(run["outcome"], run["origin"]) for run in SYSTEM.runs(guest, "slots")]
    require([it[0] for it in runs] == ["missed", "missed", "succeeded"], f"the slots ended as {runs}")
    require(runs[-1][1] == "catch_up", f"the slots ended as {runs}")
    require(len(guest.events.matching("system slots began")) == 1, "there was more than one catch-up")
    require(start.at - woke_at >= 29, "the catch-up did not wait for `settle`")
    return (
        f"{woke_at - slept_at:.0f} s asleep in a run with a {timeout} s timeout, which succeeded; "
        f"3 slots gave 1 catch-up, {start.at - woke_at:.0f} s after the wake"
    )


def wake(guest: Guest) -> str:
    job = """\
[jobs.early]
schedule = "{}"
wake = true
command = "say began; sleep 3; say locks $(systemd-inhibit --list | grep -c 'offpeak.*handle-lid-switch')"
"""
    USER.write_jobs(guest, job.format(clock_time(time.time() - 3600)))
    said = USER.offpeak(guest, USER.install)
    grant = re.search(r"`sudo (.*?)`", said, re.DOTALL)
    require(grant, f"the install named no command that grants the privilege: {said}")
    guest.run(grant[1] if grant else "")
    require("warning" not in USER.offpeak(guest, USER.install), "the command did not grant the privilege")
    results, lead = [], time_to_prepare(guest)
    for service in (USER, SYSTEM):
        due = int(time.time()) + lead + 40
        service.write_jobs(guest, job.format(clock_time(due)))
        time.sleep(5)
        slept_at = guest.suspend()
        require(slept_at < due - 35, "the guest was too slow to suspend")
        woke_at = guest.await_power_event("WAKEUP", slept_at, limit=due + 60 - time.time())
        late = guest.events.expect(f"{service.name} early began").at - due
        # The guest reads its clock from the host's in whole seconds.
        require(-3 <= late <= 60, f"the {service.name} job began {late:.0f} s after its time")
        locks = guest.events.expect(rf"{service.name} early locks \d+").text
        require(service is USER or not locks.endswith(" 0"), "nothing kept the machine awake")
        results.append(f"{service.name}: woke {due - woke_at:.0f} s before its time, began {late:+.0f} s")
    return "; ".join(results)


def power_off(guest: Guest) -> str:
    guest.write("/etc/systemd/system/stand-in-network.service", NETWORK_UNIT)
    guest.run("systemctl daemon-reload && systemctl start stand-in-network")
    for service in BOTH:
        service.write_jobs(guest, f"""\
[jobs.stubborn]
grace = {GRACE}
command = "trap 'say TERM' TERM; while :; do say alive; sleep 1; done"
""")
        service.offpeak(guest, "queue add stubborn")
        guest.events.expect(f"{service.name} stubborn alive")
    guest.power_off()
    network_down, off_at = guest.events.expect("network down", limit=1).at, time.time()
    lived = []
    for service in BOTH:
        terms = guest.events.matching(f"{service.name} stubborn TERM")
        require(len(terms) == 1, f"the {service.name} job got {len(terms)} TERMs")
        last = guest.events.matching(f"{service.name} stubborn alive")[-1].at
        lived.append(last - terms[0].at)
        # It reports once a second, and each report is late by the time that a process takes to start.
        require(GRACE - 5 <= lived[-1] <= GRACE + 5, f"the {service.name} job lived {lived[-1]:.0f} s after TERM")
        require(last < network_down, f"the network went down under the {service.name} job")
    guest.boot(with_systemd=True)
    for service in BOTH:
        guest.events.expect(f"{service.name} boot booted as .*", off_at)
        why = service.offpeak(guest, "why stubborn")
        require("the machine shut down" in " ".join(why.split()), f"`why` said: {why}")
    return (
        f"each job got 1 TERM, and last reported {lived[0]:.0f} s and {lived[1]:.0f} s into its {GRACE} s of grace, "
        "before the network went down; both services came back with nobody logged in"
    )
