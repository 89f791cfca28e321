"""A helper program: it runs a command in a throwaway view of the machine, and prints what changed there as JSON.

Its first argument is the JSON request that `sandbox/preview.py` builds. The rest is the command.
"""

import json
import os
import resource
import signal
import stat
import sys
import time
from base64 import b64encode
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from agent_tui._system.linux import kernel, seccomp
from agent_tui._system.linux.overlay import View
from agent_tui._system.linux.socket_filter import can_filter_sockets, filter_sockets

_MAX_PROCESSES = 500
_MAX_CHANGES = 200_000
_MAX_CONTENTS = 100
_MAX_CONTENT_BYTES = 200_000
_OUTPUT_BYTES = 1 << 20
_FEWEST_FREE_BLOCKS = 256
_POLL_SECONDS = 0.02
_NICENESS = 10
_PR_SET_PDEATHSIG = 1
_STATUSES = 97
# A pipeline's status is that of its last step, so `build | tail` would hide a failure that only the trial has.
# The last argument, which is not printed, leaves `$_` as it was.
_NOTE_PIPELINES = f"""set -T; trap 'printf "%s\\n%.0s" "${{PIPESTATUS[*]}}" "$_" >&{_STATUSES}' DEBUG EXIT"""
_BROKEN_PIPE = 128 + signal.SIGPIPE


def _become_command(request: dict[str, Any], view: View) -> None:
    """Enter the view, give up all privileges and run the command in place of this process."""
    os.setsid()
    output = os.open("output", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(os.open(view.root + os.devnull, os.O_RDONLY), 0)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.dup2(os.open("statuses", os.O_WRONLY | os.O_CREAT | os.O_APPEND), _STATUSES)
    os.chroot(view.root)
    os.chdir(request["folder"])
    os.nice(_NICENESS)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    kernel.drop_capabilities()
    if can_filter_sockets():
        filter_sockets([seccomp.UNIX, seccomp.INET, seccomp.INET6, seccomp.NETLINK], only_tcp=False)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    command = request["command"]
    if os.path.basename(command[0]) == "bash" and command[1:-1] in (["-c"], ["-c", "--"]):
        command[-1] = f"{_NOTE_PIPELINES}; {command[-1]}"
    os.execve(command[0], command, {**os.environ, **dict.fromkeys(("TMPDIR", "TMP", "TEMP"), request["temp"])})


def _over_limit(view: View, memory: int) -> bool:
    """Whether the command has too many processes, or they use too much memory together."""
    pids = [name for name in os.listdir(f"{view.root}/proc") if name.isdigit()]
    pages = 0
    for pid in pids:
        with suppress(OSError, IndexError), open(f"{view.root}/proc/{pid}/statm") as file:
            pages += int(file.read().split()[1])
    return len(pids) > _MAX_PROCESSES or pages * resource.getpagesize() > memory


def _wait(child: int, request: dict[str, Any], view: View) -> tuple[int, str]:
    """Wait until the command exits or reaches a limit. Return its status, and the name of that limit or ""."""
    deadline = time.monotonic() + request["seconds"]
    while True:
        time.sleep(_POLL_SECONDS)
        ended, status = os.waitpid(child, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status), ""
        if time.monotonic() > deadline:
            return 0, "time"
        if _over_limit(view, request["memory"]):
            return 0, "memory"


def _end_all() -> bool:
    """End the command's processes, and return whether any was still there."""
    assert os.getpid() == 1
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:  # orphans that have ended would still take the signal
            pass
    try:
        os.kill(-1, signal.SIGKILL)  # in this namespace, that is the command's processes alone
    except ProcessLookupError:
        return False
    with suppress(ChildProcessError):
        while True:
            os.wait()
    return True


def _disk_is_full(view: View) -> bool:
    room = os.statvfs(view.scratch)
    return room.f_bavail < _FEWEST_FREE_BLOCKS or not room.f_favail


def _output() -> str:
    with open("output", "rb") as file:
        return file.read(_OUTPUT_BYTES).decode(errors="replace")


def _failed_step() -> int:
    """Return the status of the first step that failed before the end of a pipeline, or 0."""
    with open("statuses", "rb") as file:
        for line in file:
            for word in line.split()[:-1]:
                if word.isdigit() and int(word) not in (0, _BROKEN_PIPE):
                    return int(word)
    return 0


def _new_contents(view: View, changes: list[tuple[str, str]]) -> dict[str, str]:
    """Return the new content of the first few small files, in base64."""
    contents: dict[str, str] = {}
    for verb, path in changes:
        if len(contents) == _MAX_CONTENTS:
            break
        if verb == "deletes" or ".git/" in path:
            continue
        with suppress(OSError):
            info = os.lstat(view.root + path)
            if stat.S_ISREG(info.st_mode) and info.st_size <= _MAX_CONTENT_BYTES:
                with open(view.root + path, "rb") as file:
                    contents[path] = b64encode(file.read()).decode()
    return contents


def _deleted_outside(view: View, request: dict[str, Any]) -> dict[str, int]:
    """Count the files that have gone from each writable folder of which no copies are kept."""
    inside = tuple(path + "/" for path in request["covered"])
    counts = {}
    for top in request["writable"]:
        if top not in request["covered"] and view.has_overlay(top):
            changes = islice(view.changes(top), _MAX_CHANGES)
            counts[top] = sum(1 for verb, path in changes if verb == "deletes" and not path.startswith(inside))
    return counts


def _run_trial(request: dict[str, Any]) -> dict[str, Any]:
    """Run the command and return the report. This is the first process of the namespace, so all others die with it."""
    view = View(request["scratch"], request["disk"])
    writable = [*request["writable"], request["temp"]]
    view.populate(covered=request["covered"], writable=writable, hidden=request["hidden"])
    child = os.fork()
    if not child:
        try:
            _become_command(request, view)
        finally:
            os._exit(kernel.SETUP_FAILED)
    status, stopped = _wait(child, request, view)
    had_processes = _end_all()
    changes = list(islice(chain.from_iterable(map(view.changes, request["covered"])), _MAX_CHANGES))
    if len(changes) == _MAX_CHANGES:
        stopped = "count"
    elif _disk_is_full(view):
        stopped = "disk"
    elif had_processes and not stopped:
        stopped = "leftover"
    output = _output()
    return {
        "status": status,
        "stopped": stopped,
        "output": output,
        "renames": "cross-device" in output.lower(),  # what an overlay answers when a folder is renamed
        "failed_step": _failed_step(),
        "changes": changes,
        "contents": _new_contents(view, changes),
        "outside": _deleted_outside(view, request),
    }


def main() -> None:
    request = json.loads(sys.argv[1])
    request["command"] = sys.argv[2:]
    try:
        kernel.enter_namespaces(kernel.NEW_MOUNTS | kernel.NEW_NETWORK | kernel.NEW_PIDS | kernel.NEW_IPC)
        if os.fork():  # only a child gets into the new process namespace
            os.wait()
            return
        kernel.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # end with the parent
        report = _run_trial(request)
    except OSError as error:
        report = {"error": error.strerror}
    print(json.dumps(report), flush=True)
