"""The namespaces that a session's commands share."""

import os
import socket
import subprocess
import threading
from collections.abc import Sequence

from agent_tui._system.linux.holder import NAMESPACES, REQUEST

_START_SECONDS = 30


class Namespaces:
    """Those in which `command`, which ends in the `holder` helper, runs. Raises `OSError` if it does not start."""

    def __init__(self, command: Sequence[str]) -> None:
        self._lock = threading.Lock()
        self._descriptors: list[int] = []
        self._channel, theirs = socket.socketpair()
        self._channel.settimeout(_START_SECONDS)
        with theirs:
            self._holder = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                cwd="/",
                env={},
                start_new_session=True,
            )
        self._descriptors = self._receive()
        if not self._descriptors:
            raise OSError(self.close() or "it ended without a word")

    def path(self, kind: str) -> str:
        """Return the path by which a child of this process opens one of them."""
        return f"/proc/{os.getpid()}/fd/{self._descriptors[NAMESPACES.index(kind)]}"

    def socket(self, family: int, kind: int, protocol: int) -> socket.socket:
        """Make a socket in their network."""
        with self._lock:
            self._channel.send(REQUEST.pack(family, kind, protocol))
            made = self._receive()
        if not made:
            raise OSError("the sandbox's network gave no socket")
        return socket.socket(family, kind, protocol, fileno=made[0])

    def _receive(self) -> list[int]:
        _, descriptors, _, _ = socket.recv_fds(self._channel, 1, len(NAMESPACES))
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        return descriptors

    def close(self) -> str:
        """Let them go, and return the holder's last complaint, if it had any."""
        while self._descriptors:
            os.close(self._descriptors.pop())
        self._channel.close()
        _, errors = self._holder.communicate()
        return errors.decode(errors="replace").strip().rpartition("\n")[2]
