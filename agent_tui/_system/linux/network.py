"""The private network that a session's commands share, and the ports that its jobs listen on."""

import os
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from agent_tui._system.sandbox.helpers import helper

_LISTENING = "0A"


class Network:
    """A network namespace with nothing but a loopback."""

    def __init__(self) -> None:
        self._descriptors: list[int] = []
        pipe = subprocess.PIPE
        with (
            suppress(OSError),
            subprocess.Popen([*helper("confine"), "--"], stdin=pipe, stdout=pipe, stderr=pipe) as maker,
        ):
            # These descriptors keep the namespaces alive once their maker has exited.
            if maker.stdout and maker.stdout.readline():
                self._descriptors = [os.open(f"/proc/{maker.pid}/ns/{kind}", os.O_RDONLY) for kind in ("user", "net")]
        self.join = [f"join=/proc/{os.getpid()}/fd/{descriptor}" for descriptor in self._descriptors]
        """The arguments with which the `confine` helper enters it. Empty where the system allows no namespace."""

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())


def listening_ports(pids: Sequence[int]) -> list[int]:
    """Return the TCP ports on which these processes listen."""
    open_files = set()
    for pid in pids:
        for link in Path(f"/proc/{pid}/fd").glob("*"):
            with suppress(OSError):
                open_files.add(os.readlink(link))
    ports = []
    for table in ("tcp", "tcp6"):
        with suppress(OSError):
            for row in Path("/proc/net", table).read_text().splitlines()[1:]:
                _, address, _, state, _, _, _, _, _, inode = row.split()[:10]
                if state == _LISTENING and f"socket:[{inode}]" in open_files:
                    ports.append(int(address.rpartition(":")[2], 16))
    return ports
