"""Splitting, checking, merging and verifying, and what is said when any of them fails."""

import json

import pytest

from agent_tui._protocol.commands import Cancel
from agent_tui._protocol.events import Done, ProgressView, ToolResult
from agent_tui._session.slash import run_slash
from agent_tui.testing import Reply
from tests.support.agent import call, until
from tests.support.command import command, model
from tests.support.workers import Team, gaps, recursed

DEAD = Reply("No such thing", status=400)
SPLITS = {"Paint it": [call("split", tasks=["Do red", "Do blue"]), "All painted."]}


async def test_one_agents_answer_is_not_called_verified_unless_much_is_at_stake(agent, server):
    team = Team(server)
    result = await recursed(agent)
    assert (result.answer, result.verified, team.names) == ("Finished: Paint it", False, ["Paint it"])
    assert "Not verified" in agent.all(Done)[-1].text
    assert (await recursed(agent, "Fix the production outage")).verified


async def test_the_model_splits_down_to_the_depth_limit_with_persona_and_context_where_they_belong(agent, server):
    deeper = {"Do red": [call("split", tasks=["Do pink"]), "Red."]}
    team = Team(server, SPLITS | deeper)
    result = await recursed(agent, persona="Be grumpy.", context="It is a shed.")
    assert (result.answer, result.verified, result.agents) == ("All painted.", True, 4)
    (leaf,) = team.of("Do pink")
    (verifier,) = team.of("verifier")
    assert "grumpy" in json.loads(leaf)["messages"][0]["content"] and "shed" in leaf and '"split"' not in leaf
    assert "shed" in verifier and "grumpy" not in verifier and "Finished: Do blue" in team.of("Paint it")[1]
    assert [row.depth for row in agent.all(ProgressView)[-1].rows] == [0, 1, 2, 1]
    assert agent.all(Done)[-1].usage.total == 120 * len(server.requests)


@pytest.mark.parametrize("death", [DEAD, "FAILED: no brush", Reply("Half", stop="max_tokens")])
async def test_a_dead_worker_is_named_whatever_its_parent_claims_and_a_rerun_does_only_that(agent, server, death):
    Team(server, SPLITS | {"Do red": [death]})
    result = await recursed(agent)
    assert (result.answer, result.best, gaps(result)) == (None, "All painted.", {"Do red": "worker"})
    done = agent.all(Done)[-1]
    assert done.stop == "error" and done.text.startswith("**Incomplete")
    await agent.open()
    team = Team(server, SPLITS)
    assert (await recursed(agent)).verified and team.names == ["Do red", "Paint it", "verifier"]


async def test_a_part_that_succeeds_on_a_second_try_is_not_missing(agent, server):
    tries = iter([DEAD, "Red."])
    again = [call("split", tasks=["Do red"])] * 2 + ["Painted."]
    Team(server, {"Paint it": again, "Do red": [lambda _: next(tries)]})
    assert (await recursed(agent)).answer == "Painted."


@pytest.mark.parametrize(
    ("synthesis", "answer"),
    [("merge", "Merged."), ("concat", "## Do red\n\nFinished: Do red\n\n## Do blue"), (max, "Finished: Do red")],
)
async def test_a_forced_fan_out_follows_its_plan(agent, server, synthesis, answer):
    team = Team(server)
    result = await recursed(agent, count=3, synthesis=synthesis)
    assert result.answer.startswith(answer) and result.verified and not result.notes
    assert "array of 3 steps" in team.of("planner")[0] and "Finished: Do red" in team.of("Do mix")[0]


async def test_a_failed_part_stops_only_its_dependants_and_nothing_is_merged_without_it(agent, server):
    team = Team(server, {"Do red": [DEAD]})
    result = await recursed(agent, count=3)
    assert gaps(result) == {"Do red": "worker", "Do mix": "worker"} and "Finished: Do blue" in result.best
    assert team.names == ["Do blue", "Do red", "planner"]
    team = Team(server)
    assert (await recursed(agent, count=3)).answer == "Merged."
    assert team.names == ["Do mix", "Do red", "merger", "verifier"]


async def test_changes_are_undone_with_the_turn_and_an_undone_part_is_done_again(agent, server, folder):
    (folder / "red.txt").write_text("old")
    edit = call("edit_file", path="red.txt", old_string="old", new_string="new")
    parts = {"Do red": [edit, "Red."], "Do blue": [call("write_file", path="blue.txt", content="x"), "Blue."]}
    Team(server, parts | {"Do mix": [DEAD]})
    await recursed(agent, count=3)
    assert (await agent.undo()).complete and not (folder / "blue.txt").exists()
    team = Team(server, parts)
    assert (await recursed(agent, count=3)).verified
    assert (folder / "red.txt").read_text() == "new" and (folder / "blue.txt").exists()
    assert "read_file" in team.of("verifier")[0], "changes to files are verified by a critic with tools"


async def test_a_part_is_done_again_if_a_file_that_it_read_has_changed_since_the_run(agent, server, folder):
    for name in ("red.txt", "blue.txt"):
        (folder / name).write_text("old")
    parts = {
        "Do red": [call("read_file", path="red.txt"), "Red."],
        "Do blue": [call("shell", command="cat blue.txt"), "Blue."],
        "Do mix": [call("edit_file", path="red.txt", old_string="old", new_string="mixed"), DEAD],
    }
    Team(server, parts)
    await recursed(agent, count=3)
    (folder / "blue.txt").write_text("newer")
    team = Team(server)
    assert (await recursed(agent, count=3)).verified and (folder / "red.txt").read_text() == "mixed"
    assert team.names == ["Do blue", "Do mix", "merger", "verifier"]


