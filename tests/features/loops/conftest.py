import os
import tempfile

import pytest

from agent_tui._features.loops import programs
from tests.support.files import put


@pytest.fixture(autouse=True)
def own_temp_folder(scratch, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", os.environ["TMPDIR"])


@pytest.fixture(autouse=True)
def no_sandbox(scratch, home):
    """Many runners here leave a mark outside their copy. test_projects.py turns the sandbox on."""
    put(home.config, {"settings.toml": 'sandbox = "off"'})


@pytest.fixture
def bare_pytest(scratch, monkeypatch):
    """A gate's pytest would spend most of its time on this suite's plug-ins."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setattr(programs, "ALLOWED", (*programs.ALLOWED, "PYTEST_DISABLE_PLUGIN_AUTOLOAD"))
