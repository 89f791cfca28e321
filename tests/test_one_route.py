"""Every source of calls against every promise. What happened is read from the folder and the stored session."""

import json
from contextlib import asynccontextmanager, closing

import pytest

from agent_tui._features.registry import open_session
from agent_tui._features.schedule import runner
from agent_tui._features.schedule.adding import add_job
from agent_tui._features.undo_handlers import open_saved
from agent_tui._protocol.commands import Revert
from agent_tui._store.secret_files import MARKER
from agent_tui.testing import Reply
from tests.support.agent import call
from tests.support.editor import Editor
from tests.support.files import put
from tests.support.harness_examples import PYTHON_LOOP
from tests.support.jsonl_client import Client
from tests.support.mcp_official import program
from tests.support.needs import need

SECRET = "plum-orchard-sixty"
LONG = "".join(f"line {number}\n" for number in range(8000))
WRITE = ("write_file", {"path": "new.txt", "content": "new"})
TOUCH = ("shell", {"command": "touch new.txt"})
DENIED = ("write_file", {"path": "locked.txt", "content": "x"})
ASKS = ("move", {"source": "a.txt", "destination": "../away.txt"})
SECRETS = ("read_file", {"path": ".env"})
BIG = ("shell", {"command": "cat long.txt"})


def replies(calls):
    return [*(call(name, **arguments) for name, arguments in calls), "That is all."]


async def by_model(agent, calls, **options):
    await agent.open(**options)
    await agent.turn(*replies(calls))


async def in_text(agent, calls, **options):
    await agent.open(text_tools="always", **options)
    written = (json.dumps({"name": name, "arguments": arguments}) for name, arguments in calls)
    await agent.turn(*(Reply(f"<tool_call>{each}</tool_call>") for each in written), "That is all.")


async def by_child(agent, calls, **options):
    await agent.open(**options)
    await agent.slash("/delegate Go.", *replies(calls))


async def by_plan_step(agent, calls, **options):
    await agent.open(**options)
    await agent.slash("/plan run\n1. Go.", *replies(calls))


async def by_job(agent, calls, **options):
    if deny := options.pop("deny", None):
        agent.home.config.mkdir(exist_ok=True)
        agent.home.settings.write_text(f"deny = {json.dumps(deny)}")
    agent.server.add(*replies(calls))
    await add_job(agent.config(**options), "now", "Go.")
    assert [job async for job in runner.tick(agent.home, open_session=open_session)]


async def by_mcp(agent, calls, **options):
    """The filesystem server's tools do the same things."""
    entry = {"command": program("filesystem"), "args": [str(agent.folder.parent)], "trust": True}
    (file := agent.folder.parent / "servers.json").write_text(json.dumps({"mcpServers": {"fs": entry}}))
    names = {"write_file": "fs_write_file", "move": "fs_move_file"}

    def theirs(name, given):
        if name == "shell":
            name, given = WRITE if (name, given) == TOUCH else ("read_file", {"path": "long.txt"})
        paths = {key: str(agent.folder / value) for key, value in given.items() if key != "content"}
        return names.get(name, "fs_read_text_file"), given | paths

    options |= {"mcp_config": [str(file)], "allow": ["fs_write_file"], "mcp": {"wait": 120}}
    await by_model(agent, [theirs(*each) for each in calls], **options)


async def by_harness(agent, calls, **options):
    await by_model(agent, calls, harness=agent.harness, **options)


async def over_acp(agent, calls, **options):
    editor = Editor(agent)
    await editor.start(**options)
    await editor.new()
    await editor.say("Go.", *replies(calls))
    await editor.stop()


async def over_jsonl(agent, calls, **options):
    client = Client(agent)
    await client.open(**options)
    agent.server.add(*replies(calls))
    client.send("prompt", text="Go.", ref="turn")
    while (event := await client.next("card", "ok")).get("ref") != "turn":
        if event["type"] == "card":
            client.send("answer", card=event["id"], choice="decline")
    await client.finish()


SOURCES = [by_model, in_text, by_child, by_plan_step, by_job, by_mcp, by_harness, over_acp, over_jsonl]


