import io

from tests.by_hand.relay import Relay


async def test_typed_replies_drive_a_turn_and_each_message_is_shown_once(agent, folder):
    (folder / "a.txt").write_text("the content of a")
    screen = io.StringIO()
    agent.server.otherwise = Relay(io.StringIO('Looking.\n> read_file {"path": "a.txt"}\n.\nIt is a.\n.\n'), screen)
    assert (await agent.turn(text="What is here?")).text == "It is a."
    assert screen.getvalue().count("What is here?") == screen.getvalue().count("the content of a") == 1
