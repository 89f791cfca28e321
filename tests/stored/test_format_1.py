"""A store that version 0.1 wrote. Later versions must keep these passing, and must not change its files."""

import json
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.agent import call
from tests.support.command import command, model

STORE = Path(__file__).with_name("format-1")


@pytest.fixture
def session(home, folder):
    shutil.copytree(STORE / "home", home.config)
    for file in (STORE / "project").iterdir():
        (folder / file.name).write_bytes(file.read_bytes())
        (folder / file.name).chmod(0o644)
    with closing(sqlite3.connect(home.data / "copies.db")) as copies, copies:
        copies.execute("UPDATE copies SET used = ?", (time.time(),))  # or they would have expired by now
    (about,) = home.data.glob("sessions/*/about.json")
    about.write_text(json.dumps({**json.loads(about.read_text()), "folder": str(folder)}))
    return about.parent


def test_it_opens_whole(session, folder):
    ledger = command(folder, "ledger", "--json")
    assert not ledger.err and [(each["tool"], each["status"]) for each in json.loads(ledger.out)] == [
        ("edit_file", "applied"), ("shell", "applied"), ("remember", "applied"), ("write_file", "applied"),
        ("write_file", "undone"),
    ]  # fmt: skip
    with closing(sqlite3.connect(session / "journal.db")) as journal:
        (records,) = journal.execute("SELECT count(*) FROM records").fetchone()
    assert len(command(folder, "audit").out.splitlines()) == records
    assert "line 2000" in command(folder, "evidence", "e2", "--grep", "line 2000").out
    assert "The notes are in notes.txt." in command(folder, "memory", "list", "--all").out
    (job,) = json.loads(command(folder, "schedule", "list", "--json").out)
    assert (job["when"], job["zone"], job["prompt"]) == ("0 9 * * mon", "Europe/Berlin", "Summarise the week.")
    (run,) = (session.parents[1] / "loops").glob("*/head.json")
    assert command(folder, "loop", "verify", run.parent.name).returncode == 0


def test_it_resumes_with_its_conversation_and_its_plan(session, folder, server):
    server.add("Hello again.", call("write_file", path="b.txt", content="b"), "Written.")
    assert command(folder, "run", "Go on.", "--continue", *model(server)).out == "Hello again.\n"
    sent = json.dumps(server.requests[0])
    assert all(text in sent for text in ("Tidy up.", "It is tidy.", "1 of 2 steps done", "c.txt were undone"))
    assert "2 of 2 steps done" in command(folder, "plan", "--continue", *model(server)).out


def test_it_can_be_undone_and_redone(session, folder):
    assert command(folder, "redo").returncode == 0 and (folder / "c.txt").read_text() == "c"
    assert command(folder, "undo", "--all").returncode == 0
    assert sorted(path.name for path in folder.iterdir()) == ["notes.txt", "old.log"]
    assert (folder / "notes.txt").read_text() == "one\ntwo\n" and (folder / "old.log").read_text().count("\n") == 4000
    assert "notes.txt" not in command(folder, "memory", "list", "--all").out


@pytest.mark.parametrize("name", ["journal.db", "copies.db"])
def test_a_newer_store_is_refused_untouched(session, home, folder, server, name):
    (path,) = home.data.rglob(name)
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    before = {file: file.read_bytes() for file in (path, *folder.iterdir())}
    refused = command(folder, "undo", "--all")
    assert refused.returncode == 1 and "newer agent-tui" in refused.err + refused.out
    assert before == {file: file.read_bytes() for file in (path, *folder.iterdir())}
