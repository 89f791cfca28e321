"""Choosing between Linux's own means and those that work on any system, so that both can be tested on Linux."""

import os
import sys

VARIABLE = "AGENT_TUI_PORTABLE"
"""Lists the parts, of `watcher`, `processes` and `authors`, that are to work as they do on macOS."""


def is_portable(part: str) -> bool:
    """Whether a part has to do without Linux's means."""
    return sys.platform != "linux" or part in os.environ.get(VARIABLE, "").split(",")