@pytest.fixture(params=SOURCES)
def made(request, agent, folder, home):
    """Makes the calls, with a user who declines, and opens what was stored."""
    put(folder, {"a.txt": "A", "locked.txt": "locked", ".env": f"FRUIT={SECRET}\n", "long.txt": LONG})
    agent.harness = PYTHON_LOOP

    @asynccontextmanager
    async def make(*calls, **options):
        await request.param(agent, calls, detectors=False, **options)
        await agent.close()
        with closing(await open_saved(home, folder, None)) as store:
            yield store

    return make


def statuses(store):
    return [each.result.status for each in store.results.values() if each.tool != "delegate"]


def evidence(store, position):
    name = [name for name, each in store.results.items() if each.tool != "delegate"][position]
    with store.evidence.open(name) as reader:
        return b"".join(reader.lines()).decode()


async def test_deny_approval_redaction_evidence_and_ledger_hold(made, server, folder, home):
    async with made(WRITE, DENIED, ASKS, SECRETS, BIG, deny=["write(locked.txt)"]) as store:
        assert statuses(store) == ["ok", "denied", "declined", "ok", "ok"]
        assert (folder / "locked.txt").read_text() == "locked" and (folder / "a.txt").exists()
        decisions = [each["decision"] for each in map(json.loads, store.audit()) if each["type"] == "decided"]
        assert decisions[-5:] == ["allow", "deny", "ask", "allow", "allow"]

        assert f"FRUIT={MARKER}" in evidence(store, 3) and SECRET not in json.dumps(server.requests)
        stored = (path for path in (home.data / "sessions").rglob("*") if path.is_file())
        assert not [path for path in stored if SECRET.encode() in path.read_bytes()]

        assert evidence(store, 4).strip() == LONG.strip() and "line 4000" not in json.dumps(server.requests)

        assert (folder / "new.txt").exists()
        await store.ledger.revert(Revert("undo"))
        assert not (folder / "new.txt").exists()


async def test_read_only_holds_whatever_is_approved(made, folder):
    async with made(TOUCH, SECRETS, read_only=True, approve="all") as store:
        assert statuses(store) == ["denied", "ok"] and not store.effects and not (folder / "new.txt").exists()


async def test_the_budget_holds_and_all_that_is_spent_is_recorded(made, server):
    async with made(*[SECRETS] * 5, max_tokens=200) as store:
        audit = list(map(json.loads, store.audit()))
    done = [each for each in audit if each["type"] == "done"][-1]
    assert (len(server.requests), done["stop"], done["usage"]["input"]) == (2, "budget", 200)


def patch(*lines):
    return "apply_patch", {"input": "\n".join(["*** Begin Patch", *lines, "*** End Patch"])}


@pytest.mark.parametrize("made", [source for source in SOURCES if source is not by_mcp], indirect=True)
async def test_a_patch_keeps_the_promises_of_the_other_file_tools(made, server, folder):
    calls = [
        patch("*** Add File: new.txt", "+new", "*** Update File: a.txt", "-A", "+B"),
        patch("*** Add File: half.txt", "+half", "*** Update File: locked.txt", "-locked", "+open"),
        patch("*** Update File: .env", "+PORT=3000", f" FRUIT={MARKER}"),
        patch("*** Delete File: long.txt"),
    ]
    async with made(*calls, deny=["write(locked.txt)"]) as store:
        assert statuses(store) == ["ok", "denied", "ok", "declined"] and not (folder / "half.txt").exists()
        assert (folder / ".env").read_text() == f"PORT=3000\nFRUIT={SECRET}\n"
        assert SECRET not in json.dumps(server.requests)
        await store.ledger.revert(Revert("undo"))
        assert (folder / "a.txt").read_text() == "A" and not (folder / "new.txt").exists()


@pytest.mark.parametrize("made", [by_model, by_child, by_harness, over_acp, over_jsonl], indirect=True)
async def test_a_loss_by_an_unasked_command_is_taken_back_on_a_decline(made, agent, folder):
    await agent.open()
    need(await agent.session.protection and agent.session.sandboxed, "a sandbox")
    put(folder, {"tidy.sh": "rm a.txt\n"})
    async with made(("shell", {"command": "sh tidy.sh"}), approve="undoable") as store:
        assert [effect.status for effect in store.effects] == ["undone"] and (folder / "a.txt").read_text() == "A"
