import asyncio

import pytest
from textual.events import Key

from agent_tui._frontends.tui.chat import card
from agent_tui._protocol.events import Card, Preview
from tests.support.agent import call, until
from tests.support.files import put

TOUCH = call("shell", command="touch made")


async def test_keys_typed_as_a_card_appears_become_a_draft(screen, folder, monkeypatch):
    monkeypatch.setattr(card, "PAUSE_SECONDS", 600)
    async with screen(TOUCH, prompt="Go") as ui:
        await ui.sees("y approve")
        await ui.press("y", "a", "y")
        await ui.sees("your draft is kept")
        assert ui.chat.composer.text == "yay"
        assert ui.chat.card.card


async def test_a_word_that_starts_with_an_answer_key_is_no_answer(screen, monkeypatch):
    monkeypatch.setattr(card, "SETTLE_SECONDS", 600)
    async with screen(TOUCH, prompt="Go") as ui:
        await ui.answer("enter", "a", "n", "d")
        assert ui.chat.composer.text == "and"
        assert ui.chat.card.card


@pytest.mark.slow
async def test_a_card_leaves_the_focus_and_the_cursor_with_a_draft(screen, folder):
    async with screen(TOUCH, "Made it.") as ui:
        ui.chat.composer.load_text("draft")
        ui.chat.composer.move_cursor((0, 2))
        ui.chat.outbox.submit("Go")
        await ui.answer("y")
        assert not (folder / "made").exists()
        await ui.press("tab", "y")
        await ui.sees("Made it.")
        await ui.press("!")
        assert ui.chat.composer.text == "dry!aft"


@pytest.mark.slow
async def test_a_card_shows_control_characters_and_says_when_there_is_more(screen):
    command = "echo safe\x1b[2K\r\u202e; touch [/b]" + "\necho" * 60 + "\ntouch last"
    async with screen(call("shell", command=command), prompt="Go", size=(80, 24)) as ui:
        await ui.sees("echo safe\\x1b[2K\\r\\u202e; touch [/b]", "more lines", "y approve", "cost unknown")
        await ui.press(*["down"] * 21)
        await ui.sees("touch last")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "rule"), [("a", "shell(touch *)  this session"), (["s", "p", "enter"], "shell(touch made)  this project")]
)
async def test_a_granted_rule_is_shown_listed_and_revoked(screen, keys, rule):
    async with screen(TOUCH, "One.", TOUCH, "Two.", TOUCH, prompt="Go") as ui:
        await ui.sees("Trust  ")
        await ui.answer(*keys)
        await ui.sees("One.")
        await ui.send("Again")
        await ui.sees("Two.")
        await ui.send("/rules")
        await ui.sees(rule)
        await ui.press("d", "escape")
        await ui.send("Once more")
        await ui.sees("y approve")


async def test_reaching_a_cap_offers_a_top_up(screen):
    async with screen(call("list_files"), "Finished.", prompt="Go", max_steps=1) as ui:
        await ui.sees("Out of steps.", "Go on with 1 step more?")
        assert ui.text.count("reached its cap") == 1
        await ui.answer("y")
        await ui.sees("Finished.")


async def test_a_projects_settings_are_shown_before_they_are_trusted(screen, folder):
    put(folder, {".agent-tui/settings.toml": 'approve = "all"'})
    async with screen("Hello.", prompt="Hi") as ui:
        await ui.sees("ignored until you trust", "Hello.")
        await ui.idle()
        await ui.sees("`agent-tui trust`, or /trust", "in the app")
        await ui.send("/trust")
        await ui.sees('approve = "all"')
        await ui.answer("y")
        await until(lambda: ui.chat.controller.session and ui.chat.controller.session.config.settings.approve == "all")
        await ui.sees("approve all", "Hello.")


async def test_saving_a_rule_waits_for_enter_and_backspace_takes_a_yes_back(screen, monkeypatch):
    async with screen(TOUCH, prompt="Go") as ui:
        await ui.answer("p")
        await asyncio.sleep(2 * card.SETTLE_SECONDS)
        await ui.sees("saves this rule")
        monkeypatch.setattr(card, "SETTLE_SECONDS", 600)
        await ui.press("backspace", "a", "backspace", "enter")
        assert ui.chat.card.card


