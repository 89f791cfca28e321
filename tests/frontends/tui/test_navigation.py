"""Collapsed calls, the cursor, links, searching, chips, modes and keys."""

import asyncio

import pytest
from textual import events

from agent_tui._frontends.tui.chat import cursor
from agent_tui._frontends.tui.keys import Keymap
from agent_tui._protocol.commands import Send
from agent_tui._protocol.errors import UsageError
from agent_tui._session.responses import Slash
from agent_tui._system.git import run_git
from agent_tui._system.sandbox.ports import JobServers
from agent_tui.testing import Reply
from tests.support.agent import call, until
from tests.support.files import put

WAIT = call("shell", command="echo so-$((1 + 1))-far; until [ -e go ]; do sleep 0.02; done; touch b")


def write(path):
    return call("write_file", path=path, content=f"inside {path}\n")


async def test_a_finished_turn_collapses_and_the_cursor_opens_undoes_and_redoes_one_call(screen, folder):
    async with screen(write("a"), write("b"), "Both are there.", prompt="Go") as ui:
        await ui.sees("2 files changed +2", "ctrl+t review")
        assert "inside" not in ui.text and "e1" not in ui.text.partition("Go")[2]
        await ui.press("tab", "up", "up", "enter")
        await ui.sees("▌✓ Wrote b", "+ inside b", "u undo this call")
        await ui.press("u")
        await ui.sees("↺ Wrote b · undone", "partly undone")
        assert [path.name for path in folder.iterdir()] == ["a"]
        await ui.idle()
        await ui.press("r")
        await ui.sees("✓ Wrote b")
        await ui.idle()
        await ui.press("escape", "ctrl+x")
        await ui.sees("Press ctrl+x again")
        await ui.press("ctrl+x")
        await ui.sees("↺ Wrote a", "↺ Wrote b", "+2 · undone")
        assert "ctrl+t review" not in ui.text


async def test_a_message_typed_at_the_cursor_undoes_nothing(screen, folder, monkeypatch):
    monkeypatch.setattr(cursor, "SETTLE_SECONDS", 600)
    async with screen(write("a"), "It is there.", prompt="Go") as ui:
        await ui.sees("1 file changed")
        await ui.press("tab", *"use it")
        assert ui.chat.composer.text == "use it"
        assert (folder / "a").exists()


async def test_a_letter_just_before_a_paste_at_the_cursor_undoes_nothing(screen, monkeypatch):
    monkeypatch.setattr(cursor, "SETTLE_SECONDS", 600)
    async with screen(write("a"), "It is there.", prompt="Go") as ui:
        await ui.sees("1 file changed")
        await ui.press("tab", "u")
        ui.app.post_message(events.Paste("se it"))
        assert await until(lambda: ui.chat.composer.text) == "use it"


@pytest.mark.slow
async def test_a_claim_leads_to_its_evidence_by_key_and_by_click(screen, folder):
    put(folder, {"notes.txt": "first\nsecond\n"})
    async with screen(call("shell", command="echo proof"), "See notes.txt:2, e7 and e1.", prompt="Go") as ui:
        await ui.sees("e7 (not found)", "cost unknown")
        await ui.idle()
        await ui.press("tab", "up", "enter")
        await ui.sees("e1 shell echo proof")
        await ui.press("escape")
        await ui.sees("enter open e1")
        await ui.click("notes.txt:2")
        await ui.sees("second")


@pytest.mark.slow
async def test_find_shows_a_match_in_the_middle_of_a_long_output_and_counts(screen):
    command = "seq 40000 | sed -e 20000s/$/needle/ -e 20500s/$/NEEDLE/"
    async with screen(call("shell", command=command), "Printed.", prompt="Go", approve="all") as ui:
        await ui.sees("Printed.")
        await ui.press("ctrl+f", *"0needle", "enter")
        await ui.sees("20500NEEDLE", "20501", "1 of 2")
        await ui.press("enter")
        await ui.sees("20000needle", "2 of 2")


@pytest.mark.slow
async def test_a_stopped_commands_output_is_kept_and_a_running_one_goes_to_the_background(screen, monkeypatch):
    monkeypatch.setattr(JobServers, "addresses", ("http://127.0.0.1:5173",))
    async with screen(WAIT, WAIT, "It goes on.", prompt="Go", approve="all") as ui:
        await ui.sees("so-2-far")
        await ui.press("escape")
        await ui.sees("Stopped.", "so-2-far")
        await ui.idle()
        await ui.send("Again")
        await until(lambda: ui.text.count("so-2-far") == 2)
        await ui.press("ctrl+b")
        await ui.sees("It goes on.", "job j1")
        job = ui.chat.controller.session.jobs.all["j1"]
        await ui.send("/jobs")
        await ui.sees("http://127.0.0.1:5173 · j1")
        job.process.kill()
        await until(lambda: "5173 · j1" not in ui.text)


