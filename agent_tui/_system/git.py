"""Running git for the agent's own purposes. The model's git commands go through the shell tool instead."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

_NOT_RUN = 127
# A repository's settings can name a program as its file monitor, and a lock would get in the user's way.
_ALWAYS = ("-c", "core.fsmonitor=false", "--no-optional-locks")
_WITHOUT_USER_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


@dataclass(frozen=True)
class GitResult:
    """How a run of git ended, and what it printed."""

    status: int
    output: bytes = b""
    errors: str = ""

    @property
    def ok(self) -> bool:
        return self.status == 0


def find_git() -> str | None:
    """Return the path of git, or None if it is not installed."""
    found = shutil.which("git")
    # A relative entry of PATH would lead to another program in the folder where git is started.
    return os.path.abspath(found) if found else None


def run_git(
    *arguments: str,
    cwd: Path | str | None = None,
    environment: Mapping[str, str] | None = None,
    settings: Sequence[str] = (),
    user_settings: bool = True,
    timeout: float | None = None,
    given: bytes = b"",
) -> GitResult:
    """Run git to its end, with `given` as its input. If it cannot start or takes too long, the status is 127.

    `environment` replaces the agent's own. Each of `settings` is a NAME=VALUE for `git -c`.
    Without `user_settings`, git reads neither the user's configuration nor the system's.
    """
    program = find_git()
    if program is None:
        return GitResult(_NOT_RUN, errors="git is not installed")
    command = [program, *_ALWAYS]
    for setting in settings:
        command += ["-c", setting]
    variables = dict(os.environ if environment is None else environment)
    if not user_settings:
        variables |= _WITHOUT_USER_SETTINGS
    try:
        done = subprocess.run(
            [*command, *arguments],
            cwd=cwd,
            env=variables,
            input=given,
            capture_output=True,
            timeout=timeout,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return GitResult(_NOT_RUN, errors=str(error))
    return GitResult(done.returncode, done.stdout, done.stderr.decode(errors="replace").strip())
