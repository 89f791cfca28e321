"""The examples of the loops' pages, as they are printed. Only the model and the user's yes are supplied."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from agent_tui._cli.main import main
from agent_tui._features.loops import terminal
from agent_tui._features.loops.manifest import load
from agent_tui._session.responses import Pick
from agent_tui._session.slash import run_slash
from tests.support.agent import call
from tests.support.files import put, repository
from tests.support.loops import FIX, make, run

ROOT = Path(__file__).parents[3]
PROJECT = {"sums.py": "ONE = 0\n", "conftest.py": "", "tests/test_sums.py": "import sums\ndef test(): assert sums.ONE"}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def edit(path, old, new):
    return call("read_file", path=path), call("edit_file", path=path, old_string=old, new_string=new), "Fixed."


@pytest.fixture
def typed(folder, home, server, monkeypatch, bare_pytest):
    put(home.config, {"settings.toml": f'sandbox = "off"\nmodel = "compatible/scripted"\nbase_url = "{server.url}"'})
    monkeypatch.chdir(folder)
    monkeypatch.setattr(terminal, "_is_terminal", lambda: True)
    monkeypatch.setattr(terminal, "_read_line", lambda: b"y\n")

    def type_in(block):
        for line in block.splitlines():
            monkeypatch.setattr(sys, "argv", shlex.split(line, comments=True))
            with pytest.raises(SystemExit) as ended:
                main()
            assert not ended.value.code, line

    return type_in


@pytest.mark.slow
def test_the_commands_for_loop_folders(folder, server, typed):
    server.add(*edit("seed/limits.py", "max(value, low)", "min(max(value, low), high)"))
    for block in (*blocks("docs/loops.md", "sh"), *blocks("loops/README.md", "sh")):
        typed(block)
    assert "min(" in (folder / "my-loop/seed/limits.py").read_text()


def test_the_commands_for_a_project(folder, server, typed):
    (manifest,) = blocks("docs/loop-project.md", "yaml")
    repository(folder, PROJECT)
    put(folder / "loops/green", {"loop.yaml": manifest, "PROMPT.md": "Fix it.", "bounds.yaml": "max_iterations: 1"})
    for block, left in zip(blocks("docs/loop-project.md", "sh"), ("ONE = 0\n", "ONE = 1\n"), strict=True):
        server.add(*edit("sums.py", "0", "1"))
        typed(block)
        assert (folder / "sums.py").read_text() == left


async def test_the_slash_commands(agent, folder, bare_pytest):
    repository(folder, PROJECT)
    rows = re.findall(r"^\| (`/loop.*?) \|", (ROOT / "docs/loops.md").read_text(), re.MULTILINE)
    bare, named, task, resume, apply = re.findall("`(.*?)`", " ".join(rows))
    await agent.open()
    assert isinstance(run_slash(agent.session, bare), Pick)
    agent.answers = ["approve", "decline", "approve", "decline", "decline", "approve"]
    agent.server.add(*edit("sums.py", "0", "1"))
    for line in (named, task, resume, apply):
        assert (await agent.slash(line)).stop == "end"
    assert (folder / "sums.py").read_text() == "ONE = 1\n"


async def test_the_files_of_the_format(folder):
    manifest, bounds = blocks("docs/loop-format.md", "yaml")
    (cassette,) = blocks("docs/loop-format.md", "json")
    make(folder, files={"loop.yaml": manifest, "bounds.yaml": bounds, "cassettes/default.json": cassette, **FIX})
    assert not load(folder).warnings
    assert (await run(folder, gate="grep new seed/a.txt")).status == "PAUSE"
