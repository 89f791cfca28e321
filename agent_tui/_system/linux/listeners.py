"""Which TCP ports are listened on. Asking the kernel's socket table takes a hundredth of the time of /proc/net/tcp."""

import os
import socket
import struct
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from agent_tui._system.sandbox.backend import Listener, MakeSocket

# The numbers and layouts of linux/sock_diag.h and linux/inet_diag.h.
_SOCK_DIAG = 4
_BY_FAMILY = 20
_REQUEST_DUMP = 0x301
_LISTENING = 1 << 10
_HEADER = struct.Struct("IHH8x")
_QUERY = struct.Struct("BBxxI48x")
_ANSWER = struct.Struct("=4x2s2x16s44xI")


def listeners(make_socket: MakeSocket) -> list[Listener]:
    """List the listeners in the network where `make_socket` makes its sockets."""
    if sys.platform != "linux":
        return []
    with suppress(OSError), make_socket(socket.AF_NETLINK, socket.SOCK_RAW, _SOCK_DIAG) as table:
        return [*_ask(table, socket.AF_INET), *_ask(table, socket.AF_INET6)]
    return []


def _ask(table: socket.socket, family: int) -> Iterator[Listener]:
    query = _QUERY.pack(family, socket.IPPROTO_TCP, _LISTENING)
    table.send(_HEADER.pack(_HEADER.size + len(query), _BY_FAMILY, _REQUEST_DUMP) + query)
    while True:
        data = table.recv(1 << 16)
        start = 0
        while start < len(data):
            length, kind, _ = _HEADER.unpack_from(data, start)
            if kind != _BY_FAMILY:  # the end, or an error
                return
            port, address, inode = _ANSWER.unpack_from(data, start + _HEADER.size)
            yield Listener(
                ip_address(address[:4] if family == socket.AF_INET else address), int.from_bytes(port), inode
            )
            start += length


def held_by(pids: Sequence[int], found: Sequence[Listener]) -> list[Listener]:
    """Return the listeners that belong to these processes."""
    open_files = set()
    for pid in pids:
        with suppress(OSError):
            for link in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(OSError):
                    open_files.add(os.readlink(link))
    return [each for each in found if f"socket:[{each.inode}]" in open_files]
