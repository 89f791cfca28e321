import base64

import pytest
from textual import events
from textual.events import Key

from agent_tui._system.sandbox.sandbox import abilities
from agent_tui.testing import Reply
from tests.support.agent import call, until
from tests.support.files import put

PNG = b"\x89PNG\r\n\x1a\n" + b"made up"


@pytest.mark.slow
async def test_reads_share_one_line_and_a_call_opens_to_its_details(screen, folder):
    put(folder, {"a": "alpha\n", "b": "beta\n"})
    reads = Reply(calls=[("read_file", {"path": name}) for name in ("a", "b", "missing")])
    async with screen(reads, call("delete", path="a"), "Left it.", prompt="Go") as ui:
        await ui.answer("n", "enter")
        await ui.sees("Read 2 files · a, b", "Failed: read missing", "Declined: delete a", "Left it.")
        await ui.pilot.click(offset=(5, ui.row_of("Read 2 files")))
        await ui.sees("Read a", "Read b")
        await ui.pilot.click(offset=(5, ui.row_of("Read b")))
        await ui.sees("1│beta", "a read inside the folder", "e2 has all of it")
        await ui.click("e2 has")
        await ui.sees("e2 read_file b", "1│beta")


async def test_text_is_searched_selected_copied_and_exported(screen, folder, tmp_path, monkeypatch):
    put(tmp_path, {"bin/xclip": f"#!/bin/sh\ncat > {tmp_path}/clipboard"})
    (tmp_path / "bin/xclip").chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin", prepend=":")
    monkeypatch.setenv("DISPLAY", "made-up")
    answer = "The needle is here.\n\n" + "\n\n".join(f"Part {n}." for n in range(60))
    async with screen(call("write_file", path="a", content="new\n"), answer, prompt="Go") as ui:
        await ui.sees("Part 59.")
        await ui.press("ctrl+f")
        await until(lambda: ui.app.focused.id == "find")
        await ui.press(*"NEEDLE", "enter")
        await ui.sees("The needle is here.")
        y = ui.row_of("The needle is")
        await ui.pilot.mouse_down(offset=(7, y))
        await ui.pilot.hover(offset=(12, y))
        await ui.pilot.mouse_up(offset=(12, y))
        await ui.sees("Copied.")
        assert (tmp_path / "clipboard").read_text() == "needle"
        await ui.press("escape")
        await ui.send("/export out.md")
        await ui.sees("The conversation is in")
        text = (folder / "out.md").read_text()
        assert "## You\n\nGo" in text
        assert "+new" in text and answer in text
        await ui.send("/export out.md")
        await ui.sees("File exists")


@pytest.mark.slow
async def test_every_kind_of_block_is_drawn_and_a_question_is_answered(screen, agent):
    blocks = [
        {"kind": "table", "rows": [["Item", "Left"], ["mug", 3]]}, {"kind": "pairs", "rows": [["owner", "us"]]},
        {"kind": "bars", "rows": [["big", "40 ms"], ["small", 10]]}, {"kind": "checklist", "items": ["[x] one", "two"]},
        {"kind": "diff", "diff": "--- a/f\n+++ b/f\n@@ -7 +7 @@\n-old\n+new"},
    ]  # fmt: skip
    questions = [
        call("show", kind="choice", title="Which size?", items=["small", "large"]),
        call("show", kind="pick", title="Which city?", items=[f"city {n}" for n in range(300)]),
    ]
    async with screen(Reply(calls=[("show", each) for each in blocks]), *questions, "Chosen.", prompt="Go") as ui:
        await ui.sees("mug      3", "owner  us", "small     10  " + "━" * 10 + " ", "✓ one", "○ two", "7 + new")
        await ui.answer("2")
        await ui.sees("search all 300")
        await ui.answer("enter", *"y 277", "enter")
        await ui.sees("Chosen.")
        assert "The user chose: large" in agent.sent and "The user chose: city 277" in agent.sent


