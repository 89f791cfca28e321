"""A helper program: it runs a command in a throwaway view of the machine, and prints what changed there as JSON.

Every folder is seen through an overlay, whose pipes and sockets are its own, so not even those lead outside.
"""

import json
import os
import re
import resource
import signal
import stat
import sys
import time
from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress
from filecmp import cmp
from itertools import islice
from typing import Any

from agent_tui._system.linux import kernel

_READ_ONLY, _NO_SUID, _NO_DEVICES, _BIND, _RECURSIVE, _PRIVATE = 1, 2, 4, 0x1000, 0x4000, 0x40000
_PROCESSES = 500
_LISTED, _SHOWN, _SHOWN_BYTES = 200_000, 100, 200_000


def _mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    kernel.call("mount", os.fsencode(source), os.fsencode(target), kind.encode(), flags, options.encode())


class _View:
    def __init__(self, scratch: str, disk: int) -> None:
        with open("/proc/self/mounts", "rb") as file:
            places = [re.sub(rb"\\(\d{3})", lambda m: bytes([int(m[1], 8)]), line.split(b" ")[1]) for line in file]
        self._mounts = set(map(os.fsdecode, places))
        self.scratch, self.root = scratch, f"{scratch}/root"
        self.uppers: dict[str, str] = {}
        _mount("", "/", flags=_RECURSIVE | _PRIVATE)
        _mount("tmpfs", scratch, "tmpfs", _NO_SUID, f"size={disk},nr_inodes=300000")
        os.chdir(scratch)
        os.mkdir("empty")
        os.mkdir("root")
        _mount("tmpfs", "root", "tmpfs", _NO_SUID, "size=10000000")

    def _overlay(self, path: str, writable: bool) -> None:
        lower = os.open(path, os.O_PATH | os.O_DIRECTORY)  # by descriptor, since a name may hold commas
        try:
            options = f"lowerdir=/proc/self/fd/{lower}:empty,userxattr"
            if writable:
                os.mkdir(upper := f"upper{len(os.listdir())}")
                os.mkdir(f"{upper}-work")
                os.chmod(upper, os.stat(path).st_mode)
                options += f",upperdir={upper},workdir={upper}-work"
            _mount("overlay", self.root + path, "overlay", _NO_DEVICES | (0 if writable else _READ_ONLY), options)
            if writable:
                self.uppers[path] = f"{self.scratch}/{upper}"
        finally:
            os.close(lower)

    def show(self, path: str) -> None:
        """Read-only. An overlay cannot be laid over a folder with mounts in it, so that is shown piece by piece."""
        mode, target = os.lstat(path).st_mode, self.root + path
        if stat.S_ISLNK(mode):
            os.symlink(os.readlink(path), target)
        elif stat.S_ISREG(mode):
            self._bind(path, read_only=True)
        elif stat.S_ISDIR(mode):
            os.mkdir(target)
            if path in ("/proc", "/sys", "/dev", "/run"):
                return
            if not any(each.startswith(path + "/") for each in self._mounts):
                self._overlay(path, writable=False)
                return
            self.show_all(path)

    def show_all(self, folder: str) -> None:
        for name in os.listdir(folder or "/"):
            with suppress(OSError):
                self.show(f"{folder}/{name}")

    def _bind(self, path: str, read_only: bool) -> None:
        os.close(os.open(target := self.root + path, os.O_CREAT | os.O_WRONLY))
        _mount(path, target, flags=_BIND)
        if read_only:
            try:
                kernel.call("syscall", 442, -100, os.fsencode(target), 0, (1).to_bytes(32, sys.byteorder), 32)
            except OSError:
                kernel.call("umount2", os.fsencode(target), 2)

    def furnish(self, covered: list[str], writable: list[str], hidden: list[str]) -> None:
        self.show_all("")
        for name in ("null", "zero", "full", "random", "urandom"):
            self._bind(f"/dev/{name}", read_only=True)
        os.symlink("/proc/self/fd", f"{self.root}/dev/fd")
        for number, name in enumerate(("stdin", "stdout", "stderr")):
            os.symlink(f"/proc/self/fd/{number}", f"{self.root}/dev/{name}")
        os.mkdir("shm")
        os.mkdir(f"{self.root}/dev/shm")
        _mount("shm", f"{self.root}/dev/shm", flags=_BIND)
        for path in sorted({*covered, *writable}):
            if not any(path.startswith(other + "/") for other in self.uppers):
                with suppress(*[OSError] * (path not in covered)):
                    os.makedirs(self.root + path, exist_ok=True)
                    self._overlay(path, writable=True)
        for path in filter(os.path.isdir, (self.root + each for each in hidden)):
            _mount("tmpfs", path, "tmpfs", _READ_ONLY)

    def deleted_in(self, top: str, covered: list[str]) -> int:
        """How many files have gone from a folder of which no copies are kept."""
        inside = tuple(path + "/" for path in covered)
        found = islice(self.changes(top) if top in self.uppers else (), _LISTED)
        return sum(verb == "deletes" and not path.startswith(inside) for verb, path in found)

    def changes(self, top: str) -> Iterator[tuple[str, str]]:
        """Only folders that the overlay had to copy can differ."""
        mounted = next(path for path in self.uppers if (top + "/").startswith(path + "/"))
        upper = self.uppers[mounted] + top[len(mounted) :]
        for parent, folders, files in os.walk(upper):
            real = top + parent[len(upper) :]
            was = set(os.listdir(real)) if os.path.isdir(real) and os.path.realpath(real) == real else set()
            now = set(os.listdir(self.root + real))
            for name in was - now:
                yield from _deleted(f"{real}/{name}")
            for name in now.intersection(folders + files):
                path = f"{real}/{name}"
                old, new = os.lstat(path).st_mode if name in was else 0, os.lstat(self.root + path).st_mode
                if old and stat.S_ISDIR(old) != stat.S_ISDIR(new):
                    yield from _deleted(path)
                    old = 0
                if stat.S_ISDIR(new):
                    if old != new and (old or not os.listdir(self.root + path)):
                        yield "changes" if old else "creates", path + "/"
                elif old != new or not _same(path, self.root + path, new):
                    yield "changes" if old else "creates", path


