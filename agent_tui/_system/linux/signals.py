"""Passing signals between a session's commands. It runs in the supervisor.

Landlock keeps each command from signalling any process but its own, which shuts out the session's other commands too.
"""

import os
import signal

from agent_tui._system.descendants import descendants, stat_fields

_MARK = b"session="


def relay(pid: int, number: int) -> bool:
    """Do what `kill(pid, number)` asks if that aims at another command of this session, and return whether it did."""
    if pid > 0:
        targets = [pid]
    elif pid < -1:
        targets = [each for each in map(int, filter(str.isdigit, os.listdir("/proc"))) if _family(each)[1] == -pid]
    else:
        return False
    sent = [_send_to_peer(target, number) for target in targets]
    return any(sent)


def _send_to_peer(pid: int, number: int) -> bool:
    try:
        # The descriptor is taken first, so that the process which is judged is the one that gets the signal.
        descriptor = os.pidfd_open(pid)
        try:
            supervisor = _supervisor_of(pid)
            if supervisor == pid:  # `pkill -f` finds it by its command's words, and it ends when that does
                return True
            if supervisor in (None, os.getpid()):
                return False
            signal.pidfd_send_signal(descriptor, number)
        finally:
            os.close(descriptor)
    except OSError:
        return False
    return True


def _supervisor_of(pid: int) -> int | None:
    """Return the supervisor of this session that a process is, or is below."""
    agent = os.getppid()
    while pid:
        parent, _ = _family(pid)
        if parent == agent:
            return pid if _session(pid) == _session(os.getpid()) else None
        pid = parent
    return None


def session_processes() -> list[int]:
    """Return the processes of all the session's sandboxed commands."""
    return [pid for pid in descendants(os.getppid()) if _supervisor_of(pid)]


def _family(pid: int) -> tuple[int, int]:
    """Return a process's parent and its group, or zeros if it has gone."""
    try:
        _, parent, group, *_ = stat_fields(pid)
    except (OSError, ValueError):
        return 0, 0
    return int(parent), int(group)


def _session(supervisor: int) -> bytes | None:
    try:
        with open(f"/proc/{supervisor}/cmdline", "rb") as file:
            return next((word for word in file.read().split(b"\0") if word.startswith(_MARK)), None)
    except OSError:
        return None