async def test_a_paste_survives_editing_and_completion(screen, agent, folder):
    put(folder, {"src/shopping_cart.py": "", "other": ""})
    async with screen("Fine.") as ui:
        ui.app.post_message(events.Paste("\n".join(f"line {n}" for n in range(500))))
        await until(lambda: ui.chat.composer.text)
        await ui.press("space", "@", *"shcart")
        await ui.sees("❯ src/shopping_cart.py")
        await ui.press("enter", "enter")
        await ui.sees("Fine.", "shows the rest")
        assert "line 0\\nline 1" in agent.sent and "line 498\\nline 499 @src/shopping_cart.py" in agent.sent


async def test_history_outlasts_the_app_and_can_be_searched(screen):
    async with screen("One.", "Two.") as ui:
        for text, answer in (("rename the module", "One."), ("run the tests", "Two.")):
            await ui.send(text)
            await ui.sees(answer)
    async with screen() as ui:
        await ui.press("up")
        assert ui.chat.composer.text == "run the tests"
        await ui.press("down", "ctrl+r", *"modu", "enter")
        await until(lambda: ui.chat.composer.text == "rename the module")


async def test_a_queued_message_can_be_edited_and_sent_in_to_steer(screen, agent, folder):
    waiting = call("shell", command="until [ -f go ]; do sleep 0.02; done")
    async with screen(waiting, "Steered.", prompt="Go", approve="all") as ui:
        await ui.sees("Running")
        await ui.send("use tabs")
        await ui.sees("next: use tabs")
        await ui.press("up", "!", "enter", "ctrl+s")
        await ui.sees("steering: use tabs!")
        (folder / "go").touch()
        await ui.sees("↳ use tabs!", "Steered.")
        assert [each["role"] for each in agent.server.requests[-1]["messages"]][-2:] == ["tool", "user"]


@pytest.mark.slow
async def test_the_users_own_command_goes_through_the_ledger_and_the_model_hears_of_it(screen, agent, folder):
    put(folder, {"a": "A\n"})
    async with screen("I see.") as ui:
        await ui.send("!rm a; echo gone")
        await ui.sees("deleted 1 file", "1 file changed")
        await ui.send("/diff")
        await ui.sees("a  deleted", "- A")
        await ui.press("escape")
        await ui.send("/undo")
        await ui.sees("Undid c1.", "restored a")
        await ui.send("Well?")
        await ui.sees("I see.")
        assert "The user ran this command themselves: rm a; echo gone]\\ngone" in agent.sent


@pytest.mark.parametrize("provider", ["compatible", "anthropic", "openai", "gemini", "ollama"])
async def test_an_image_is_attached_by_path_and_a_false_one_is_refused(screen, agent, folder, provider):
    put(folder, {"my shot.png": PNG, "false.png": "text"})
    async with screen("A picture.", model=f"{provider}/scripted") as ui:
        await ui.send("See @false.png")
        await ui.sees("is not a PNG")
        assert ui.chat.composer.text == "See @false.png"
        await ui.send(f"See {folder}/my\\ shot.png, not false.png")
        await ui.sees("[image: my shot.png]", "A picture.")
        assert base64.b64encode(PNG).decode() in agent.sent


async def test_an_image_is_pasted_from_the_clipboard(screen, agent, tmp_path, monkeypatch):
    put(tmp_path, {"bin/xclip": f"#!/bin/sh\ncat {tmp_path}/clipboard", "clipboard": "only text"})
    (tmp_path / "bin/xclip").chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin", prepend=":")
    monkeypatch.setenv("DISPLAY", "made-up")
    async with screen("A picture.") as ui:
        await ui.press("ctrl+v")
        await ui.sees("No image could be read")
        put(tmp_path, {"clipboard": PNG})
        await ui.press("ctrl+v")
        await until(lambda: "pasted.png" in ui.chat.composer.text)
        await ui.press("enter")
        await ui.sees("[image: pasted.png]", "A picture.")
        assert base64.b64encode(PNG).decode() in agent.sent


async def test_reasoning_is_collapsed_until_it_is_opened_and_help_names_the_key(screen):
    thought = f"At first.\n\n{'In between. ' * 20}\n\nAt last."
    async with screen(Reply("Answered.", reasoning=thought), prompt="Go") as ui:
        await ui.sees("Thought", "Answered.")
        assert ui.text.split("\n")[ui.row_of("Thought") + 2].strip() == "Answered."
        assert "At last." not in ui.text
        await ui.press("ctrl+o")
        await ui.sees("At first.", "In between.", "At last.")
        await ui.send("/help")
        await ui.sees("ctrl+o", "Open or close all calls and thoughts")


