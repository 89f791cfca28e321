import json
import shlex
import shutil
from pathlib import Path

import pytest

from agent_tui._features.harness import program
from tests.support.agent import PATIENCE
from tests.support.harness_examples import NODE_LOOP, PYTHON_LOOP
from tests.support.harness_wire import check_frames
from tests.support.needs import need


class Puppet:
    """A JavaScript harness whose run is set by the test. Every frame that it got is checked afterwards."""

    def __init__(self, place, agent):
        self._script, self._log, self._agent = place / "script.js", place / "frames.jsonl", agent
        self._log.touch()

    def words(self, *identity):
        return ["node", str(Path(__file__).with_name("puppet.mjs")), str(self._script), str(self._log), *identity]

    def command(self, *identity):
        return shlex.join(self.words(*identity))

    def does(self, script):
        self._script.write_text(script)

    async def open(self, **options):
        return await self._agent.open(**{"harness": self.command(), **options})

    async def begin(self, script, *replies, text="Go."):
        self.does(script)
        if self._agent.session is None:
            await self.open()
        await self._agent.begin(*replies, text=text)

    async def turn(self, script, *replies, text="Go."):
        await self.begin(script, *replies, text=text)
        return await self._agent.finish()

    def logged(self, key):
        entries = map(json.loads, self._log.read_text().split("\n")[:-1])
        return [entry[key] for entry in entries if key in entry]

    @property
    def seen(self):
        return self.logged("seen")

    @property
    def methods(self):
        return [frame["method"] for frame in self.logged("frame") if "method" in frame]

    @property
    def runs(self):
        return [frame["params"] for frame in self.logged("frame") if frame.get("method") == "session/run"]

    @property
    def given(self):
        return self.runs[-1]["input"]


@pytest.fixture
def node():
    need(shutil.which("node"), "Node")


@pytest.fixture
async def puppet(tmp_path, agent, node, monkeypatch):
    monkeypatch.setattr(program, "GRACE_SECONDS", PATIENCE)
    yield (puppet := Puppet(tmp_path, agent))
    await agent.close()
    check_frames(puppet.logged("frame"))


@pytest.fixture
def python_loop():
    return PYTHON_LOOP


@pytest.fixture
def node_loop(node):
    return NODE_LOOP


@pytest.fixture(params=["python_loop", "node_loop"])
def example(request):
    return request.getfixturevalue(request.param)