@pytest.mark.slow
async def test_a_sentence_that_starts_with_n_reaches_the_model_whole(screen, agent, monkeypatch):
    monkeypatch.setattr(card, "SETTLE_SECONDS", 600)
    async with screen(TOUCH, "Fine.", prompt="Go") as ui:
        await ui.answer(*"no!", "enter")
        await ui.sees("Fine.")
        assert "Their note: no!" in agent.sent


@pytest.mark.parametrize("size", [(80, 16), (60, 12), (40, 10)])
async def test_a_small_terminal_shows_the_command_the_keys_and_the_meter(screen, size):
    async with screen(TOUCH, prompt="Go", size=size) as ui:
        await ui.sees("touch made", "y approve", "n decline", "cost unknown")


@pytest.mark.slow
async def test_a_note_keeps_the_letters_that_came_before_it_had_the_focus(agent, screen, folder):
    async with screen(call("shell", command="touch a"), "Fine.", prompt="Go") as ui:
        await ui.answer()
        for letter in "nI st":
            ui.chat.card.on_key(Key(letter, letter))
        await ui.pilot.pause()
        await ui.press(*"ilx", "backspace", "l", "enter")
        await ui.sees("Fine.")
    assert agent.server.requests[-1]["messages"][-1]["content"].endswith("note: I still")


async def test_a_question_that_a_message_passes_over_leaves_a_line(screen, folder):
    put(folder, {".agent-tui/settings.toml": 'approve = "all"'})
    async with screen("Hello.") as ui:
        await ui.sees("ignored until you trust")
        await ui.send("/trust")
        await ui.sees('approve = "all"')
        await ui.press(*"Hi", "enter")
        await ui.sees("“Trust this project's settings?” got no answer", "Hello.")
        assert ui.chat.controller.session.config.settings.approve == "ask"


@pytest.mark.slow
@pytest.mark.parametrize("size", [(80, 24), (120, 40)])
async def test_what_would_be_lost_stays_above_a_long_command_and_the_keys_stay_in_view(screen, size):
    lines = ((True, "deletes draft.md"), *((False, f"deletes old/{number}") for number in range(20)))
    long = Card(
        "long",
        "Run this command?",
        "It deletes files. " * 6,
        command="\n".join(f"echo {number}" for number in range(34)),
        undo="Some of it cannot be undone.",
        where="In the sandbox.",
        consequence="permanent",
        preview=Preview("complete", "deletes 21 files", lines),
    )
    async with screen(size=size) as ui:
        ui.chat.card.open(long, print)
        await ui.sees("▲ PERMANENT", "┃", "! deletes draft.md", "more, listed below", "y approve", "ask first")
        await ui.sees("echo 0")  # the body gets its height a frame later
        assert ui.text.index("draft.md") < ui.text.index("echo 0")
        await ui.press(*["down"] * 18)
        await ui.sees("! deletes draft.md", "deletes old/19")


async def test_lines_of_a_card_are_unticked_by_key_and_by_click(screen):
    answers = []
    async with screen() as ui:
        ui.chat.card.open(Card("own", "Undo these?", "", detail="x", ticks=("one", "two", "three")), answers.append)
        await ui.answer("down", "space")
        await ui.sees("[ ] two")
        await ui.click("three")
        await ui.press("y")
        await until(lambda: answers)
    assert answers[0].unticked == (1, 2)


@pytest.mark.parametrize("above", [{"command": "npm install"}, {"detail": "1. npm install\n"}])
async def test_only_a_click_on_an_option_chooses_it(screen, above):
    answers = []
    async with screen() as ui:
        ui.chat.card.open(Card("own", "Go on?", "", options=("Once", "Always"), **above), answers.append)
        await ui.sees("npm install", "Always")
        await ui.click("npm install")
        assert not answers
        await ui.click("Once")
        await until(lambda: answers)
    assert [answer.note for answer in answers] == ["Once"]


async def test_a_queued_message_that_is_taken_back_while_a_card_waits_leaves_the_status_line(screen):
    async with screen(TOUCH, prompt="Go", preview=False) as ui:
        await ui.sees("y approve")
        await ui.press("tab", *"later", "enter")
        await ui.sees("next: later")
        await ui.press("up")
        await ui.sees("❯ later")
        assert "next: later" not in ui.text
