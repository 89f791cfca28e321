"""Finding the processes that a command has started. The supervisor loads this, so it imports next to nothing."""

import os

MARK = "AGENT_TUI_COMMAND"
"""A variable with the supervisor's process id. It identifies a daemon on a system that has no subreapers."""


def descendants(ancestor: int, *, portable: bool = False) -> list[int]:
    """Return the ids of all processes below one.

    With no /proc, or if `portable`, `ps` is asked, and those in its session or with its mark count too.
    """
    has_proc = not portable and os.path.isdir("/proc/self")
    parents = _parents_by_proc() if has_proc else _parents_by_ps(ancestor)
    children: dict[int, list[int]] = {}
    for pid, parent in parents.items():
        children.setdefault(parent, []).append(pid)
    found = list(children.get(ancestor, ()))
    for pid in found:  # the list grows as it is walked
        found += children.get(pid, ())
    return found


def stat_fields(pid: int) -> list[bytes]:
    """Return what /proc says of a process or thread: its state, its parent, its group and so on. Raises `OSError`."""
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        return file.read().rpartition(b")")[2].split()  # its name, which comes before, may hold spaces and brackets


def _parents_by_proc() -> dict[int, int]:
    parents = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            parents[int(name)] = int(stat_fields(int(name))[1])
        except (OSError, IndexError):
            continue
    return parents


def _parents_by_ps(ancestor: int) -> dict[int, int]:
    """Return each living process's parent, with the ancestor as the parent of its orphans."""
    import subprocess

    command = ["ps", "axeww", "-o", "pid=,ppid=,stat=,command="]  # `e` adds each one's environment
    try:
        ps = subprocess.Popen(command, env={"PATH": os.defpath}, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    except OSError:
        return {}
    mark = f"{MARK}={ancestor}".encode()
    parents = {}
    for words in map(bytes.split, ps.communicate()[0].split(b"\n")):
        try:
            pid, parent = map(int, words[:2])
            if pid not in (ancestor, ps.pid) and not words[2].startswith(b"Z"):
                parents[pid] = ancestor if mark in words or os.getsid(pid) == ancestor else parent
        except (OSError, IndexError, ValueError):
            continue
    return parents
