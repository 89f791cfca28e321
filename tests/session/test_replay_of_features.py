import pytest

from agent_tui._protocol.messages import Image
from agent_tui._session.replay import export, replay
from agent_tui.testing import Reply
from tests.support.agent import call
from tests.support.harness_examples import PYTHON_LOOP

WRITE = call("write_file", path="a", content="a")


async def replayed(agent, tmp_path, **changes):
    (tmp_path / "session.jsonl").write_text("\n".join(export(agent.session.store)))
    return await replay(tmp_path / "session.jsonl", **changes)


@pytest.mark.parametrize(
    ("command", "replies", "stop"),
    [
        ("/until test -f a\nMake it.", ["Not yet.", WRITE, "There."], "end"),
        ("/until --laps 2 false", [WRITE, "One.", "Two."], "max_steps"),
        ("/until true", [], "end"),
        ("/refine --matches ^Yes Say yes.", ["No.", "Yes."], "end"),
        ("/delegate Look around.", [call("list_files"), "Nothing."], "end"),
        ("/memory add It is so.", [], "end"),
    ],
)
async def test_a_features_turn_replays_as_recorded(agent, tmp_path, command, replies, stop):
    await agent.slash(command, *replies)
    await agent.turn(call("list_files"), "Then this.")
    result = await replayed(agent, tmp_path)
    assert (result.differences, [turn.stop for turn in result.turns]) == ([], [stop, "end"])


async def test_a_plan_replays_as_recorded(agent, tmp_path):
    await agent.open()
    agent.server.otherwise = call("list_files")
    done = await agent.slash("/plan --yes --retries 0 run Tidy\n1. Look around", "Looked.", "Looked.")
    result = await replayed(agent, tmp_path)
    assert (result.differences, result.turns[0].stop) == ([], done.stop)


async def test_a_harnesss_turn_replays_as_recorded(agent, tmp_path):
    await agent.open(harness=PYTHON_LOOP)
    await agent.turn(WRITE, "Written.")
    result = await replayed(agent, tmp_path)
    assert (result.differences, result.turns[0].calls) == ([], ["write_file"])


async def test_a_change_of_the_loop_still_shows_within_a_lap(agent, tmp_path):
    await agent.slash("/until test -f a\nMake it.", "Let me read it first:", WRITE, "There.")
    assert (await replayed(agent, tmp_path)).differences == []
    assert (await replayed(agent, tmp_path, detectors=False)).differences


async def test_an_export_has_no_image_from_a_tool_and_no_signature_of_a_child(agent):
    image = Image("a.png", "image/png", "iVBORw0KGgo=")
    await agent.open(model="anthropic/scripted")
    await agent.slash("/delegate Look around.", Reply("Nothing.", reasoning="Hm."))
    agent.session.context.note("A screenshot.", (image,))
    exported = "\n".join(export(agent.session.store))
    assert "A screenshot." in exported and "Hm." in exported
    assert [each for each in (image.data, "signed-") if each in exported] == []
