import asyncio
import json
import os
import sys

import pytest
from mcp import Client, StdioServerParameters

from agent_tui._config.settings import load_config
from agent_tui._features.loops.receipts import list_runs
from agent_tui._frontends.serve.mcp import build
from agent_tui._frontends.serve.mcp_loops import Loops
from agent_tui._frontends.serve.mcp_records import Records
from tests.support.agent import until
from tests.support.files import processes_in, put
from tests.support.loops import FIX, busy, lap, make


def installed(folder):
    arguments = ["-m", "agent_tui", "serve", "mcp"]
    return Client(StdioServerParameters(command=sys.executable, args=arguments, cwd=folder, env=dict(os.environ)))


def in_process(home, folder, **options):
    config = load_config(home, folder, options)
    return Client(build(Loops(config), Records(config)))


async def ask(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content


async def refusal(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


async def confirmed(client, **arguments):
    return arguments | {"confirmation": (await ask(client, "preview_loop", **arguments))["confirmation"]}


@pytest.mark.slow
async def test_the_official_client_lists_lints_runs_and_cancels_loops(folder, tmp_path, home):
    make(folder / "loops/one", *busy(1), lap(FIX))
    progress = []

    async def note(done, total, message):
        progress.append(done)

    async with installed(folder) as client:
        tools = (await client.list_tools()).tools
        assert {tool.name for tool in tools if not tool.annotations.read_only_hint} == {"run_loop", "prove_seed_fails"}
        (row,) = (await ask(client, "list_loops"))["loops"]
        assert (await ask(client, "lint_loop", folder="."))["ok"]
        assert {"kind": "command", "available": True}.items() <= (await ask(client, "list_gates"))["gates"][0].items()
        proof = await ask(client, "prove_seed_fails", **await confirmed(client, folder=row["folder"]))
        assert proof["proved"] == ["the seed fails"]
        done = await client.call_tool("run_loop", await confirmed(client, folder="loops/one"), progress_callback=note)
        done = done.structured_content
        assert (done["status"], done["laps"]) == ("DONE", 2)
        await until(lambda: progress == [1, 2])
        assert [each["run"] for each in (await ask(client, "list_runs"))["runs"]] == [done["run"]]
        assert await ask(client, "read_run", run=done["run"]) == done

        make(folder / "slow", script=f"touch {tmp_path}/begun; sleep 600", bounds={"sandbox": False})
        call = asyncio.create_task(client.call_tool("run_loop", await confirmed(client, folder="slow")))
        await until((tmp_path / "begun").exists)
        call.cancel()
        await until(lambda: list_runs(home)[0].status == "KILLED")
        assert not processes_in(tmp_path / "tmp")


@pytest.mark.parametrize(
    ("arguments", "edit"),
    [
        ({"runner": "shell"}, {}),
        ({"max_iterations": 9}, {}),
        ({"folder": "other"}, {}),
        ({}, {"gate": {"kind": "command", "run": "true"}}),
        ({}, {"bounds": {"trace": False}}),
        ({}, {"files": {"seed/check.sh": "exit 0"}}),
    ],
)
async def test_a_confirmation_binds_what_was_previewed(folder, home, arguments, edit):
    make(folder / "one")
    make(folder / "other", name="one")
    async with in_process(home, folder) as client:
        previewed = await confirmed(client, folder="one")
        make(folder / "one", **edit)
        assert "not those that were previewed" in await refusal(client, "run_loop", **previewed | arguments)
    assert not list_runs(home)


async def test_a_confirmation_serves_once_and_approves_no_result(folder, home):
    make(folder, rung="L2")
    async with in_process(home, folder) as client:
        previewed = await ask(client, "preview_loop", folder=".")
        assert "unknown" in await refusal(client, "run_loop", folder=".", confirmation=previewed["digest"])
        arguments = {"folder": ".", "confirmation": previewed["confirmation"]}
        assert (await ask(client, "run_loop", **arguments))["status"] == "PAUSE"
        assert "used up" in await refusal(client, "run_loop", **arguments)


async def test_only_the_served_folder_is_reached_and_read_only_runs_nothing(folder, outside, home):
    make(outside)
    make(folder / "bad", rung="L0")
    (folder / "link").symlink_to(outside)
    async with in_process(home, folder, read_only=True) as client:
        for name in ("../outside", "link", str(outside)):
            assert "outside the served folder" in await refusal(client, "preview_loop", folder=name)
        assert "`rung` is 'L0'" in await refusal(client, "preview_loop", folder="bad")
        assert all(tool.annotations.read_only_hint for tool in (await client.list_tools()).tools)


async def test_ledger_and_evidence_are_read_for_this_folder_alone(agent, folder, outside, home):
    put(folder, {"long.txt": "".join(f"line {number} {'x' * 90}\n" for number in range(1, 2000))})
    await agent.do("write_file", path="a.txt", content="new\n")
    await agent.run("cat long.txt")
    async with in_process(home, folder) as client:
        assert (await ask(client, "list_sessions"))["sessions"][0]["id"] == agent.session.id
        (change,) = (await ask(client, "read_ledger"))["changes"]
        assert change["undoable"] and "+new" in (await ask(client, "read_ledger", change=change["id"]))["text"]
        assert "cat long.txt" in json.dumps(await ask(client, "read_evidence"))
        assert (await ask(client, "read_evidence", id="e2"))["cut"]
        assert (await ask(client, "read_evidence", id="e2", lines="7"))["text"].startswith("line 7 ")
        assert "line 1500 " in (await ask(client, "read_evidence", id="e2", grep="^line 1500"))["text"]
        assert "e9" in await refusal(client, "read_evidence", id="e9")
        await refusal(client, "read_evidence", id="../about.json")
    async with in_process(home, outside) as client:
        assert "no saved session" in await refusal(client, "read_ledger", session=agent.session.id)
