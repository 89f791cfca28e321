"""The manual's examples, as printed. Those of Python, gates, plans, scans and loops are with their features."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from agent_tui._config.settings import load_config
from agent_tui._protocol.events import ToolResult
from agent_tui._session.replay import export
from tests.support.agent import PATIENCE, call
from tests.support.command import command, events
from tests.support.files import put
from tests.support.needs import need

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text())


SETTINGS = {
    f"{page.name}-{number}": block
    for page in sorted((ROOT / "docs").glob("*.md"))
    for number, block in enumerate(blocks(page.name, "toml"))
    if not block.startswith("[project.")
}


@pytest.fixture
def shell(home, folder, server):
    """Runs lines in the folder, for a user whose model is set up."""
    put(home.config, {"settings.toml": f'model = "compatible/scripted"\nbase_url = "{server.url}"\n'})

    def run(lines):
        done = subprocess.run(["bash", "-ec", lines], cwd=folder, capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize("name", SETTINGS)
def test_settings_are_accepted_and_take_effect(name, home, folder):
    defaults = load_config(home, folder).settings
    put(home.config, {"settings.toml": SETTINGS[name]})
    assert (load_config(home, folder).settings == defaults) == ("the defaults" in SETTINGS[name])


def test_the_schedule(shell, folder):
    *adding, removing = blocks("schedule.md", "sh")[0].splitlines()
    listed = shell("\n".join(adding))
    assert "Summarise yesterday's commits" in listed
    shell(removing.replace("ID", listed.split()[0]))
    assert len(json.loads(command(folder, "schedule", "list", "--json").out)) == 1


def test_json_lines(shell, folder, server):
    server.add(call("write_file", path="notes.txt", content="notes"), "Written.")
    printed = events(shell(blocks("serving.md", "sh")[0]))
    assert "reverted" in [each["type"] for each in printed] and not (folder / "notes.txt").exists()


def test_mcp_servers(shell, folder):
    put(folder, {".mcp.json": blocks("mcp.md", "json")[0]})
    # Allowing a server would have npx download it, so only the listing is run.
    listed = shell(blocks("mcp.md", "sh")[0].splitlines()[1])
    assert "files" in listed and "tracker" in listed


def test_a_harness(shell, folder, server):
    need(shutil.which("node"), "Node")
    (folder / "examples").symlink_to(ROOT / "examples")
    server.add("Only examples.")
    assert shell(blocks("harnesses.md", "sh")[0].splitlines()[0]) == "Only examples.\n"


async def test_a_skill_and_a_role(agent, folder):
    (skill,) = blocks("skills.md", "markdown")
    (role,) = blocks("children.md", "markdown")
    put(folder, {".agent-tui/skills/release-notes/SKILL.md": skill, ".agent-tui/agents/reviewer.md": role})
    await agent.turn(call("skill", name="release-notes"), "Done.")
    assert "Read the commits since the last tag" in agent.all(ToolResult)[0].content
    assert "reviewer: Finds faults in a change" in agent.session.slashes["agents"].run(agent.session, "").text


def test_the_scripted_model(folder, monkeypatch, capfd):
    monkeypatch.chdir(folder)
    exec(blocks("development.md", "python")[0], {})
    assert "It is empty." in capfd.readouterr().out


async def test_a_replay(agent, folder):
    await agent.turn("I've updated `a.py` with the fix.", "I have not.", text="Fix a.py")
    put(folder, {"report.jsonl": "\n".join(export(agent.session.store))})
    put(folder, {"check.py": blocks("weak-models.md", "python")[0] + "test_the_report()"})
    subprocess.run(["python", "check.py"], cwd=folder, check=True, timeout=PATIENCE)
