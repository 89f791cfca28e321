import os
import stat
import subprocess

from tests.support.processes import processes_in as processes_in
from tests.support.processes import words_of


def put(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def tree(folder):
    """Everything that undo has to put back: kind, mode and content of every path."""
    found = {}
    for parent, folders, files in os.walk(folder):
        for path in (os.path.join(parent, name) for name in folders + files):
            mode = os.lstat(path).st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else None
            if stat.S_ISREG(mode):
                with open(path, "rb", buffering=0) as file:
                    content = file.read()
            found[path.removeprefix(os.path.join(folder, ""))] = (stat.filemode(mode), content)
    return found


def git(folder, *arguments):
    return subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def repository(folder, files):
    put(folder, files)
    git(folder, "init", "-q", "-b", "main")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "First")


def command_of(pid):
    words = words_of(pid)
    return words[-1] if words else ""
