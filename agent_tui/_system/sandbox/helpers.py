"""Starting the helper programs that supervise a command, confine it or try it out."""

import sys
from pathlib import Path

PYTHON = sys.executable
PACKAGES = str(Path(__file__).parents[3])
"""The folder that holds the agent_tui package."""


def helper(name: str) -> list[str]:
    """Return the command that runs the `main` of a module in `_system`, such as `linux.holder`.

    Python ignores the environment and the working folder, so no file of the project can stand in for the helper.
    As a module it is compiled once, where a script would be every time.
    """
    start = f"import sys; sys.path.append({PACKAGES!r}); from agent_tui._system.{name} import main; main()"
    return [PYTHON, "-I", "-S", "-c", start]