def _same(first: str, second: str, mode: int) -> bool:
    if stat.S_ISLNK(mode):
        return os.readlink(first) == os.readlink(second)
    return not stat.S_ISREG(mode) or cmp(first, second, shallow=False)


def _deleted(path: str) -> Iterator[tuple[str, str]]:
    if os.path.islink(path) or not os.path.isdir(path):
        yield "deletes", path
        return
    for parent, folders, files in os.walk(path):
        links = [name for name in folders if os.path.islink(f"{parent}/{name}")]
        yield from (("deletes", f"{parent}/{name}") for name in files + links)
        if not folders and not files:
            yield "deletes", parent + "/"


def _become(command: list[str], view: _View, folder: str, temp: str, memory: int) -> None:
    os.setsid()
    output = os.open("output", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for source, descriptor in ((os.open(view.root + os.devnull, os.O_RDONLY), 0), (output, 1), (output, 2)):
        os.dup2(source, descriptor)
    os.chroot(view.root)
    os.chdir(folder)
    os.nice(10)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    kernel.drop_capabilities()
    if kernel.can_filter_sockets():
        kernel.filter_sockets([kernel.UNIX, kernel.INET, kernel.INET6, kernel.NETLINK], only_tcp=False)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execve(command[0], command, {**os.environ, **dict.fromkeys(("TMPDIR", "TMP", "TEMP"), temp)})


def _over_limit(proc: str, memory: int) -> bool:
    pids, pages = list(filter(str.isdigit, os.listdir(proc))), 0
    for pid in pids:
        with suppress(OSError, IndexError), open(f"{proc}/{pid}/statm") as file:
            pages += int(file.read().split()[1])
    return len(pids) > _PROCESSES or pages * resource.getpagesize() > memory


def _try(order: dict[str, Any]) -> dict[str, Any]:
    """Runs as the first process of the new namespace, which every other one dies with."""
    view = _View(order["scratch"], order["disk"])
    view.furnish(order["covered"], [*order["writable"], order["temp"]], order["hidden"])
    with suppress(OSError):
        _mount("proc", f"{view.root}/proc", "proc", _READ_ONLY | _NO_SUID | _NO_DEVICES | 8)
    if not (child := os.fork()):
        try:
            _become(order["command"], view, order["covered"][0], order["temp"], order["memory"])
        finally:
            os._exit(125)
    deadline, status, stopped = time.monotonic() + order["seconds"], 0, ""
    while not stopped:
        time.sleep(0.02)
        if (ended := os.waitpid(child, os.WNOHANG))[0]:
            status = os.waitstatus_to_exitcode(ended[1])
            break
        stopped = (
            "time" if time.monotonic() > deadline else "memory" * _over_limit(f"{view.root}/proc", order["memory"])
        )
    with suppress(ProcessLookupError, ChildProcessError):
        assert os.getpid() == 1
        os.kill(-1, signal.SIGKILL)  # in this namespace, that is the command's processes alone
        stopped = stopped or "leftover"
        while True:
            os.wait()
    room = os.statvfs(view.scratch)
    stopped = "disk" if room.f_bavail < 256 or not room.f_favail else stopped
    with open("output", "rb") as file:
        renames = b"cross-device" in file.read(1 << 20).lower()
    changes = []
    for change in (change for top in order["covered"] for change in view.changes(top)):
        changes.append(change)
        if len(changes) >= _LISTED:
            stopped = "count"
            break
    contents: dict[str, str] = {}
    for verb, path in changes:
        with suppress(OSError):
            info = os.lstat(view.root + path) if verb != "deletes" and ".git/" not in path else None
            if info and len(contents) < _SHOWN and stat.S_ISREG(info.st_mode) and info.st_size <= _SHOWN_BYTES:
                with open(view.root + path, "rb") as file:
                    contents[path] = b64encode(file.read()).decode()
    outside = {top: view.deleted_in(top, order["covered"]) for top in order["writable"] if top not in order["covered"]}
    ending = {"status": status, "stopped": stopped, "renames": renames}
    return {**ending, "changes": changes, "contents": contents, "outside": outside}


def main() -> None:
    order = json.loads(sys.argv[1])
    order["command"] = sys.argv[2:]
    try:
        kernel.enter_namespaces(kernel.NEW_MOUNTS | kernel.NEW_NETWORK | kernel.NEW_PIDS | kernel.NEW_IPC)
        if os.fork():
            os.wait()
            return
        kernel.call("prctl", 1, signal.SIGKILL, 0, 0, 0)  # end with the parent
        report = _try(order)
    except OSError as error:
        report = {"error": error.strerror}
    print(json.dumps(report), flush=True)
