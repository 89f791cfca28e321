"""Connecting a command to the session's own servers, where it has no network of its own. It runs in the supervisor.

Landlock allows only the ports that were known when the command started, which leaves out a server that a test suite
starts. The supervisor is not confined, so it connects the command's socket for it, to the address that it has judged.
"""

import ctypes
import errno
import os
import select
import socket
import struct
from ipaddress import IPv6Address, ip_address

from agent_tui._system.linux import kernel
from agent_tui._system.linux.notifications import Listener
from agent_tui._system.linux.signals import session_processes
from agent_tui._system.linux.write_calls import Waiting

_PIDFD_GETFD = 438
_ADDRESS_AT = {socket.AF_INET: slice(4, 8), socket.AF_INET6: slice(8, 24)}
_WAIT_MILLISECONDS = 1000

_ours: set[int] = set()
"""The inodes of the listeners that were found to be the session's."""


def relay(listener: Listener, waiting: Waiting, ports: str) -> int | None:
    """Do a waiting `connect` if it aims at a server of the session. Return its error number or 0, or else None.

    `ports` is the `ports=` word for `confine`. Landlock allows those ports, so they need no help.
    """
    descriptor, address = waiting.destination()
    try:
        port = _local_port(address)
        if port is None or str(port) in ports.removeprefix("ports=").split():
            return None
        from agent_tui._system.linux.listeners import held_by, listeners  # slow to load, and seldom needed

        found = [each for each in listeners(socket.socket) if each.port == port]
        if not found:
            return errno.ECONNREFUSED
        if not _ours.issuperset(each.inode for each in found):
            _ours.update(each.inode for each in held_by(session_processes(), found))
        if not _ours.issuperset(each.inode for each in found):
            return None
        with socket.socket(fileno=_borrow(waiting.thread, descriptor)) as theirs:
            return _connect(theirs, address, listener)
    except (OSError, ValueError, struct.error):
        return None


def _local_port(address: bytes) -> int | None:
    [family] = struct.unpack_from("H", address)
    if family not in _ADDRESS_AT:
        return None
    host = ip_address(address[_ADDRESS_AT[family]])
    if isinstance(host, IPv6Address):
        host = host.ipv4_mapped or host
    return int.from_bytes(address[2:4]) if host.is_loopback or host.is_unspecified else None


def _borrow(thread: int, descriptor: int) -> int:
    """Return a copy of another process's descriptor."""
    with open(f"/proc/{thread}/status", "rb") as file:
        pid = int(file.read().partition(b"\nTgid:")[2].split()[0])
    process = os.pidfd_open(pid)
    try:
        return kernel.call("syscall", _PIDFD_GETFD, process, ctypes.c_int(descriptor).value, 0)
    finally:
        os.close(process)


def _connect(theirs: socket.socket, address: bytes, listener: Listener) -> int:
    """Connect without waiting long: the server may itself be waiting for the supervisor."""
    descriptor = theirs.fileno()
    was_blocking = os.get_blocking(descriptor)
    os.set_blocking(descriptor, False)
    try:
        error = listener.connect(descriptor, address)
        if error != errno.EINPROGRESS or not was_blocking:
            return error
        poll = select.poll()
        poll.register(descriptor, select.POLLOUT)
        if not poll.poll(_WAIT_MILLISECONDS):
            return errno.ETIMEDOUT
        return theirs.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
    finally:
        os.set_blocking(descriptor, was_blocking)