@pytest.mark.slow
async def test_the_pickers_switch_session_model_theme_and_mode_and_rewind(screen, agent):
    async with screen("First answer.", "Second answer.", prompt="First question", model="compatible/other") as ui:
        await ui.sees("First answer.")
        await ui.idle()
        await ui.send("/clear")
        await ui.sees("A new session")
        assert "First answer." not in ui.text
        for command, query, said in (
            ("sessions", "first", "First answer."), ("model", "scripted", "The model is now compatible/scripted"),
            ("theme", "terminal", 'theme = "terminal"'), ("approve", "all", "approve all"),
        ):  # fmt: skip
            await ui.press("ctrl+p", *command, "enter")
            await until(lambda: "Type to search" in ui.text and "/redo" not in ui.text)
            await ui.press(*query, "enter")
            await ui.sees(said)
        await ui.press("shift+tab", "shift+tab")
        await ui.sees("undoable · ")
        await ui.send("/rewind")
        await ui.press("enter")
        await ui.sees("Only the files")
        await ui.press("enter")
        await until(lambda: ui.chat.composer.text == "First question" and "First answer." not in ui.text)


async def test_breakdowns_review_and_init(screen, agent):
    replies = [call("write_file", path="a", content="x"), "Made.", "Reviewed.", "Drafted."]
    async with screen(
        *replies, prompt="Go", prices={"scripted": {"input": 1000, "output": 5000}}, size=(200, 50)
    ) as ui:
        await ui.sees("Made.", "Changed", "+ a")
        for command, said in (
            ("/context", ["Context: 120 tokens", "results of write_file"]),
            ("/cost", ["output       $0.20", "$0.40 in all"]),
            ("/review", ["this session's changes to a", "Reviewed."]), ("/init", ["AGENTS.md", "Drafted."]),
        ):  # fmt: skip
            await ui.send(command)
            await ui.sees(*said)


@pytest.mark.skipif(not abilities(None).namespaces, reason="no user namespaces here")
@pytest.mark.slow
async def test_a_card_fills_in_with_its_preview_and_its_diff_is_one_key_away(screen, folder):
    put(folder, {"notes": "only copy\n"})
    async with screen(call("shell", command="rm n*"), prompt="Go", size=(80, 24)) as ui:
        await ui.sees("Preview: deletes 1 file, 1 not in git", "! deletes notes (not in git)", "can be undone")
        await ui.answer("d")
        await ui.sees("- only copy")


def burst(ui, *keys):
    for key in keys:
        ui.app.post_message(Key(key, key if len(key) == 1 else None))


async def test_editing_keys_keep_their_place_in_a_burst(screen, agent):
    async with screen("Heard.") as ui:
        burst(ui, *"old", "ctrl+u", *"bd", "left", "c", "home", "a", "end", *"ex", "backspace", "enter")
        await ui.sees("Heard.")
        assert agent.server.requests[0]["messages"][-1]["content"] == "abcde"
        await ui.press("ctrl+p")
        await ui.sees("Type to search")
        burst(ui, *"zz", "ctrl+u", *"cosz", "backspace", "t")
        await ui.sees("❯ /cost")


async def test_steering_takes_the_letters_that_came_just_before_its_key(screen, agent):
    async with screen("Heard.") as ui:
        burst(ui, *"quickly", "ctrl+s")
        await ui.sees("Heard.")
        assert agent.server.requests[0]["messages"][-1]["content"] == "quickly"


@pytest.mark.slow
async def test_on_a_small_screen_help_opens_at_its_top_and_has_every_command_under_a_topic(screen):
    async with screen(size=(80, 24)) as ui:
        await ui.send("/help")
        await ui.sees("Send; during a turn", "(twice) leave")
        await ui.press("end")
        await ui.sees("The program", "/quit")
        assert "Your own" not in ui.text


async def test_the_palette_leaves_a_command_that_needs_an_argument_to_be_finished(screen):
    async with screen() as ui:
        await ui.press(*"make", "ctrl+p", *"until", "enter")
        await ui.sees("❯ /until make", "/until COMMAND")
