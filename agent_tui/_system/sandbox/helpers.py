"""Starting the helper programs that confine a command or try it out."""

import sys
from pathlib import Path

PYTHON = sys.executable
PACKAGES = str(Path(__file__).parents[3])
"""The folder that holds the agent_tui package."""


def helper(name: str) -> list[str]:
    """Return the command that runs the `main` of a module in `_system.linux`.

    Python ignores the environment and the working folder, so no file of the project can stand in for the helper.
    """
    start = f"import sys; sys.path.append({PACKAGES!r}); from agent_tui._system.linux.{name} import main; main()"
    return [PYTHON, "-I", "-S", "-c", start]
