"""The session's own /tmp.

Its files lie in a folder of their own, which is also `$TMPDIR`. Where the system allows, sandboxed commands see that
folder as /tmp. An entry that a command or a file tool names also gets a link in the real /tmp, so that the user and
unsandboxed commands find it. Those entries outlast the session, and all others go with it. If it
is killed, a later session removes them.
"""

import fcntl
import os
import re
import shutil
import stat
import tempfile
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from agent_tui._protocol.generated import SESSION_TEMP
from agent_tui._system.files import is_real_folder

TMP = Path(os.path.realpath("/tmp"))
_NOT_CLOSED = f".agent-tui-open-on-{os.uname().nodename}"
"""A file in a temp folder until its session closes it. It names the machine, since another one's lock is not seen."""
_ENTRY = r"""(?<![\w./~-])(?:/private)?/tmp/+([^\s/:;,'"`|&<>()$*?\[\]{}\\]++)"""
_NAMED = re.compile(_ENTRY + r"(?![$*?\[{])(/?)")
_BEGUN = re.compile(_ENTRY + r"[*?\[]")
_MOST_MATCHES = 50
_QUOTED = re.compile(r"""(?<=(["']))/tmp/+([^/"'\n$]+)(?=/|\1)""")
_BEFORE_A_FOLDER = re.compile(r"\b(?:mkdir|cd|venv|clone)\b[^\n;&|<>]*| (?:-[BCd]|--prefix|--target)[ =]\S+")


def names_in(text: str) -> set[str]:
    """Return the entries of /tmp that a text spells out."""
    names = {name for name, _ in _NAMED.findall(text)} | {name for _, name in _QUOTED.findall(text)}
    return names - {".", ".."}


def names_matched_in(line: str) -> set[str]:
    """Return the entries of the real /tmp that a pattern such as /tmp/report-* in a line may stand for."""
    starts = tuple(_BEGUN.findall(line))
    if not starts:
        return set()
    matches = [name for name in sorted(os.listdir(TMP)) if name.startswith(starts)]
    return set(matches[:_MOST_MATCHES])


class SessionTemp:
    """One session's temp folder, and how it is tied to the real /tmp."""

    def __init__(self) -> None:
        self.path = Path(os.path.realpath(tempfile.mkdtemp(prefix=SESSION_TEMP)))
        self._alive = os.open(self.path, os.O_RDONLY)
        fcntl.flock(self._alive, fcntl.LOCK_EX)
        (self.path / _NOT_CLOSED).touch()  # only now, or the folder could be taken for a killed session's
        self._lock = threading.Lock()
        self._named: set[str] = set()
        self._stand_ins: set[str] = set()
        """Entries of ours that only stand for somebody else's, as a mount point or a copy of their link."""
        self._cleaner = threading.Thread(target=_clean_up_after_killed, args=[self.path.parent], daemon=True)
        self._cleaner.start()

    def locate(self, path: Path) -> Path:
        """Return where a path really lies: below /tmp, that is here, unless somebody else has the name."""
        for top in {Path("/tmp"), TMP}:
            if path.is_relative_to(top) and path != top:
                name, *rest = path.relative_to(top).parts
                if name != ".." and self._claim(name):
                    return self.path.joinpath(name, *rest)
        return path

    def _claim(self, name: str) -> bool:
        """Note a name that was spelt out, and return whether it is ours to use."""
        with self._lock:
            if name in self._stand_ins and not os.path.lexists(TMP / name):
                self._drop_stand_in(name)
            owner = _owner(name)
            if owner is None and os.path.lexists(TMP / name):
                self._named.discard(name)
                return False
            if owner and owner != self.path:
                self._inherit(name, owner)
            self._named.add(name)
            return True

    def _inherit(self, name: str, owner: Path) -> None:
        """Take over an entry from a session that has ended, so that a name such as out.log can be used again."""
        with suppress(OSError):
            if _has_ended(owner) and not os.path.lexists(self.path / name):
                with suppress(FileNotFoundError):
                    os.rename(owner / name, self.path / name)
                os.unlink(TMP / name)
                os.symlink(self.path / name, TMP / name)
                owner.rmdir()

    def _drop_stand_in(self, name: str) -> None:
        with suppress(OSError):
            _remove_stand_in(self.path / name)
        self._stand_ins.remove(name)

    def show(self, names: Iterable[str]) -> list[Path]:
        """Make room here for those of these entries that are somebody else's. Return all that are to be mounted."""
        for name in {*names, *self._stand_ins}:
            if self._claim(name):
                continue
            theirs = TMP / name
            ours = self.path / name
            if os.path.lexists(ours):
                continue
            with suppress(OSError), self._lock:
                if theirs.is_symlink():
                    ours.symlink_to(os.readlink(theirs))
                elif theirs.is_dir():
                    ours.mkdir()
                elif theirs.is_file():
                    ours.touch(exist_ok=False)
                else:
                    continue
                self._stand_ins.add(name)
        return [TMP / name for name in sorted(self._stand_ins) if not (self.path / name).is_symlink()]

    def link_ahead(self, line: str) -> None:
        """For a command that cannot write the real /tmp, link the new names in its line before it runs."""
        folders = {name for name, slash in _NAMED.findall(line) if slash}
        for made in _BEFORE_A_FOLDER.findall(line):
            folders |= names_in(made)
        for name in filter(self._claim, names_in(line)):
            with suppress(OSError):
                if name in folders:
                    (self.path / name).mkdir(exist_ok=True)
                os.symlink(self.path / name, TMP / name)

    def publish(self, line: str = "") -> None:
        """Link the entries that were named, in this line too."""
        for name in names_in(line):
            self._claim(name)
        with self._lock:
            for name in self._named:
                if os.path.lexists(self.path / name):
                    with suppress(OSError):
                        os.symlink(self.path / name, TMP / name)

    def tidy(self, names: Iterable[str]) -> None:
        """Remove those of these links that lead nowhere."""
        for name in names:
            if _owner(name) == self.path and not os.path.lexists(self.path / name):
                with suppress(OSError):
                    os.unlink(TMP / name)

    def close(self) -> None:
        self.publish()
        self.tidy(self._named)
        _clear(self.path, keeps=lambda name: name in self._named)
        os.close(self._alive)
        self._cleaner.join()


