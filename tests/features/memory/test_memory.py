import asyncio
import json
import os
import sqlite3
from dataclasses import replace

import pytest

from agent_tui._config.settings import Start
from agent_tui._features.memory.store import SqliteStore
from agent_tui._features.registry import open_session
from agent_tui._protocol.commands import Cancel
from agent_tui._protocol.errors import StoreError, UsageError
from agent_tui._protocol.events import Notice
from agent_tui._protocol.extension import Extension, Memory
from agent_tui._session.slash import run_slash
from tests.support.agent import call
from tests.support.command import command, model

KEY = "sk-ant-api03-" + "a1B2" * 10


async def texts(home):
    return [memory.text for memory in await SqliteStore(home).search("", None, 100)]


async def slash(agent, text):
    agent.session.send(await run_slash(agent.session, text))
    return await agent.finish()


@pytest.mark.slow
def test_what_one_run_remembers_the_next_recalls_and_undo_takes_back(folder, server):
    server.add(call("invoke", name="remember", arguments={"text": f"Deploys go out on Fridays with {KEY}"}), "Kept.")
    assert command(folder, "run", "Remember it.", *model(server)).returncode == 0
    session = json.loads(command(folder, "sessions", "--json").out)[0]["id"]
    server.add(call("invoke", name="recall", arguments={"query": "when do we deploy?"}), "On Fridays.")
    assert command(folder, "run", "When?", *model(server)).returncode == 0
    assert "Fridays with [REDACTED]" in server.requests[-1]["messages"][-1]["content"]
    assert command(folder, "undo", "--session", session).returncode == 0
    assert command(folder, "memory", "list", "--json").out == "[]\n"


@pytest.mark.slow
async def test_an_edit_from_the_shell_is_in_the_ledger_of_the_session_that_continue_finds(agent, home, folder):
    name = (await agent.do("remember", text="Tabs.")).summary
    session = agent.session.id
    await agent.close()
    assert command(folder, "memory", "edit", name, "-", input=f"Spaces é {KEY}".encode("utf-16")).returncode == 0
    assert await texts(home) == ["Spaces é [REDACTED]"]
    await agent.resume()
    assert agent.session.id == session and (await agent.turn("Yes.")).stop == "end"
    assert (await agent.undo()).complete and await texts(home) == ["Tabs."]
    assert command(folder, "memory", "delete", name).returncode == 0  # beside the open session
    assert command(folder, "undo").returncode == 0 and await texts(home) == ["Tabs."]


async def test_a_secret_never_reaches_the_store(agent, home):
    result = await agent.do("remember", text=f"The key is {KEY} and DB_PASSWORD=hunter2hunter2")
    assert "A secret in it was left out" in result.content
    stored = b"".join(file.read_bytes() for file in home.data.glob("memory.db*"))
    assert b"The key is" in stored and KEY.encode() not in stored and b"hunter2" not in stored
    assert not (home.data / "memory.db").stat().st_mode & 0o077


async def test_writes_are_undone_and_redone_in_order(agent, home):
    name = (await agent.do("remember", text="One.")).summary
    await agent.do("remember", text="Two.", id=name)
    assert "+Two." in agent.session.store.diff(agent.session.store.effects[-1])
    agent.answers = ["approve"]
    await agent.do("forget", id=name)
    assert [card.detail for card in agent.cards] == ["Two."]
    for turn, left in [(agent.undo, ["Two."]), (agent.undo, ["One."]), (agent.undo, []), (agent.redo, ["One."])]:
        assert (await turn()).complete and await texts(home) == left


async def test_undo_leaves_a_memory_that_was_edited_since_unless_forced(agent, home, folder):
    name = (await agent.do("remember", text="One.")).summary
    await SqliteStore(home).put(Memory(name, "Mine.", str(folder), 1))
    assert (await agent.undo()).conflicts and await texts(home) == ["Mine."]
    assert (await agent.undo(force=True)).complete and await texts(home) == []


async def test_the_same_fact_is_kept_once_and_an_empty_or_huge_one_is_refused(agent, home):
    results = [await agent.do("remember", text=text) for text in ("Same.", "Same.", " ", "x" * 4001)]
    assert [result.ok for result in results] == [True, True, False, False]
    assert await texts(home) == ["Same."] and len(agent.session.store.effects) == 1


async def test_another_folders_memory_is_out_of_reach_and_one_for_everywhere_asks(agent, home):
    await SqliteStore(home).put(Memory("m1", "Theirs.", "/another", 1))
    await SqliteStore(home).put(Memory("m2", "Everyone's.", "", 1))
    assert not (await agent.do("forget", id="m1")).ok and "Theirs" not in (await agent.do("recall")).content
    assert (await agent.do("remember", text="All.", everywhere=True)).status == "declined"
    assert (await agent.do("remember", text="All.", id="m2")).status == "declined"
    assert "Theirs" not in agent.sent and await texts(home) == ["Everyone's.", "Theirs."]


