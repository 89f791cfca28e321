import os
from pathlib import Path

import pytest

IN_CI = bool(os.environ.get("AGENT_TUI_CI"))
TOOLS = Path(__file__).parents[2] / ".tools"
"""Where `.ci/needs/` installs what is not a system package."""


def need(present, what):
    if not present:
        (pytest.fail if IN_CI else pytest.skip)(f"{what} is not installed; .ci/run installs it")
