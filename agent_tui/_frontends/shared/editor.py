"""Running the user's editor. The caller must have released the terminal."""

import os
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_tui._protocol.errors import UsageError, describe

_GOTO = ("code", "code-insiders", "codium", "cursor", "windsurf")
_COLON = ("subl", "zed", "hx", "helix")
_LINE_OPTION = ("idea", "pycharm", "webstorm", "goland", "clion", "kate", "mate")


def _arguments(program: str, file: Path, line: int | None) -> list[str]:
    """How an editor is told a file and a line. Most take `+LINE`."""
    if line is None:
        return [str(file)]
    if program in _GOTO:
        return ["--goto", f"{file}:{line}"]
    if program in _COLON:
        return [f"{file}:{line}"]
    if program in _LINE_OPTION:
        return ["--line", str(line), str(file)]
    return [f"+{line}", str(file)]


def open_editor(file: Path, line: int | None = None) -> str:
    """Open a file in the editor, and return what went wrong, if anything."""
    if not file.is_file():
        return f"There is no file {file.name} to edit."
    editor = os.environ.get("VISUAL", "").strip() or os.environ.get("EDITOR", "").strip() or "vi"
    try:
        command = shlex.split(editor)
        command += _arguments(Path(command[0]).stem, file, line)
        status = subprocess.call(command, stdout=sys.__stdout__, stderr=sys.__stderr__)
    except (OSError, ValueError) as error:
        return f"The editor did not work ({describe(error)}). Set EDITOR."
    return f"{editor} exited with status {status}." if status else ""


def edit_draft(text: str) -> str:
    """Open a draft in the editor, and return what was saved. Raises `UsageError` if that did not work."""
    with TemporaryDirectory() as scratch:
        file = Path(scratch, "message.md")
        file.write_text(text, encoding="utf-8", errors="replace")
        if problem := open_editor(file):
            raise UsageError(f"{problem} The draft is as it was.")
        try:
            return file.read_text(encoding="utf-8-sig", errors="replace").rstrip("\n")
        except OSError as error:
            raise UsageError(f"The editor left no file to read ({describe(error)}).") from error
