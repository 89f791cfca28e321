import json
import sys
from inspect import isawaitable
from types import SimpleNamespace

import pytest

from agent_tui._cli.main import main
from agent_tui._protocol.events import Notice
from agent_tui._session.slash import run_slash
from tests.support import mcp_toy
from tests.support.agent import PATIENCE, until


class Rig:
    """Toy servers, the files that name them, and a user of /mcp."""

    def __init__(self, agent, place):
        self.agent, self.place = agent, place

    def toy(self, name="toy", /, **options):
        options = json.dumps({"log": str(self.place / f"{name}.log"), **options})
        return {"command": sys.executable, "args": ["-IS", mcp_toy.__file__, options]}

    def heard(self, name="toy"):
        path = self.place / f"{name}.log"
        return path.read_text().splitlines() if path.exists() else []

    def pids(self, name="toy"):
        return [int(line.split()[1]) for line in self.heard(name) if line.startswith("started ")]

    def write(self, servers, path=None):
        path = path or self.place / "servers.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"mcpServers": servers}))
        return str(path)

    def settings(self, text=""):
        self.agent.home.config.mkdir(exist_ok=True)
        self.agent.home.settings.write_text(f"{text}\n[mcp]\nwait = {PATIENCE}\n")

    async def open(self, servers, **options):
        return await self.agent.open(**{"approve": "all", "mcp_config": [self.write(servers)], **options})

    async def slash(self, text):
        outcome = run_slash(self.agent.session, text)
        return await outcome if isawaitable(outcome) else outcome

    async def states(self):
        return {item.label: item.detail for item in (await self.slash("/mcp")).items}

    @property
    def notices(self):
        return "\n".join(notice.text for notice in (*self.agent.session.notices, *self.agent.all(Notice)))

    async def told(self, text):
        await until(lambda: text in self.notices)

    @property
    def offered(self):
        return {each["function"]["name"]: each["function"] for each in self.agent.server.requests[-1]["tools"]}


@pytest.fixture
def rig(agent, tmp_path):
    rig = Rig(agent, tmp_path)
    rig.settings()
    return rig


@pytest.fixture
def mcp_command(folder, monkeypatch, capsys):
    """`agent-tui mcp` in this process, which has the SDK loaded."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["agent-tui", "mcp", *arguments])
        with pytest.raises(SystemExit) as ended:
            main()
        return SimpleNamespace(returncode=ended.value.code, **capsys.readouterr()._asdict())

    monkeypatch.chdir(folder)
    return run
