from pathlib import Path

import pydantic
import pytest

from agent_tui.api import Extension, open_session, tool
from tests.support.command import command
from tests.support.files import put


class Line(pydantic.BaseModel):
    item: str
    amount: pydantic.PositiveInt


class Order(pydantic.BaseModel):
    lines: list[Line]


@tool(effect="read")
def total(order: Order, into: Path = Path("out.txt")) -> str:
    """Add up an order."""
    return f"{sum(line.amount for line in order.lines)} into {into}"


async def test_a_tool_takes_paths_and_pydantic_models(server, folder):
    server.add("Hello.")
    async with open_session(extensions=[Extension(tools=[total])], deny=["read(closed)"]) as session:
        await session.send("Hello.")
        order = {"lines": [{"item": "a", "amount": 2}, {"item": "b", "amount": 3}]}
        assert (await session.call("total", {"order": order})).text == f"5 into {folder}/out.txt"
        assert (
            "greater than 0" in (await session.call("total", {"order": {"lines": [{"item": "a", "amount": 0}]}})).text
        )
        assert "deny" in (await session.call("total", {"order": order, "into": "closed"})).text
    (schema,) = (each["function"] for each in server.requests[0]["tools"] if each["function"]["name"] == "total")
    assert "$ref" not in str(schema) and "amount" in str(schema) and schema["parameters"]["required"] == ["order"]


@pytest.mark.parametrize("hint", [list[Path], tuple[Path, ...], set[Path], dict[str, Path]])
async def test_paths_in_a_collection_start_at_the_folder_and_meet_the_rules(folder, hint):
    @tool("read")
    def where(paths: hint) -> str:
        return str(paths)

    def given(name):
        return {"paths": {"first": name} if hint == dict[str, Path] else [name]}

    async with open_session(extensions=[Extension(tools=[where])], deny=["read(closed)"]) as session:
        assert f"{folder}/open" in (await session.call("where", given("open"))).text
        assert (await session.call("where", given("closed"))).stop == "denied"


@pytest.mark.slow
async def test_the_command_line_undoes_a_plug_ins_tool(folder, home, tmp_path, monkeypatch):
    site = tmp_path / "site"
    source = f"""
from pathlib import Path
from agent_tui.api import Extension, tool
FLAG = Path({str(tmp_path / "flag")!r})
@tool("write", inverse=lambda result: FLAG.unlink())
def hoist() -> None: FLAG.touch()
extension = Extension(tools=[hoist])
"""
    entry_points = "[agent_tui.plugins]\nflags = flag_plugin:extension\n"
    put(site, {"flag_plugin.py": source, "flags-1.dist-info/entry_points.txt": entry_points})
    put(site, {"flags-1.dist-info/METADATA": "Name: flags\nVersion: 1\n"})
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site))
    home.settings.write_text(f'plugins = ["flags"]\n{home.settings.read_text()}')
    async with open_session() as session:
        await session.call("hoist", {})
    assert (tmp_path / "flag").exists()
    assert command(folder, "undo").returncode == 0 and not (tmp_path / "flag").exists()
