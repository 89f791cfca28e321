"""The architecture page names files that exist, and its instructions work when they are followed."""

import re
from pathlib import Path
from types import ModuleType

from agent_tui._features import registry
from agent_tui._providers.endpoints import PRESETS
from agent_tui._session import opening
from agent_tui._session.slash import run_slash

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/architecture.md").read_text()


def example(heading):
    module = ModuleType("example")
    exec(re.search(rf"(?s)### {heading}\n.*?```python\n(.*?)```", PAGE)[1], module.__dict__)
    return module


def test_the_files_that_it_names_exist():
    names = re.findall(r"`((?:_\w+|testing)/[\w/]+\.py)`", PAGE)
    assert names and [name for name in names if not (ROOT / "agent_tui" / name).exists()] == []


async def test_adding_a_tool(agent, folder, monkeypatch):
    table = opening.built_in_tools
    size_tool = example("A tool").size_tool
    monkeypatch.setattr(opening, "built_in_tools", lambda context, *rest: [*table(context, *rest), size_tool(context)])
    for name in ("a.txt", "closed.txt"):
        (folder / name).write_text("12345")
    await agent.open(deny=["read(closed.txt)"])
    assert "5 bytes" in (await agent.do("file_size", path="a.txt")).content
    assert (await agent.do("file_size", path="closed.txt")).status == "denied"


async def test_adding_a_provider(agent, monkeypatch):
    monkeypatch.setitem(PRESETS, "acme", example("A provider").ACME)
    monkeypatch.setenv("ACME_API_KEY", "a-key-for-acme")
    await agent.open(model="acme/large")
    assert (await agent.turn("Hello.")).text == "Hello."
    assert agent.server.requests[-1]["model"] == "large"


async def test_adding_a_feature(agent, monkeypatch):
    monkeypatch.setattr(registry, "_FEATURES", (example("A feature"), *registry._FEATURES))
    await agent.turn("Hello.")
    await agent.resume()
    assert run_slash(agent.session, "/time").text.startswith("Turns: 1,")