async def test_no_worker_is_paid_where_policy_closes_the_check(agent, server):
    await agent.open(read_only=True)
    assert await recursed(agent, check="./check") is None and not server.requests
    assert "read-only" in agent.all(Done)[-1].detail


async def test_a_spent_budget_names_the_parts_and_a_top_up_finishes_them(agent, server):
    team = Team(server, {"Do red": [Reply("Red.", usage={"input": 5000})]})
    await agent.open(max_tokens=5000)
    agent.answers = ["approve"]
    assert (await recursed(agent, count=3, fresh=True)).verified
    first, _ = agent.all(Done)
    assert first.stop == "budget" and "- Do mix: 5," in first.text and len(team.of("Do red")) == 1


async def test_stopping_names_what_was_under_way(agent, server):
    team = Team(server, {"Do red": [Reply(stop="hang")]})
    await agent.open()
    agent.session.send(run_slash(agent.session, "/recurse --count 3 Paint it"))
    await until(
        lambda: team.of("Do red") and any(child.state == "done" for child in agent.session.context.subagents.children)
    )
    agent.session.send(Cancel())
    done = await agent.finish()
    assert done.stop == "cancelled" and "Do red: it was stopped" in done.text and "Finished: Do blue" in done.text


@pytest.mark.parametrize(
    "check", ["grep -q 42 || { echo Needs a number; false; }", lambda answer: "42" in answer or "Needs a number"]
)
async def test_a_leaf_refines_against_the_check_which_takes_its_answer_as_data(agent, server, folder, check):
    leaves = {"Do red": ["'; touch a; $(touch b) `touch c`\n}", "42"], "Do blue": ["It is 42."]}
    team = Team(server, SPLITS | leaves)
    assert (await recursed(agent, check=check)).answer == "All painted."
    assert "Needs a number" in team.of("Do red")[1] and len(team.of("Do blue")) == 1 and not list(folder.iterdir())


async def test_a_part_from_an_earlier_run_has_to_pass_todays_check(agent, server):
    Team(server, {"Do mix": [DEAD]})
    await recursed(agent, count=3)
    team = Team(server, {"Do blue": ["Navy."]})
    assert (await recursed(agent, count=3, check=lambda answer: "blue" not in answer)).verified
    assert team.names == ["Do blue", "Do mix", "merger", "verifier"]


async def test_a_leaf_that_never_passes_is_missing_after_its_rounds(agent, server):
    team = Team(server)
    result = await recursed(agent, check=lambda _: False, rounds=2)
    assert (gaps(result), result.best, len(team.seen)) == ({"Paint it": "check"}, "Finished: Paint it", 2)


@pytest.mark.parametrize("check", ["./no-such-check", "if then", lambda _: 1 / 0, lambda _: None])
async def test_a_broken_check_is_named_and_not_blamed_on_the_worker(agent, server, check):
    team = Team(server)
    result = await recursed(agent, check=check)
    assert (gaps(result), result.best, len(team.seen)) == ({"Paint it": "broken_check"}, "Finished: Paint it", 1)


async def test_a_check_that_the_model_names_asks_like_any_command(agent, server, folder):
    Team(server)
    await agent.turn(call("invoke", name="recurse", arguments={"task": "Paint it", "check": "touch a"}), "Red.", "Oh.")
    assert "touch a" in agent.cards[0].command and not (folder / "a").exists()
    assert "The check is broken" in agent.all(ToolResult)[-1].content


async def test_a_critique_leads_to_a_revision_and_a_last_refusal_is_incomplete(agent, server):
    no = '{"status": "needs_revision", "critique": "Name the shade."}'
    team = Team(server, {"Paint it": ["Red.", "Crimson."]}, verifier=[no, '{"status": "satisfied"}'])
    assert (await recursed(agent, verify="It is exact.")).answer == "Crimson."
    assert "It is exact." in team.of("verifier")[0] and "Name the shade." in team.of("Paint it")[1]
    team = Team(server, verifier=[no])
    assert gaps(await recursed(agent, count=3)) == {"The verdict": "verifier"} and len(team.of("merger")) == 3


@pytest.mark.parametrize(
    ("role", "gap"),
    [
        ("verifier", {"The verdict": "broken_verifier"}),
        ("merger", {"The synthesis": "worker"}),
        ("planner", {"The task": "worker"}),
    ],
)
async def test_a_broken_verifier_merger_or_planner_is_incomplete(agent, server, role, gap):
    Team(server, **{role: [Reply("Looks", stop="max_tokens")]})
    result = await recursed(agent, count=3)
    assert (gaps(result), result.answer, result.verified) == (gap, None, False)


@pytest.mark.slow
def test_the_command_says_what_is_missing_and_goes_on(folder, server):
    arguments = ["recurse", "Paint it", "--count", "3", "--check", "grep -q Finished", *model(server)]
    Team(server, {"Do blue": [DEAD]})
    done = command(folder, *arguments, "--json")
    result = json.loads(done.out)
    assert (done.returncode, result["answer"], [each["part"] for each in result["missing"]]) == (1, None, ["Do blue"])
    team = Team(server)
    done = command(folder, *arguments)
    assert done.returncode == 0 and done.out.startswith("Merged.") and "Verified" in done.out
    assert team.names == ["Do blue", "merger", "verifier"]
