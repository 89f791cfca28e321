"""UDP sockets that can never send, for a command that has no network of its own. It runs in the supervisor.

A real one would open the whole network. But Java lists the interfaces through one, and Gradle binds one as it starts.
"""

import _socket
import errno

from agent_tui._system.linux.notifications import Listener
from agent_tui._system.linux.write_calls import Waiting


def give_mute_socket(listener: Listener, waiting: Waiting) -> None:
    """Answer a waiting `socket` call. It is never let through."""
    assert waiting.datagrams
    family, kind, protocol = waiting.datagrams
    try:
        if protocol not in (0, _socket.IPPROTO_UDP):
            raise OSError(errno.EACCES, "only UDP")
        made = _socket.socket(family, _socket.SOCK_DGRAM, 0, listener.socket(family, kind))
        try:
            _mute(made)
            listener.answer_with_file(waiting, made.fileno(), closes_on_exec=bool(kind & _socket.SOCK_CLOEXEC))
        finally:
            made.close()
    except OSError as error:
        listener.answer(waiting, is_done=True, error=error.errno or errno.EACCES)


def _mute(made: _socket.socket) -> None:
    """Linux reports that the socket is not connected, and shuts it all the same. No call opens it again."""
    try:
        made.shutdown(_socket.SHUT_WR)
    except OSError as error:
        if error.errno != errno.ENOTCONN:
            raise
