"""Opening a file in the user's editor, at a line."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from agent_tui._protocol.errors import describe

_GOTO = ("code", "code-insiders", "codium", "cursor", "windsurf")
_COLON = ("subl", "zed", "hx", "helix")
_LINE_OPTION = ("idea", "pycharm", "webstorm", "goland", "clion", "kate", "mate")


def _arguments(program: str, file: Path, line: int) -> list[str]:
    """How an editor is told a line. Most take `+LINE`."""
    if program in _GOTO:
        return ["--goto", f"{file}:{line}"]
    if program in _COLON:
        return [f"{file}:{line}"]
    if program in _LINE_OPTION:
        return ["--line", str(line), str(file)]
    return [f"+{line}", str(file)]


def open_editor(file: Path, line: int) -> str:
    """Run the editor, and return what went wrong, if anything. The caller must have released the terminal."""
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