async def test_the_to_do_list_updates_in_place(screen):
    states = (["[>] parse", "[ ] print"], ["[x] parse", "[>] print"])
    first, second = (call("show", kind="checklist", items=items) for items in states)
    async with screen(first, write("a"), second, Reply("Nearly", stop="hang"), prompt="Go") as ui:
        await ui.sees("✓ parse", "● print", "2/2 print")
        assert ui.text.count("parse") == 1
        assert ui.text.index("✓ parse") < ui.text.index("Wrote a")


async def test_a_long_paste_is_a_chip_that_is_deleted_whole_or_opened(screen):
    async with screen() as ui:
        for _ in range(2):
            ui.app.post_message(events.Paste("\n".join(f"line {number}" for number in range(40))))
        await ui.sees("[Paste 1: 40 lines][Paste 2: 40 lines]")
        await ui.press("backspace", "left", "x")
        assert ui.chat.composer.text == "x[Paste 1: 40 lines]"
        await ui.press("ctrl+o", "backspace")
        assert ui.chat.composer.text.endswith("line 38\nline 3")


async def test_the_first_screen_has_branch_mode_and_sessions_and_the_mode_outlasts_the_session(agent, screen, folder):
    run_git("init", "-b", "topic", cwd=folder)
    await agent.turn("Hello.", text="An earlier question")
    await agent.close()
    async with screen() as ui:
        await ui.sees("on topic", "ask: Commands", "An earlier question", "ask first · ")
        assert "cache" not in ui.text and "$" not in ui.text
        await ui.press("shift+tab", "shift+tab")
        await ui.sees("read-only · ")
        await ui.click("An earlier question")
        await ui.sees("Hello.", "read-only · ")


async def test_the_list_of_commands_starts_on_a_harmless_one(screen, folder):
    async with screen(write("a"), "It is there.", prompt="Go") as ui:
        await ui.sees("1 file changed")
        await ui.press("ctrl+p")
        await ui.sees("❯ /diff")


@pytest.mark.slow
async def test_a_slow_slash_commands_message_waits_for_the_turn_to_end(screen, folder):
    async def later(session, argument):
        await asyncio.sleep(0)
        asked.set()
        return Send("From the command")

    asked = asyncio.Event()
    async with screen(WAIT, "First.", "Second.", prompt="Go", approve="all") as ui:
        await ui.sees("so-2-far")
        ui.chat.controller.session.slashes["later"] = Slash("later", "", "", later)
        await ui.send("/later")
        await asked.wait()
        await ui.pilot.pause()
        (folder / "go").touch()
        await ui.sees("From the command", "Second.")


async def test_keys_can_be_rebound_and_the_hints_follow(screen):
    keys = {"chat.commands": "ctrl+k", "draft.send": "ctrl+j", "draft.new_line": "enter", "panel.close": "x"}
    async with screen("Heard.", keys=keys) as ui:
        await ui.sees("ctrl+k commands", "enter new line")
        await ui.press("a", "enter", "b", "ctrl+j")
        await ui.sees("Heard.")
        await ui.press("ctrl+p", "ctrl+k")
        await ui.sees("❯ /diff")


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"chat.fnd": "f2"}, "Did you mean chat.find"),
        ({"chat.find": "control-k"}, "is no key"),
        ({"chat.find": ""}, "is no key"),
        ({"chat.find": "f"}, "could then not type"),
        ({"chat.find": "ctrl+p"}, "so is chat.commands"),
    ],
)
def test_a_mistake_in_the_keys_is_named(keys, said):
    with pytest.raises(UsageError, match=said):
        Keymap(keys)


async def test_the_users_own_command_has_their_aliases_and_the_models_has_not(screen, tmp_path, monkeypatch):
    put(tmp_path, {"user/.bashrc": "[[ $- == *i* ]] || return\necho Welcome\nalias greet='echo hello-$((1 + 1))'\n"})
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("SHELL", "bash")
    async with screen(call("shell", command="greet"), "No such command.", approve="all") as ui:
        await ui.send("!greet; exit 3")
        await ui.sees("hello-2", "exit 3")
        assert "Welcome" not in ui.text and "job control" not in ui.text
        await ui.send("Go")
        await ui.sees("exit 127")
