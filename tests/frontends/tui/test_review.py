import threading
from contextlib import nullcontext

import pytest

from agent_tui.testing import Reply
from tests.support.agent import call, until
from tests.support.command import PROGRAM, model
from tests.support.files import put, repository, tree
from tests.support.terminal import Terminal

BODY = "".join(f"value_{n} = {n}\n" for n in range(1, 41))
TWO_HUNKS = "sed -i 's/^value_5 = 5/value_5 = 500/; s/^value_30 = 30/value_30 = 3000/'"


def shell(command):
    return call("shell", command=command)


async def click(ui, text, **options):
    y = ui.row_of(text)
    await ui.pilot.click(offset=(ui.text.split("\n")[y].index(text), y), **options)


async def review(ui, argument=""):
    await ui.sees("Done.")
    await ui.idle()
    await ui.send(f"/diff {argument}".strip())
    await ui.sees("viewed")


def test_13_files_are_reviewed_a_hunk_taken_back_a_line_commented_on_and_a_claim_traced_at_80x24(server, folder):
    names = [f"src/shop/part_{n:02}.py" for n in range(13)]
    repository(folder, dict.fromkeys(names, BODY))
    check = "seq 200; echo 'FAIL test_rounding: 499 is not 500'; seq 200; exit 1"
    server.add(shell(f"{TWO_HUNKS} src/shop/*.py"), shell(check), "Scaled.", "Noted. One check still fails (e2).")
    with Terminal([*PROGRAM, *model(server), "--approve", "all", "Scale the values"], folder, (80, 24)) as app:
        app.wait_for("Scaled.")
        app.type("/diff\r")
        app.wait_for("13 files +26 −26", "0 of 13 viewed", "5 + value_5 = 500", "hunk 1 of 2")
        app.type("]]]u")  # in one burst
        app.wait_for("13 files +25 −25")
        assert (folder / names[1]).read_text() == BODY.replace("= 5\n", "= 500\n")
        app.type("cIs 500 in cents?\r")
        app.wait_for("↳ Is 500 in cents?")
        app.type("{" + "]" * 23)
        app.wait_for("13 of 13 viewed", "part_12.py")
        app.type("q")
        app.wait_for(f"{names[2]}:5", "Is 500 in cents?")
        app.type("\r")
        app.wait_until(lambda: "cost unknown" in app.text.partition("still fails (e2).")[2].partition("─")[0])
        assert f"{names[2]}:5\n> value_5 = 500\nIs 500 in cents?" in server.requests[-1]["messages"][-1]["content"]
        app.type("\t")
        app.wait_for("esc back")
        app.type("\x1b[A")  # from the receipt up to the link
        app.wait_for("enter ")
        app.type("\r")
        app.wait_for("201 FAIL test_rounding")
        assert "What the model saw" not in app.text


@pytest.mark.slow
async def test_hunks_and_files_are_taken_back_around_the_users_edit_and_redone(screen, folder):
    put(folder, {"a.py": BODY, "b.py": BODY})
    command = f"{TWO_HUNKS} a.py b.py; mkdir new; echo hello > new/c.txt"
    async with screen(shell(command), "Done.", prompt="Go", approve="all") as ui:
        await review(ui)
        changed = (folder / "a.py").read_text()
        put(folder, {"a.py": changed.replace("value_18", "mine")})
        after = tree(folder)
        await ui.press("u")
        await ui.sees("3 files +4 −3", "30 + value_30 = 3000")
        assert (folder / "a.py").read_text() == BODY.replace("= 30\n", "= 3000\n").replace("value_18", "mine")
        await ui.press("right", "U")
        await ui.sees("2 files +2 −1")
        assert (folder / "b.py").read_text() == BODY
        await ui.press("u")
        await ui.sees("1 file +1 −1")
        assert not (folder / "new").exists()
        for figures in ("2 files +2 −1", "3 files +4 −3", "3 files +5 −4"):
            await ui.press("r")
            await ui.sees(figures)
        assert tree(folder) == after


@pytest.mark.slow
async def test_a_hunk_that_the_user_has_edited_since_leads_to_its_card(screen, folder):
    put(folder, {"a.py": BODY})
    async with screen(shell(f"{TWO_HUNKS} a.py"), "Done.", prompt="Go", approve="all") as ui:
        await review(ui)
        mine = (folder / "a.py").read_text().replace("500", "501")
        put(folder, {"a.py": mine})
        await ui.press("u")
        await ui.sees("anyway?")
        await ui.answer("n")
        assert (folder / "a.py").read_text() == mine


@pytest.mark.slow
async def test_source_comes_first_and_a_dependency_tree_takes_one_row_that_opens(screen, folder):
    repository(folder, {"z.py": BODY, "build/own.py": BODY})
    command = (
        f"{TWO_HUNKS} z.py build/own.py; mkdir -p .venv/lib; for n in $(seq 30); do echo x > .venv/lib/m$n.py; done"
    )
    async with screen(shell(command), "Done.", prompt="Go", approve="all") as ui:
        await review(ui)
        await ui.sees("2 files +4 −4", "30 files")
        assert ui.row_of("M build/own.py") < ui.row_of("M z.py") < ui.row_of("▸ .venv/")
        assert "m1.py" not in ui.text
        await ui.press("G", "u")
        await ui.sees("This is no hunk")
        await ui.press("enter")
        await ui.sees("30 files +30", ".venv/lib/m1.py")


