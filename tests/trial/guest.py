"""A Debian guest under QEMU, with no network, driven and watched from outside.

The first serial port has a root shell. Jobs report on the second, and each line is dated by the
host's clock, so that neither the guest's clock nor its disk is trusted.
"""

import base64
import json
import lzma
import re
import shutil
import socket
import subprocess
import tarfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
PATIENCE = 900.0


class TrialError(Exception):
    """offpeak, or the guest, did not do what it should."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise TrialError(otherwise)


def wait_for(event: str, look: Callable[[], T | None], limit: float = PATIENCE) -> T:
    deadline = time.monotonic() + limit
    while not (found := look()):
        require(time.monotonic() < deadline, f"gave up waiting until {event}")
        time.sleep(0.02)
    return found


@dataclass(frozen=True)
class Line:
    at: float
    text: str


class Port:
    """One of QEMU's sockets. It keeps every whole line, over all boots."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: list[Line] = []
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(str(path))
        self.listener.listen()
        self.listener.settimeout(PATIENCE)

    def accept(self) -> None:
        self.connection = self.listener.accept()[0]
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()

    def _read(self) -> None:
        with self.connection.makefile("rb") as stream, self.path.with_suffix(".log").open("a") as log:
            try:
                for raw in stream:
                    if raw.endswith(b"\n"):
                        line = Line(time.time(), raw.decode(errors="replace").rstrip())
                        self.lines.append(line)
                        print(f"{line.at:.2f} {line.text}", file=log, flush=True)
            except ConnectionResetError:
                pass  # QEMU was killed with input unread.

    def send(self, text: str) -> None:
        self.connection.sendall(text.encode() + b"\n")

    def matching(self, pattern: str, since: float = 0) -> list[Line]:
        return [line for line in self.lines if line.at >= since and re.fullmatch(pattern, line.text)]

    def expect(self, pattern: str, since: float = 0, limit: float = PATIENCE) -> Line:
        return wait_for(f"`{pattern}` on {self.path.stem}", lambda: self.matching(pattern, since), limit)[0]


class Guest:
    def __init__(self, image: Path, binary: Path, work: Path) -> None:
        self.image, self.work = image, work
        self.qemu: subprocess.Popen[bytes] | None = None
        self.commands = 0
        subprocess.run(["cp", "--sparse=always", image / "disk", work / "disk"], check=True)
        # Unpacking itself is a large part of an emulated kernel's boot.
        packed = (image / "kernel").read_bytes()
        (work / "kernel").write_bytes(lzma.LZMADecompressor().decompress(packed[packed.index(b"\xfd7zXZ\0") :]))
        shutil.copy(binary, work / "offpeak")
        with tarfile.open(work / "binary.tar", "w") as archive:
            archive.add(work / "offpeak", "offpeak")
        self.shell, self.events, self.monitor = (Port(work / name) for name in ("shell", "events", "monitor"))

    def boot(self, *, with_systemd: bool) -> None:
        """Without systemd, the shell is the first process, which is many times quicker."""
        start = "console=ttyS2 systemd.debug-shell=ttyS0" if with_systemd else "console=ttyS0 init=/bin/sh"
        quickly = "quiet fsck.mode=skip mitigations=off no_timer_check cryptomgr.notests"
        kernel_words = f"root=/dev/vda rw {quickly} {start}"
        kernel = (self.image if with_systemd else self.work) / "kernel"
        # The host's cache outlives a cut, so the host need not sync. The guest's cache does not.
        disk = f"file={self.work / 'disk'},format=raw,if=virtio,cache=unsafe"
        options = [
            ["-nodefaults", "-accel", "tcg", "-smp", "1", "-m", "512", "-no-reboot"],
            ["-nic", "none", "-vga", "none", "-display", "none"],
            ["-kernel", str(kernel), "-initrd", str(self.image / "initrd")],
            ["-append", kernel_words, "-drive", disk],
            ["-drive", f"file={self.work / 'binary.tar'},format=raw,if=virtio,readonly=on"],
            ["-serial", f"unix:{self.shell.path}", "-serial", f"unix:{self.events.path}"],
            ["-serial", f"file:{self.work / 'console.log'}", "-qmp", f"unix:{self.monitor.path}"],
        ]
        began = time.time()
        self.qemu = subprocess.Popen(["nice", "-n", "5", "qemu-system-x86_64", *(w for o in options for w in o)])
        for port in (self.shell, self.events, self.monitor):
            port.accept()
        self.order("qmp_capabilities")

        def has_shell() -> list[Line]:
            # The port may drop the start of a line, so there is no quote to be left open.
            self.shell.send(r"echo shell re\ady")
            time.sleep(1)
            return self.shell.matching(".*shell ready", began)

        wait_for("the guest has a shell", has_shell)
        self.run("stty -echo; PS1=; export HOME=/root PATH=/usr/local/bin:/usr/sbin:/usr/bin SYSTEMD_PAGER= NO_COLOR=1")
        if with_systemd:
            self.run("until systemctl is-system-running --wait | grep -Eq 'running|degraded'; do sleep 1; done")

    def order(self, command: str) -> None:
        self.monitor.send(json.dumps({"execute": command}))

    def await_power_event(self, name: str, since: float, limit: float = PATIENCE) -> float:
        """When QEMU reported SUSPEND, WAKEUP or SHUTDOWN."""
        return self.monitor.expect(f'.*"event": "{name}".*', since, limit).at

    def run(self, command: str) -> str:
        """What a command printed. It must succeed."""
        self.commands += 1
        mark, first = f"end {self.commands}", len(self.shell.lines)
        self.shell.send(f'echo; echo "begin "{self.commands}; {command}; code=$?; echo; echo "{mark} "$code')
        end = self.shell.expect(rf"{mark} \d+")
        texts = [line.text for line in self.shell.lines[first:]]
        printed = "\n".join(texts[texts.index(f"begin {self.commands}") + 1 : texts.index(end.text)]).strip()
        require(end.text == f"{mark} 0", f"`{command}` failed: {printed}")
        return printed

    def json(self, command: str) -> Any:
        return json.loads(self.run(f"{command} --json 2>/dev/null | cat"))

    def write(self, path: str, text: str) -> None:
        encoded = base64.b64encode(text.encode()).decode()
        self.run(f"echo {encoded} | base64 -d > {path}.new && mv {path}.new {path}")

    def suspend(self) -> float:
        began = time.time()
        self.shell.send("systemctl suspend")
        return self.await_power_event("SUSPEND", began)

    def power_off(self) -> None:
        began = time.time()
        self.shell.send("systemctl poweroff")
        self.await_power_event("SHUTDOWN", began)
        self.cut_power()

    def cut_power(self) -> None:
        if self.qemu:
            self.qemu.kill()
            self.qemu.wait()
            self.qemu = None
            for port in (self.shell, self.events, self.monitor):
                port.reader.join()
                port.connection.close()
