"""A helper program that lives in the namespaces which a session's commands share, and makes sockets there.

Its input is a socket to the agent. It first sends its namespaces, and then one new socket for each request.
With `new=FLAGS` it makes the namespaces itself. With a command after that, it becomes that command.
"""

import _socket
import os
import struct
import sys

from agent_tui._system.linux import kernel

NAMESPACES = ("user", "net", "mnt", "ipc")
REQUEST = struct.Struct("3i")
"""A socket's family, type and protocol."""
_PR_SET_DUMPABLE = 4


def _send(channel: _socket.socket, descriptors: list[int]) -> None:
    rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack(f"{len(descriptors)}i", *descriptors))
    channel.sendmsg([b"!"], [rights] if descriptors else [])
    for descriptor in descriptors:
        os.close(descriptor)


def _serve(channel: _socket.socket) -> None:
    namespaces = [os.open(f"/proc/self/ns/{kind}", os.O_RDONLY) for kind in NAMESPACES]
    kernel.prctl(_PR_SET_DUMPABLE, 0)  # or a command could look at the hidden files through /proc/PID/root
    _send(channel, namespaces)
    while request := channel.recv(REQUEST.size):
        try:
            made = [_socket.socket(*REQUEST.unpack(request)).detach()]
        except OSError:
            made = []
        _send(channel, made)


def main() -> None:
    arguments = sys.argv[1:]
    try:
        if arguments:
            kernel.enter_namespaces(int(arguments[0].removeprefix("new=")))
        if command := arguments[1:]:
            os.execv(command[0], command)
        _serve(_socket.socket(fileno=0))
    except OSError as error:
        sys.exit(error.strerror)
