"""A throwaway view of the machine, and what has changed in it. It runs inside the `trial` helper.

Every folder is seen through an overlay, whose pipes and sockets are its own, so not even those lead outside.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from filecmp import cmp

from agent_tui._system.linux import kernel
from agent_tui._system.linux.mounts import (
    BIND,
    NO_DEVICES,
    NO_EXEC,
    NO_SUID,
    PRIVATE,
    READ_ONLY,
    RECURSIVE,
    mount,
    mount_table,
    set_flags,
)

_DETACH = 2
_LEFT_EMPTY = ("/proc", "/sys", "/dev", "/run")


class View:
    """The machine's files under `root`, where all writes go to memory. Making one changes into `scratch`."""

    def __init__(self, scratch: str, disk_bytes: int) -> None:
        self.scratch = scratch
        self.root = f"{scratch}/root"
        self._mount_points = [place for place, _ in mount_table()]
        self._uppers: dict[str, str] = {}
        """For each writable folder, where its overlay keeps what was written."""
        mount("", "/", flags=RECURSIVE | PRIVATE)
        mount("tmpfs", scratch, "tmpfs", flags=NO_SUID, options=f"size={disk_bytes},nr_inodes=300000")
        os.chdir(scratch)
        os.mkdir("empty")
        os.mkdir("root")
        mount("tmpfs", "root", "tmpfs", flags=NO_SUID, options="size=10000000")

    def populate(self, *, covered: list[str], writable: list[str], hidden: list[str]) -> None:
        """Show everything read-only, make `covered` and `writable` writable, and blank out `hidden`."""
        self._show_children("")
        self._make_devices()
        with suppress(OSError):
            self._overlay("/tmp", writable=True)
            del self._uppers["/tmp"]  # what lies in it still gets an overlay of its own
        for path in sorted({*covered, *writable}):
            if any(path.startswith(other + "/") for other in self._uppers):
                continue
            try:
                os.makedirs(self.root + path, exist_ok=True)
                self._overlay(path, writable=True)
            except OSError:
                if path in covered:  # a trial can do without a cache, but not without the folder
                    raise
        for path in hidden:
            if os.path.isdir(self.root + path):
                mount("tmpfs", self.root + path, "tmpfs", flags=READ_ONLY)
            elif os.path.isfile(self.root + path):
                mount(f"{self.root}/dev/null", self.root + path, flags=BIND)
        with suppress(OSError):
            mount("proc", f"{self.root}/proc", "proc", flags=READ_ONLY | NO_SUID | NO_DEVICES | NO_EXEC)

    def has_overlay(self, folder: str) -> bool:
        """Whether this very folder has a writable overlay."""
        return folder in self._uppers

    def changes(self, top: str) -> Iterator[tuple[str, str]]:
        """Yield a verb and a path for each change below a writable folder. A folder's path ends in a slash."""
        mounted = next(path for path in self._uppers if (top + "/").startswith(path + "/"))
        upper = self._uppers[mounted] + top[len(mounted) :]
        # Only folders that the overlay had to copy can differ.
        for parent, folders, files in os.walk(upper):
            folder = top + parent[len(upper) :]
            existed = os.path.isdir(folder) and os.path.realpath(folder) == folder
            before = set(os.listdir(folder)) if existed else set()
            after = set(os.listdir(self.root + folder))
            for name in before - after:
                yield from _deleted(f"{folder}/{name}")
            for name in after.intersection(folders + files):
                yield from self._compare(f"{folder}/{name}", existed=name in before)

    def _compare(self, path: str, *, existed: bool) -> Iterator[tuple[str, str]]:
        old_mode = os.lstat(path).st_mode if existed else 0
        new_mode = os.lstat(self.root + path).st_mode
        if old_mode and stat.S_ISDIR(old_mode) != stat.S_ISDIR(new_mode):
            yield from _deleted(path)
            old_mode = 0
        verb = "changes" if old_mode else "creates"
        if stat.S_ISDIR(new_mode):
            # A new folder with files in it is implied by those files.
            if old_mode != new_mode and (old_mode or not os.listdir(self.root + path)):
                yield verb, path + "/"
        elif old_mode != new_mode or not _same_content(path, self.root + path, new_mode):
            yield verb, path

    def _show_children(self, folder: str) -> None:
        for name in os.listdir(folder or "/"):
            with suppress(OSError):
                self._show(f"{folder}/{name}")

    def _show(self, path: str) -> None:
        """Make a path visible, read-only."""
        mode = os.lstat(path).st_mode
        target = self.root + path
        if stat.S_ISLNK(mode):
            os.symlink(os.readlink(path), target)
        elif stat.S_ISREG(mode):
            self._bind_read_only(path)
        elif stat.S_ISDIR(mode):
            os.mkdir(target)
            if path in _LEFT_EMPTY:
                return
            # An overlay cannot be laid over a folder with mounts in it, so that is shown piece by piece.
            if any(each.startswith(path + "/") for each in self._mount_points):
                self._show_children(path)
            else:
                self._overlay(path, writable=False)

    def _overlay(self, path: str, *, writable: bool) -> None:
        lower = os.open(path, os.O_PATH | os.O_DIRECTORY)  # by descriptor, since a name may hold commas
        try:
            options = f"lowerdir=/proc/self/fd/{lower}:empty,userxattr"
            if not writable:
                mount("overlay", self.root + path, "overlay", flags=NO_DEVICES | READ_ONLY, options=options)
                return
            upper = f"upper{len(os.listdir())}"
            os.mkdir(upper)
            os.mkdir(f"{upper}-work")
            os.chmod(upper, os.stat(path).st_mode)
            options += f",upperdir={upper},workdir={upper}-work"
            mount("overlay", self.root + path, "overlay", flags=NO_DEVICES, options=options)
            self._uppers[path] = f"{self.scratch}/{upper}"
        finally:
            os.close(lower)

    def _bind_read_only(self, path: str) -> None:
        target = self.root + path
        os.close(os.open(target, os.O_CREAT | os.O_WRONLY))
        mount(path, target, flags=BIND)
        try:
            set_flags(target, add=READ_ONLY)
        except OSError:  # the real file must not stay writable
            kernel.call("umount2", os.fsencode(target), _DETACH)

    def _make_devices(self) -> None:
        for name in ("null", "zero", "full", "random", "urandom"):
            self._bind_read_only(f"/dev/{name}")
        os.symlink("/proc/self/fd", f"{self.root}/dev/fd")
        for number, name in enumerate(("stdin", "stdout", "stderr")):
            os.symlink(f"/proc/self/fd/{number}", f"{self.root}/dev/{name}")
        os.mkdir(f"{self.root}/dev/pts")
        with suppress(OSError):
            mount("devpts", f"{self.root}/dev/pts", "devpts", options="newinstance,ptmxmode=0666")
        os.symlink("pts/ptmx", f"{self.root}/dev/ptmx")
        os.mkdir("shm")
        os.mkdir(f"{self.root}/dev/shm")
        mount("shm", f"{self.root}/dev/shm", flags=BIND)


def _same_content(first: str, second: str, mode: int) -> bool:
    if stat.S_ISLNK(mode):
        return os.readlink(first) == os.readlink(second)
    return not stat.S_ISREG(mode) or cmp(first, second, shallow=False)


def _deleted(path: str) -> Iterator[tuple[str, str]]:
    """Yield each file, link and empty folder that goes with a path."""
    if os.path.islink(path) or not os.path.isdir(path):
        yield "deletes", path
        return
    for parent, folders, files in os.walk(path):
        links = [name for name in folders if os.path.islink(f"{parent}/{name}")]
        for name in files + links:
            yield "deletes", f"{parent}/{name}"
        if not folders and not files:
            yield "deletes", parent + "/"
