"""Which TCP ports some processes listen on, from `lsof`."""

import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import ip_address

from agent_tui._system.sandbox.backend import Listener

PROGRAM = "/usr/sbin/lsof"
_SECONDS = 10
_NAME = re.compile(r"^n\[?([0-9a-f.:]+|\*)\]?:(\d+)$", re.MULTILINE)


def listeners_of(pids: Sequence[int]) -> list[Listener]:
    if not pids:
        return []
    command = [PROGRAM, "-nP", "-a", "-iTCP", "-sTCP:LISTEN", "-Fn", "-p", ",".join(map(str, pids))]
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=_SECONDS)
        return [Listener(ip_address(host.replace("*", "::")), int(port)) for host, port in _NAME.findall(done.stdout)]
    return []