def _clean_up_after_killed(parent: Path) -> None:
    """Clear the temp folders of this user's sessions that were killed, apart from what is linked in the real /tmp."""
    with suppress(OSError):
        for folder in list(parent.glob(f"{SESSION_TEMP}*")):
            if _is_abandoned(folder):
                _clear(folder, keeps=partial(_is_linked, folder))


def _is_abandoned(folder: Path) -> bool:
    """Whether a temp folder is this user's, its session was killed, and we were not started in it."""
    # The file is looked for before the lock and after it, since a session may be starting or closing.
    if not os.path.exists(folder / _NOT_CLOSED):
        return False
    with suppress(OSError):
        info = folder.lstat()
        is_ours = stat.S_ISDIR(info.st_mode) and info.st_uid == os.geteuid()
        if is_ours and not Path.cwd().is_relative_to(folder):
            return _has_ended(folder) and (folder / _NOT_CLOSED).exists()
    return False


def _is_linked(folder: Path, name: str) -> bool:
    return _owner(name) == folder


def _clear(folder: Path, *, keeps: Callable[[str], bool]) -> None:
    """Remove a temp folder's entries, except those whose name it `keeps`, and the folder itself if none is left."""
    with suppress(OSError):
        for entry in list(folder.iterdir()):
            if entry.name == _NOT_CLOSED or keeps(entry.name):
                continue
            if is_real_folder(entry):
                shutil.rmtree(entry, ignore_errors=True)
            else:
                entry.unlink()
        (folder / _NOT_CLOSED).unlink(missing_ok=True)  # last, so that a later session finishes what is cut short
        folder.rmdir()


def _owner(name: str) -> Path | None:
    """Return the temp folder of the session to which an entry of the real /tmp links, if it is one of this user's."""
    with suppress(OSError, ValueError):
        target = Path(os.readlink(TMP / name))
        if (
            target.name == name
            and target.parent.name.startswith(SESSION_TEMP)
            and (TMP / name).lstat().st_uid == os.geteuid()
        ):
            return target.parent
    return None


def _has_ended(folder: Path) -> bool:
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except FileNotFoundError:
        return True
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    finally:
        os.close(descriptor)
    return True


def _remove_stand_in(path: Path) -> None:
    if is_real_folder(path):
        path.rmdir()
    else:
        path.unlink()
