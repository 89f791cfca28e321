import asyncio
import json
import os
import sqlite3
import stat
from contextlib import closing, suppress
from pathlib import Path

import pytest

from agent_tui._config.settings import Start
from agent_tui._protocol.commands import Cancel, Revert
from agent_tui._protocol.errors import StoreError, UsageError
from agent_tui._protocol.events import Notice
from agent_tui._session import session
from agent_tui._session.responses import Perform
from agent_tui._store.catalog import list_sessions
from agent_tui.testing import Reply
from tests.support.agent import Agent, call, until
from tests.support.files import git, put

THOUGHT = Reply(reasoning="Let me see.", calls=[("list_files", {})])


def without_cache_marks(value):
    return json.dumps(value).replace(', "cache_control": {"type": "ephemeral"}', "")


async def test_thinking_is_replayed_unchanged_and_the_prefix_is_stable_across_a_resume(agent):
    await agent.open(model="anthropic/scripted")
    await agent.turn(THOUGHT, "One.", text="with \u2028 in it")
    await agent.resume(model="anthropic/scripted")
    await agent.turn("Two.")
    _, second, third = agent.server.requests
    assert (second["system"], second["tools"]) == (third["system"], third["tools"])
    assert without_cache_marks(third["messages"][:3]) == without_cache_marks(second["messages"])
    assert third["messages"][1]["content"][0] == {
        "type": "thinking",
        "thinking": "Let me see.",
        "signature": "signed-1",
    }
    assert "cache_control" in third["system"][0]
    assert "cache_control" in third["messages"][-1]["content"][-1]
    assert json.dumps(third).count("cache_control") <= 4


async def test_thinking_is_dropped_when_the_prefix_under_its_signature_changes(agent):
    await agent.open(model="anthropic/scripted")
    await agent.turn(THOUGHT, "One.")
    await agent.resume(model="anthropic/scripted", read_only=True)
    assert (await agent.turn("Two.")).stop == "end"
    assert "signed-1" not in agent.sent


async def test_an_id_that_the_server_uses_twice_is_replaced(agent):
    await agent.turn(call("list_files"), "One.")
    agent.server.requests.clear()  # its ids now start again
    assert (await agent.turn(call("list_files"), "Two.")).stop == "end"


async def test_a_damaged_record_is_skipped_reported_and_its_call_answered(agent):
    await agent.turn(call("list_files"), "The answer.")
    journal = agent.session.store.entry.path / "journal.db"
    await agent.close()
    with closing(sqlite3.connect(journal)) as database, database:
        database.execute("UPDATE records SET body = x'00ff' WHERE CAST(body AS TEXT) LIKE '%\"tool_result\"%'")
    await agent.resume()
    assert "damaged" in agent.session.notices[0].text
    assert (await agent.turn("Going on.")).stop == "end"
    assert "The answer." in agent.sent


async def test_a_journal_from_a_newer_version_is_refused_untouched(agent):
    await agent.turn("Hi.")
    journal = agent.session.store.entry.path / "journal.db"
    await agent.close()
    with closing(sqlite3.connect(journal)) as database:
        database.execute("PRAGMA user_version = 99")
    before = journal.read_bytes()
    with pytest.raises(StoreError, match="newer"):
        await agent.resume()
    assert journal.read_bytes() == before


async def test_a_journal_that_cannot_be_written_ends_the_turn_before_anything_changes(agent, folder):
    await agent.open()
    agent.session.store.journal._database.execute("PRAGMA query_only = ON")
    done = await agent.turn(call("write_file", path="a", content=""))
    assert done.stop == "error"
    assert "Cannot save the session" in done.detail
    assert not (folder / "a").exists()


async def test_a_session_has_one_driver_at_a_time(agent, home, folder, server):
    await agent.turn("Hi.")
    with pytest.raises(UsageError, match="open in another window"):
        await Agent(home, folder, server).resume()


def modes_under(root):
    """An open session's temporary files come and go while they are listed."""
    modes = {}
    for folder, _, names in os.walk(root):
        for path in (Path(folder), *(Path(folder, name) for name in names)):
            with suppress(FileNotFoundError):
                modes[path] = stat.S_IMODE(path.stat().st_mode)
    return modes


async def test_stored_data_is_for_the_owner_alone_and_an_unused_session_leaves_none(agent, home):
    await agent.do("write_file", path="a", content="x")
    while_open = modes_under(home.data)
    await agent.open()
    await agent.close()
    modes = while_open | modes_under(home.data)
    assert {"journal.db", "copies.db", "about.json"} <= {path.name for path in modes}
    assert not [path for path, mode in modes.items() if mode & 0o077]
    assert len(list_sessions(home)) == len(list((home.data / "sessions").iterdir())) == 1


async def test_an_ephemeral_session_can_undo_and_leaves_nothing(agent, home, folder):
    put(folder, {"a": "old"})
    await agent.open(start=Start(ephemeral=True))
    await agent.do("write_file", path="a", content="new")
    assert b"Changed a" in agent.evidence("e1")
    await agent.undo()
    temporary = agent.session.store._place
    await agent.close()
    assert (folder / "a").read_text() == "old"
    assert not home.data.exists()
    assert not temporary.exists()


async def test_instructions_come_from_the_user_the_project_and_nested_folders_once_reached(agent, home, folder):
    put(home.config, {"AGENTS.md": "user rule"})
    put(folder, {"CLAUDE.md": "project rule".encode("utf-16"), "web/AGENTS.md": "web rule", "web/CLAUDE.md": "twin"})
    put(folder, {"web/src/a.js": "", "api/AGENTS.md": "api rule"})
    await agent.turn("Hi.")
    assert agent.sent.index("user rule") < agent.sent.index("project rule")
    assert "web rule" not in agent.sent
    await agent.do("read_file", path="web/src/a.js")
    await agent.resume()
    await agent.do("read_file", path="web/src/a.js")
    assert (agent.sent.count("web rule"), "api rule" in agent.sent, "twin" in agent.sent) == (1, False, False)


async def test_instructions_above_the_folder_count_up_to_the_top_of_the_repository(agent, folder):
    put(folder, {"AGENTS.md": "top rule", "web/a": "", "../AGENTS.md": "stranger"})
    git(folder, "init", "-q")
    agent.folder = folder / "web"
    await agent.turn("Hi.")
    assert "top rule" in agent.sent
    assert "stranger" not in agent.sent


async def test_an_instruction_file_cannot_be_a_link_to_something_outside(agent, folder, outside):
    (folder / "AGENTS.md").symlink_to(outside / "private.txt")
    await agent.turn("Hi.")
    assert "not for the model" not in agent.sent
    assert "was not read" in agent.session.notices[0].text


async def test_a_read_only_session_does_not_undo(agent, folder):
    await agent.do("write_file", path="a", content="x")
    await agent.resume(read_only=True)
    agent.session.send(Revert("undo"))
    await agent.session.idle()
    assert (folder / "a").exists() and "read-only" in agent.all(Notice)[-1].text


async def test_a_cancel_that_was_swallowed_can_be_sent_again(agent, monkeypatch):
    monkeypatch.setattr(session, "_CANCEL_AGAIN_SECONDS", 0)
    swallowed = []

    async def work():
        swallowed.append(False)
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        swallowed.append(True)
        await asyncio.Event().wait()

    (await agent.open()).session.send(Perform("Go.", work))
    for count in (1, 2):
        await until(lambda count=count: len(swallowed) == count)
        agent.session.send(Cancel())
    assert (await agent.finish()).stop == "cancelled"
