import json

import pytest

from agent_tui._agent.json_answers import json_in
from agent_tui._features.checks.judges import Judgement, by_predicate
from agent_tui._features.checks.refine import refine
from agent_tui._protocol.events import ProgressView
from agent_tui.testing import Reply
from tests.support.agent import call
from tests.support.command import command, model

YES = '{"status": "satisfied"}'
SLOPPY = '{"status": "Needs revision", "critique": ["No title.", "Too long."]}'
NO = 'I looked.\n```json\n{"status": "needs_revision", "critique": "It has no title."}\n```'


async def test_a_rubric_is_graded_afresh_on_answer_and_diff_and_billed(agent, server):
    await agent.turn("Noted.", text="My cat is called Tom.")
    replies = call("write_file", path="a.md", content="body"), "Written.", NO, "# Title", YES
    done = await agent.slash("/refine --rubric 'Has a title' Write a note.", *replies)
    assert (done.stop, done.text, done.usage.total) == ("end", "# Title", 600)
    grading = server.requests[3]
    assert len(grading["messages"]) == 2 and not grading.get("tools")
    text = json.dumps(grading)
    assert "Tom" not in text and "Has a title" in text and "+body" in text
    assert "It has no title." in json.dumps(server.requests[4])
    assert [row.state for row in agent.all(ProgressView)[-1].rows] == ["failed", "done"]


@pytest.mark.parametrize(
    "verdict",
    ["Looks good, pass!", '{"status": "great"}', f"{YES} {NO}", Reply(YES, stop="max_tokens"), Reply("no", status=400)],
)
async def test_a_judge_that_answers_nonsense_is_broken_and_the_worker_is_not_asked_again(agent, server, verdict):
    done = await agent.slash("/refine Write a note.", "A note.", verdict)
    assert (done.stop, done.text, len(server.requests)) == ("error", "A note.", 2) and "judge is broken" in done.detail


async def test_a_critic_exercises_the_result_but_has_no_tool_that_writes(agent, server, folder):
    (folder / "a.txt").write_text("the real content")
    done = await agent.slash("/refine --critic Say it.", "Said.", call("read_file", path="a.txt"), YES)
    assert (done.stop, done.usage.total) == ("end", 360) and "the real content" in agent.sent
    assert "write_file" not in {each["function"]["name"] for each in server.requests[-1]["tools"]}


async def test_rounds_are_bounded_and_failed_is_final(agent, server):
    assert (await agent.slash("/refine --rounds 2 Write.", "a", NO, "b", SLOPPY)).stop == "max_steps"
    assert (await agent.slash("/refine Write.", "a", '{"status": "failed", "critique": null}')).stop == "stuck"
    assert len(server.requests) == 6


async def test_a_budget_that_is_spent_before_the_judge_halts_and_offers_a_top_up(agent):
    await agent.open(max_tokens=100)
    assert (await agent.slash("/refine Write.", "a")).stop == "budget"
    assert (agent.all(ProgressView)[-1].summary, agent.cards[0].id) == ("HALT after 1 round", "top-up")


async def test_the_last_answer_can_be_judged_by_itself(agent):
    await agent.turn("Paris.", text="The capital of France?")
    done = await agent.slash("/judge Is brief", NO)
    assert done.stop == "stuck" and "It has no title." in done.text and "Paris." in agent.sent


@pytest.mark.parametrize("predicate", [lambda _: 1 / 0, lambda _: None, lambda _: 1, lambda _: ""])
async def test_a_predicate_that_throws_or_returns_nonsense_is_broken(predicate):
    async def generate(_):
        return "work"

    refined = await refine("goal", generate, by_predicate(predicate), 3)
    assert (refined.status, refined.result, refined.rounds) == ("broken", "work", 1)


@pytest.mark.parametrize("text", [f"<think>{NO}</think>{YES}", f"[1] {{oops}} {YES}", f"{YES}\n{YES}"])
def test_json_is_found_among_other_things(text):
    assert json_in(text, Judgement).status == "satisfied"


@pytest.mark.slow
def test_the_refine_command_judges_by_a_pattern_without_tokens(folder, server):
    server.add("forty-two", "42")
    ran = command(folder, "refine", "The answer?", "--matches", r"^\d+$", *model(server))
    assert ran.returncode == 0 and ran.out.endswith("42\n") and len(server.requests) == 2
