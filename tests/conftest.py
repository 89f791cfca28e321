import gc
import os
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from agent_tui._config.home import Home
from agent_tui._providers import discovery
from agent_tui._store import paged
from agent_tui.testing import ModelServer
from tests.support.agent import Agent

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")
paged.PAGE = 1  # so that even a short session has to read its older effects, results and blocks back


def pytest_collection_finish():
    """All that was imported lives to the end, and need not be searched for garbage after every test."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """No test sees the real home, keyring, keys or git settings, or looks for servers that it did not start."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for name in list(os.environ):
        monkeypatch.delenv(name)
    (tmp_path / "user").mkdir()
    (tmp_path / "tmp").mkdir()
    environment = {
        "PATH": path, "HOME": tmp_path / "user", "AGENT_TUI_HOME": tmp_path / "home", "TMPDIR": tmp_path / "tmp",
        "LANG": "C.UTF-8", "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring", "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_AUTHOR_NAME": "Test", "GIT_COMMITTER_NAME": "Test", "EMAIL": "test@example.invalid",
    }  # fmt: skip
    # Without these, the clouds' libraries look for credentials at a metadata address.
    environment |= {
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
        "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))  # it reads TMPDIR only once
    monkeypatch.setattr(discovery, "LOCAL", ())


@pytest.fixture
def home():
    return Home.locate()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "project").mkdir()
    return (tmp_path / "project").resolve()


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside" / "private.txt").write_text("not for the model\n")
    return (tmp_path / "outside").resolve()


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
async def agent(home, folder, server):
    agent = Agent(home, folder, server)
    yield agent
    await agent.close()
