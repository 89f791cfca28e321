"""Starting our helper programs, and the private network that a session's commands share."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

PYTHON = sys.executable
PACKAGES = str(Path(__file__).parents[3])


def helper(name: str) -> list[str]:
    """It sees nothing of the environment or the working folder, so no file of the project can stand in for it."""
    start = f"import sys; sys.path.append({PACKAGES!r}); from agent_tui._system.linux.{name} import main; main()"
    return [PYTHON, "-I", "-S", "-c", start]


class Network:
    """A namespace with nothing but a loopback. `join` is empty where the system allows none."""

    def __init__(self) -> None:
        self._descriptors: list[int] = []
        pipe = subprocess.PIPE
        with (
            suppress(OSError),
            subprocess.Popen([*helper("confine"), "--"], stdin=pipe, stdout=pipe, stderr=pipe) as maker,
        ):
            if maker.stdout and maker.stdout.readline():
                self._descriptors = [os.open(f"/proc/{maker.pid}/ns/{kind}", os.O_RDONLY) for kind in ("user", "net")]
        self.join = [f"join=/proc/{os.getpid()}/fd/{descriptor}" for descriptor in self._descriptors]

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())


def listening_ports(pids: list[int]) -> list[int]:
    """The TCP ports on which these processes listen."""
    sockets, ports = set(), []
    for link in (link for pid in pids for link in Path(f"/proc/{pid}/fd").glob("*")):
        with suppress(OSError):
            sockets.add(os.readlink(link))
    for table in ("tcp", "tcp6"):
        with suppress(OSError):
            for row in map(str.split, Path("/proc/net", table).read_text().splitlines()[1:]):
                if row[3] == "0A" and f"socket:[{row[9]}]" in sockets:
                    ports.append(int(row[1].rpartition(":")[2], 16))
    return ports
