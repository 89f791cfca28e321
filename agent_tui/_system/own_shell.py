"""Running a line in the user's own shell, with the aliases and functions of its start-up files."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from shutil import which

# Start-up files print greetings, and a shell without a terminal complains. So the output is put aside meanwhile.
_QUIETLY = 'exec "$0" +m -i -c "$1" 8>&1 9>&2 >/dev/null 2>&1'
_ALOUD = "exec >&8 2>&9 8>&- 9>&-"


def in_own_shell(line: str, environment: Mapping[str, str]) -> list[str] | None:
    """The command that runs a line in `$SHELL`, or None if that is not bash, zsh or fish."""
    shell = which(environment.get("SHELL", ""))
    name = Path(shell or "").name
    if shell and name == "fish":
        return [shell, "-c", line]
    if shell and name in ("bash", "zsh"):
        # In a subshell, `exit` is silent and signals have their usual effect.
        return ["/bin/sh", "-c", _QUIETLY, shell, f"unset HISTFILE; ({_ALOUD}; eval {shlex.quote(line)})"]
    return None
