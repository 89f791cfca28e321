import pytest
from textual import events

from agent_tui._config.settings import Start, load_config
from agent_tui.testing import Reply
from tests.support.agent import call, until


@pytest.mark.parametrize("size", [(80, 24), (160, 40)])
async def test_the_meter_shows_every_class_the_context_and_both_costs(screen, size):
    usage = {"input": 1200, "cache_read": 45_000, "cache_write": 3000, "output": 800}
    replies = Reply("One.", usage=usage), Reply("Two.", usage=usage)
    prices = {"scripted": {"input": 10, "output": 10}}
    async with screen(*replies, prompt="Go", size=size, prices=prices, context_window=200_000) as ui:
        await ui.send("Again")
        await ui.sees("in 2.4k  cache read 90.0k (91%)  cache write 6.0k  out 1.6k", "25%", "turn $0.50  session $1.00")


async def test_a_wrong_key_is_one_message_and_the_typed_text_comes_back(screen):
    async with screen(Reply("bad key", status=401), "Hello.", prompt="My long message") as ui:
        await ui.sees("wants a key", "/setup")
        assert ui.chat.composer.text == "My long message"
        await ui.press("enter")
        await ui.sees("Hello.")


async def test_what_was_typed_ahead_comes_back_when_the_turn_is_stopped(screen):
    async with screen(Reply("Thinking aloud", stop="hang"), prompt="Go") as ui:
        await ui.sees("Thinking aloud")
        await ui.send("And then this")
        await ui.sees("next: And then this")
        await ui.press("escape")
        await ui.sees("Stopped.")
        assert ui.chat.composer.text == "And then this"


async def test_a_resumed_session_shows_what_happened(agent, screen):
    await agent.turn(call("write_file", path="a.txt", content="x"), "Written.", text="Make it")
    await agent.undo()
    await agent.close()
    async with screen(start=Start(latest=True)) as ui:
        await ui.sees("Make it", "Wrote a.txt", "Written.", "Undid c1", "in 200")


async def test_the_view_follows_only_while_it_is_at_the_end(screen):
    async with screen("\n\n".join(f"Part {n}." for n in range(60)), "Later.", prompt="Go") as ui:
        await ui.sees("Part 59.")
        await ui.idle()
        await ui.press("pageup")
        top = ui.chat.transcript.view.top
        ui.chat.outbox.submit("More")
        await until(lambda: ui.chat.transcript.transcript_model.last_answer() == "Later.")
        await ui.sees("more below")
        assert ui.chat.transcript.view.top == top
        await ui.press("pagedown", "pagedown")
        await ui.sees("Later.")


async def test_commands_complete_and_a_path_is_no_command(screen, server):
    async with screen("It is a file.") as ui:
        await ui.idle()
        await ui.press("slash", "r", "e")
        await ui.sees("Bring back what was undone")
        await ui.press("tab", "enter")
        await ui.sees("Nothing to redo.")
        await ui.send("/udno")
        await ui.sees("Did you mean /undo?")
        await ui.send("/etc/hosts is what?")
        await ui.sees("It is a file.")


async def test_a_paste_loses_its_control_codes(screen):
    async with screen() as ui:
        ui.app.post_message(events.Paste("\x1b[31mred\x1b[0m\r\nnext"))
        await until(lambda: ui.chat.composer.text)
        assert ui.chat.composer.text == "red\nnext"


async def test_with_no_model_the_set_up_screen_takes_an_address_and_keeps_the_message(screen, home, folder, server):
    async with screen("Connected and well.", prompt="My message", config=load_config(home, folder)) as ui:
        await ui.sees("Enter an API key", "Open the demo")
        await ui.press("down", "enter", "enter")
        await ui.sees("Enter the server's address")
        ui.app.focused.value = server.url
        await ui.press("enter")
        await ui.sees("Connected to compatible/scripted", "My message")
        await ui.press("enter")
        await ui.sees("Connected and well.")


@pytest.mark.slow
async def test_the_set_up_screen_opens_the_demo(screen, home, folder):
    async with screen(config=load_config(home, folder)) as ui:
        await ui.sees("Open the demo")
        await ui.press("down", "down", "enter")
        await ui.sees("This is the demo", "demo (recorded replies)")


@pytest.mark.slow
async def test_setting_up_a_model_leaves_the_demo_for_a_new_session(screen, home, folder, server):
    async with screen("A real answer.", config=load_config(home, folder)) as ui:
        await ui.sees("Open the demo")
        await ui.press("down", "down", "enter")
        await ui.sees("This is the demo")
        await ui.send("!echo ran-$((1 + 1))")
        await ui.sees("ran-2")
        await ui.idle()
        await ui.send("/setup")
        await ui.sees("Enter an address")
        await ui.press("down", "enter")
        ui.app.focused.value = server.url
        await ui.press("enter")
        await ui.sees("Connected to compatible/scripted")
        await ui.send("Hello.")
        await ui.sees("A real answer.")


async def test_a_session_that_is_open_elsewhere_leads_back_to_the_last_one(agent, screen):
    await agent.turn("Elsewhere.")
    async with screen("The word is heron.", prompt="Go") as ui:
        await ui.sees("heron")
        await ui.idle()
        await ui.send(f"/sessions {agent.session.id}")
        await ui.sees("✗ ", "heron")
        await until(lambda: ui.chat.is_connected)


async def test_the_set_up_screen_says_how_to_get_a_local_server_and_asks_before_a_download(
    screen, home, folder, monkeypatch
):
    from agent_tui._providers import local

    monkeypatch.setattr(local, "installed", list)
    async with screen(config=load_config(home, folder)) as ui:
        await ui.sees("Run a local model")
        await ui.press("down", "down", "down", "enter")
        await ui.sees("This gets one")
        monkeypatch.setattr(local, "installed", lambda: ["ollama"])
        await ui.press("enter")
        await ui.sees("qwen3:8b is downloaded from ollama.com", "download and start")


async def test_a_retry_counts_down(screen):
    async with screen(Reply("Slow down", status=429, headers={"retry-after": "60"}), prompt="Go") as ui:
        await ui.sees("Trying again in 5", "Slow down")