@pytest.mark.slow
async def test_a_path_the_turn_a_search_and_the_mouse_each_lead_to_their_hunk(screen, folder):
    put(folder, {"a.py": BODY, "lib/b.py": BODY})
    replies = (shell(f"{TWO_HUNKS} a.py"), "First.", shell(f"{TWO_HUNKS} lib/b.py"), "Done.")
    async with screen(*replies, prompt="One", approve="all", size=(170, 14)) as ui:
        await ui.send("Two")
        await ui.sees("Done.")
        await ui.idle()
        await ui.send("/diff nothing.py")
        await ui.sees("changed in nothing.py is still in place")
        await ui.send("/diff ./lib/b.py:30")
        await ui.sees("hunk 2 of 2", "1 of 1")
        assert "30 + value_30 = 3000" in ui.text.split("\n")[ui.row_of("30 - value_30")]  # two columns
        await ui.press("escape")
        await ui.send("/diff")
        await ui.sees("1 of 2 ", "hunk 1 of 2")
        await ui.press("slash", *"3000", "enter", "n")
        await ui.sees("Match 2 of 2", "─ lib/b.py", "hunk 2 of 2")
        await click(ui, "M a.py")
        await ui.sees("─ a.py", "hunk 1 of 2")
        await click(ui, "] [")
        await ui.sees("hunk 2 of 2")
        await ui.press("s")
        await ui.sees("─ lib/b.py", "1 of 1")


@pytest.mark.slow
async def test_the_editor_and_the_call_are_reached_from_a_line(screen, folder, tmp_path, monkeypatch):
    put(folder, {"a.py": BODY})
    edits = [("edit_file", {"path": "a.py", "old_string": f"= {n}\n", "new_string": f"= -{n}\n"}) for n in (5, 30)]
    async with screen(call("read_file", path="a.py"), Reply(calls=edits), "Done.", prompt="Go") as ui:
        await review(ui)
        put(tmp_path, {"editor": f'echo "$@" > {tmp_path}/opened'})
        monkeypatch.setenv("EDITOR", f"sh {tmp_path}/editor")
        monkeypatch.setattr(ui.app, "suspend", nullcontext)
        await ui.press("]", "e")
        assert (tmp_path / "opened").read_text() == f"+30 {folder}/a.py\n"
        await ui.press("[", "o")
        await until(lambda: ui.app.screen is ui.chat)
        await ui.sees("value_5 = -5")


@pytest.mark.slow
@pytest.mark.parametrize("size", [(20, 6), (80, 24)])
async def test_no_key_ends_the_app_whatever_was_changed(screen, folder, size):
    put(folder, {"moved": BODY, "tool": "x", "crlf": "a\r\nb\r\n", "gone": "漢" * 3000})
    command = (
        r"mv moved '[b]old'; chmod +x tool; printf '\0\1' > bin; ln -s tool link; mkdir empty; touch blank; rm gone; "
        r"printf 'a\r\n\033[2Jc' > crlf; echo x > $'new\nline\xff'"
    )
    async with screen(shell(command), "Done.", prompt="Go", approve="all", size=size) as ui:
        await until(lambda: ui.chat.controller.opened.store.effects)
        await ui.idle()
        for view in ("/diff", "/ledger"):
            await ui.send(view)
            await until(lambda: ui.app.screen is not ui.chat)
            await ui.press(*"w]]]]]v}n[{Gbg?", "tab", "space", "enter", "escape")
        assert ui.app.crash is None


@pytest.mark.slow
async def test_a_card_that_comes_while_a_panel_is_open_gets_a_banner_and_no_key(screen, agent, folder):
    put(folder, {"a": "A\n"})
    opened = threading.Event()
    replies = (call("write_file", path="b", content="B\n"), lambda _: opened.wait() and call("delete", path="a"))
    async with screen(*replies, prompt="Go", approve="ask") as ui:
        await until(lambda: (folder / "b").exists() and len(agent.server.requests) == 2)
        await ui.send("/diff")
        await ui.sees("viewed")
        opened.set()
        await ui.sees("A card is waiting")
        await ui.press("y", "u")
        await ui.sees("Wait for the turn")
        assert sorted(tree(folder)) == ["a", "b"]


async def test_a_key_that_is_rebound_acts_and_is_shown(screen, folder):
    write = call("write_file", path="a", content="A\n")
    async with screen(write, "Done.", prompt="Go", keys={"panel.undo": "x"}) as ui:
        await review(ui)
        await ui.press("u")
        await ui.sees("x U take back")
        assert (folder / "a").exists()
        await ui.press("x")
        await until(lambda: not (folder / "a").exists())