async def test_a_new_conversation_is_told_once_of_what_fits_and_what_is_latest(agent, server, home, folder):
    await agent.turn("Hello.")
    assert "Remembered" not in agent.sent and not (home.data / "memory.db").exists()
    for number, text in enumerate(["The invoices are in SAP.", *(f"Filler {n} " * 9 for n in range(40))]):
        await SqliteStore(home).put(Memory(f"m{number}", text, str(folder), number))
    await agent.open()
    await agent.turn("There.", text="Find an invoice.")
    await agent.turn("Again.")
    assert agent.sent.count("in SAP") == 1 and "Filler 39" in agent.sent and "Filler 1 " not in agent.sent
    assert server.requests[0]["messages"][0] == server.requests[-1]["messages"][0]


@pytest.mark.parametrize("options", [{"read_only": True}, {"start": Start(ephemeral=True)}])
async def test_a_session_that_changes_or_saves_nothing_only_recalls(agent, home, options):
    await agent.open(**options)
    assert not (await agent.do("remember", text="No.")).ok and (await agent.do("recall")).ok
    assert await texts(home) == []


async def test_the_user_adds_edits_and_deletes_in_the_app_without_a_card_or_a_request(agent, server, home):
    await agent.open()
    await slash(agent, "/memory add --everywhere It's mine")
    (memory,) = await SqliteStore(home).search("", "", 9)
    await slash(agent, f"/memory edit {memory.id} Now {KEY}")
    (item,) = (await run_slash(agent.session, "/memory now")).items
    assert item.label == "Now [REDACTED]"
    agent.session.send(item.then().items[1].then())
    assert (await agent.finish()).stop == "end" and await texts(home) == []
    assert (await agent.undo()).complete and await texts(home) == ["Now [REDACTED]"]
    assert not agent.cards and not server.requests
    with pytest.raises(UsageError, match="no memory 'm0'"):
        await run_slash(agent.session, "/memory delete m0")


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("running tests", "m0"), ("CAFE", "m1"), ('"NEAR( café* -x:', "m1"), ("東京", "m2"), ("c++", "m3"),
        ("postg", "m3"), ("?!", None), ("absent", None), ("a\0b", None),
    ],
)  # fmt: skip
async def test_a_search_takes_any_words_and_puts_the_best_first(home, query, found):
    store, folder = SqliteStore(home), os.fsdecode(b"/caf\xe9")
    for at, text in enumerate(["Run the test suite", "Le café is tested", "本社は東京です", "C++ and Postgres"]):
        await store.put(Memory(f"m{at}", text, folder, at))
    expected = [(found, folder)] if found else []
    assert [(each.id, each.folder) for each in await store.search(query, folder, 1)] == expected


async def test_a_newer_store_is_refused_untouched_and_the_turn_goes_on(agent, home):
    await SqliteStore(home).put(Memory("m1", "Old.", "", 1))
    database = sqlite3.connect(home.data / "memory.db")
    database.execute("PRAGMA user_version = 9")
    database.close()
    before = (home.data / "memory.db").read_bytes()
    assert "newer agent-tui" in (await agent.do("remember", text="New.")).content
    assert "could not be read" in agent.all(Notice)[0].text and (home.data / "memory.db").read_bytes() == before
    with pytest.raises(StoreError):
        await texts(home)


async def test_more_edits_at_once_than_there_are_threads_all_go_through(agent, home, folder):
    await agent.open()
    for number in range(40):
        await SqliteStore(home).put(Memory(f"m{number}", "Old.", str(folder), 1))
    calls = (agent.session.context.call("remember", {"id": f"m{number}", "text": "New."}) for number in range(40))
    assert all(result.ok for result in await asyncio.gather(*calls)) and await texts(home) == ["New."] * 40


class Dictionary(dict):
    async def put(self, memory):
        self[memory.id] = memory

    async def get(self, id):
        return super().get(id)

    async def delete(self, id):
        del self[id]

    async def search(self, query, folder, limit):
        return [memory for memory in self.values() if query in memory.text][:limit]


async def open_with(agent, store):
    config = replace(agent.config(), extensions=(Extension(memory=store),))
    agent.session = await open_session(config, attended=False)
    agent.session.subscribe(agent.events.append)


async def test_a_program_swaps_the_store_and_undo_follows(agent, home):
    store = Dictionary()
    await open_with(agent, store)
    name = (await agent.do("remember", text=f"Own {KEY}")).summary
    assert "already remembered" in (await agent.do("remember", text=f"Own {KEY}", id=f"own-memory:{name}")).content
    assert "Own [REDACTED]" in (await agent.do("recall", query="Own")).content
    assert (await agent.undo()).complete and not store and not (home.data / "memory.db").exists()
    await agent.resume()
    assert "only the program" in (await agent.redo()).text() and await texts(home) == []


async def test_a_write_that_is_stopped_half_way_is_still_in_the_ledger(agent):
    class Stopping(Dictionary):
        async def put(self, memory):
            await super().put(memory)
            agent.session.send(Cancel())
            await asyncio.sleep(0.01)

    store = Stopping()
    await open_with(agent, store)
    assert (await agent.turn(call("remember", text="Kept."))).stop == "cancelled" and store
    assert (await agent.undo()).complete and not store
