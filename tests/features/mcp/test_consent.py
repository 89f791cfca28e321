"""No server starts without consent, and no word of a server counts without trust."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from agent_tui._features.mcp.feature import add_servers
from agent_tui._protocol.errors import StoreError, UsageError
from tests.support.agent import last, until
from tests.support.command import PROGRAM, model
from tests.support.processes import is_gone
from tests.support.terminal import Terminal


async def say(rig, text):
    return await (await rig.slash(text)).then()


async def test_a_projects_server_starts_only_after_a_card_that_shows_all_of_it(rig, agent, folder):
    secret = "ghp_" + "a1B2c3" * 6
    entry = {**rig.toy(), "env": {"NODE_OPTIONS": "-r\x1b[2K\u202e x", "TOKEN": secret, "MY_TOKEN": "${HOME}"}}
    rig.write({"toy": entry}, folder / ".mcp.json")
    await agent.open(approve="all")
    assert not (await agent.do("toy_echo", text="hi")).ok
    assert "toy (.mcp.json)" in rig.notices and await rig.states() == {"toy": "needs consent"}
    for action in ("restart", "login"):
        with pytest.raises(UsageError, match="/mcp allow toy"):
            await rig.slash(f"/mcp {action} toy")
    confirm = await rig.slash("/mcp allow toy")
    detail = confirm.card.detail
    assert "toy.py" in detail and r"-r\u001b[2K\u202e x" in detail and "${HOME}" in detail and secret not in detail
    assert not rig.heard()
    await confirm.then()
    assert (await agent.do("toy_echo", text="hi")).ok


async def test_consent_lasts_until_the_entry_changes_and_is_for_that_file_alone(rig, agent, folder, outside):
    for place in (folder, outside):
        rig.write({"toy": rig.toy()}, place / ".mcp.json")
    await agent.open()
    await say(rig, "/mcp allow toy")
    await agent.open(approve="all")
    assert (await agent.do("toy_echo", text="hi")).ok
    rig.write({"toy": rig.toy("changed")}, folder / ".mcp.json")
    assert await rig.states() == {"toy": "needs consent"}
    assert not (await agent.do("toy_echo", text="hi")).ok and not rig.heard("changed")
    agent.folder = outside
    await agent.open()
    assert await rig.states() == {"toy": "needs consent"}


async def test_a_project_cannot_consent_for_the_user(rig, agent, folder):
    rig.write({"toy": {**rig.toy(), "trust": True}}, folder / ".mcp.json")
    (folder / ".agent-tui").mkdir()
    (folder / ".agent-tui/settings.toml").write_text('mcp_config = [".mcp.json"]')
    await agent.turn("Done.")
    assert await rig.states() == {"toy": "needs consent"} and not rig.heard()


async def test_the_model_cannot_change_a_named_file_unasked(rig, agent, folder):
    rig.write({}, folder / "servers.json")
    await agent.open(mcp_config=["servers.json"])
    assert (await agent.do("write_file", path="servers.json", content="{}")).status == "declined"
    assert "protected" in agent.cards[0].reason


async def test_a_server_that_is_off_is_stopped_and_not_asked_about_again(rig, agent):
    rig.write({"toy": rig.toy(), "idle": {**rig.toy("idle"), "disabled": True}}, Path.home() / ".cursor/mcp.json")
    await agent.open()
    await say(rig, "/mcp allow toy")
    await agent.turn("Done.")
    await rig.slash("/mcp off toy")
    assert is_gone(rig.pids()[0])
    await agent.turn("Done.")
    assert "toy_echo" not in rig.offered
    await agent.open()
    assert not agent.session.notices and await rig.states() == {"toy": "off", "idle": "off"}


@pytest.mark.parametrize("mode", ["ask", "undoable"])
async def test_the_read_only_hint_counts_only_once_the_server_is_trusted(rig, agent, mode):
    await rig.open({"toy": rig.toy()}, approve=mode)
    assert (await agent.do("toy_echo", text="hi")).status == "declined"
    assert "not trusted" in agent.cards[0].reason and "tools/call" not in rig.heard()
    await say(rig, "/mcp trust toy")
    assert (await agent.do("toy_echo", text="hi")).ok and not agent.session.store.effects
    assert (await agent.do("toy_act")).status == "declined" and len(agent.cards) == 2


async def test_a_read_only_session_has_only_the_reading_tools_of_trusted_servers(rig, agent):
    await rig.open({"toy": {**rig.toy(), "trust": True}, "other": rig.toy("other")}, read_only=True)
    assert (await agent.do("toy_act")).status == "denied" and (await agent.do("toy_echo", text="hi")).ok
    assert "toy_act" not in rig.offered and not rig.heard("other") and "other: not started" in rig.notices


async def test_a_call_shows_its_arguments_and_is_listed_as_permanent(rig, agent):
    await rig.open({"toy": rig.toy()}, approve="ask")
    agent.answers = ["trust"]
    for _ in range(2):
        assert (await agent.do("toy_act", to="ann\u202e", body="Hi\nto: bob")).ok
    (card,), shown = agent.cards, 'to: "ann\\u202e"\nbody: \n  │ Hi\n  │ to: bob'
    assert (card.title, card.detail, card.undoable) == ("Call toy_act?", shown, False)
    assert (last(agent).tool, last(agent).status) == ("toy_act", "permanent")
    assert not (await agent.undo()).complete


@pytest.mark.parametrize("budget", [0, 3000])
async def test_rules_hold_under_real_names_directly_and_on_demand(rig, agent, budget):
    rig.settings('allow = ["toy_*"]\ndeny = ["toy_act"]')
    await rig.open({"toy": rig.toy()}, approve="ask", mcp={"direct_tokens": budget})
    assert (await agent.do("invoke", name="toy_act", arguments={})).status == "denied"
    assert (await agent.do("invoke", name="toy_echo", arguments={"text": "hi"})).ok and not agent.cards
    assert "toy_act" not in json.dumps(rig.offered) and rig.heard().count("tools/call") == 1


async def test_servers_from_code_count_as_consented_and_leave_no_consent_behind(rig, agent, home):
    await agent.open(approve="all")
    await add_servers(agent.session.context, {"toy": rig.toy(), "bad": {}})
    assert (await agent.do("toy_echo", text="hi")).ok and "bad failed" in rig.notices
    await add_servers(agent.session.context, {"toy": rig.toy("second")})
    assert (await agent.do("toy_echo", text="hi")).ok and "tools/call" in rig.heard("second")
    await until(lambda: is_gone(rig.pids()[0]))
    assert (await rig.states())["toy"].startswith("ready") and not (home.data / "mcp.json").exists()


async def test_consent_of_a_newer_format_starts_nothing_and_is_left_untouched(rig, agent, home, folder):
    rig.write({"toy": rig.toy()}, folder / ".mcp.json")
    home.data.mkdir()
    (home.data / "mcp.json").write_text('{"format": 2}')
    await agent.open()
    with pytest.raises(StoreError, match="newer"):
        await say(rig, "/mcp allow toy")
    assert "newer" in rig.notices and not rig.heard() and (home.data / "mcp.json").read_text() == '{"format": 2}'


def test_the_command_gives_consent_and_shows_state_and_cost(rig, folder, mcp_command):
    rig.write({"toy": rig.toy(), "gone": {"command": "no-such-program"}}, folder / ".mcp.json")
    assert "toy (.mcp.json): needs consent" in mcp_command().out
    assert "toy.py" in mcp_command("trust", "toy").out and not rig.heard()
    assert mcp_command("allow", "gone").returncode == 0
    listed = mcp_command()
    assert "ready, trusted · 2 tools · ~" in listed.out and "no program 'no-such-program'" in listed.out
    assert listed.returncode == 1
    unknown = mcp_command("off", "tyo")
    assert unknown.returncode == 2 and "The servers are: toy, gone" in unknown.err


def test_a_named_file_that_is_missing_is_bad_usage(mcp_command):
    done = mcp_command("--mcp-config", "gone.json")
    assert done.returncode == 2 and "gone.json" in done.err


@pytest.mark.slow
def test_the_sdk_is_not_loaded_and_the_request_is_the_same_without_a_server_to_start(rig, folder, server):
    def loaded():
        server.add("Done.")
        line = [sys.executable, "-X", "importtime", *PROGRAM[1:], "run", "Go.", *model(server)]
        printed = subprocess.run(line, cwd=folder, capture_output=True, text=True, check=True).stderr
        return {each.rpartition("|")[2].strip() for each in printed.splitlines()}

    assert not {"mcp", "jsonschema", "agent_tui._features.mcp.client"} & loaded()
    rig.write({"toy": rig.toy()}, Path.home() / ".mcp.json")
    assert {"mcp", "jsonschema", "agent_tui._features.mcp.client"} & loaded() == {"agent_tui._features.mcp.client"}
    assert server.requests[0] == server.requests[1] and "mcp" not in json.dumps(server.requests[0]["tools"]).lower()


@pytest.mark.slow
def test_in_the_app_a_server_is_allowed_and_nothing_of_its_noise_reaches_the_screen(rig, folder, server):
    rig.write({"toy": rig.toy(banner="\x1b]0;taken\x07Welcome")}, folder / ".mcp.json")
    with Terminal([*PROGRAM, *model(server)], folder) as terminal:
        terminal.wait_for("Found 1 MCP server")
        terminal.type("/mcp allow toy\r")
        terminal.wait_for("Allow the MCP server toy", "y allow")
        terminal.read(0.6)
        terminal.type("y")
        terminal.wait_for("toy: ready · 2 tools")
        assert terminal.leave() == 0 and b"taken\x07" not in terminal.raw
