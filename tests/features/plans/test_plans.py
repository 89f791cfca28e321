import json
import threading

import pytest

from agent_tui._features.plans.complexity import complexity
from agent_tui._features.plans.graph import PlanStep, from_text
from agent_tui._protocol.commands import Cancel
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Drafted, FeatureState, Notice, ProgressView
from agent_tui._session.slash import run_slash
from agent_tui.testing import Reply
from tests.support.agent import PATIENCE, call
from tests.support.command import command, model, start, wait_until
from tests.support.scripts import by_task

PLAN = json.dumps(
    [
        {"id": "a", "action": "alpha"},
        {"id": "b", "action": "beta", "after": None},
        {"id": "c", "action": "gamma", "depends_on": "a", "dependsOn": ["b"]},
    ]
)
RUN = ("approve", {"note": "Run it"})


def write(path):
    return call("write_file", path=path, content="x")


def states(agent):
    return [row.state for row in agent.all(ProgressView)[-1].rows]


async def test_a_plan_is_explored_read_only_approved_and_run_in_parallel(agent, server, folder):
    both = threading.Barrier(2, timeout=PATIENCE)
    server.otherwise = by_task(
        alpha=[lambda _: (both.wait(), write("a"))[1], "A is 1."],
        beta=[lambda _: (both.wait(), "I wrote b.")[1]],
        gamma=[write("c"), "C is written."],
    )
    agent.answers = [RUN]
    await agent.open(detectors=False)
    done = await agent.slash("/plan Build it", write("early"), f'- [ ] Here:\n```json\n{{"steps": {PLAN}}}\n```')
    assert agent.cards[0].detail.strip() == "1. alpha\n2. beta\n3. gamma (after 1, 2)"
    assert done.stop == "end" and states(agent) == ["done"] * 3 and "A is 1." in agent.sent
    assert sorted(path.name for path in folder.iterdir()) == ["a", "c"]
    assert "It created `a` (c1)." in done.text and "It changed no file.\n   - Its agent said: I wrote b." in done.text
    assert done.usage.total == 120 * len(server.requests)
    assert (await agent.undo()).complete and not list(folder.iterdir())


async def test_a_plan_can_be_edited_before_it_runs(agent, server):
    agent.answers = [("decline", {"note": "Use three steps."}), ("approve", {"note": "Edit it first"})]
    await agent.slash("/plan Build it", '[{"id": 1, "action": "all of it"}]', PLAN)
    assert "1. all of it" in agent.sent and "Use three steps." in agent.sent
    draft = agent.all(Drafted)[-1].text
    assert len(server.requests) == 2 and run_slash(agent.session, "/plan edit") is None
    assert agent.all(Drafted) == [Drafted(draft)] * 2
    server.otherwise = Reply("Nothing to do.")
    done = await agent.slash(draft.replace("2. beta\n", "").replace("1, 2", "1"))
    assert done.stop == "end" and states(agent) == ["done"] * 2 and "Build it" in agent.sent and "beta" not in done.text


async def test_a_failed_step_is_retried_and_its_dependants_do_not_run(agent, server):
    tries = iter([Reply("broken", status=400), "It had printed\nFAILED test_a.py::test_b\nand passes now."])
    server.otherwise = by_task(alpha=["FAILED: no such file"], beta=[lambda _: next(tries)])
    done = await agent.slash("/plan --yes Build it", PLAN)
    assert done.stop == "stuck" and states(agent) == ["failed", "done", "cancelled"] and len(server.requests) == 5
    assert "not run, since 1 did not finish" in done.text and "**1 of 3 steps done.**" in done.text
    server.otherwise = by_task(alpha=["Found it."], gamma=["Fine."])
    assert (await agent.slash("/plan resume")).stop == "end" and len(server.requests) == 7


async def test_a_step_whose_changes_were_undone_is_not_done(agent, server, folder):
    server.otherwise = by_task(alpha=[write("a"), "Written."], beta=["Failed: no idea."])
    await agent.slash("/plan --retries 0 run\n1. alpha\n2. beta (after 1)")
    await agent.undo()
    server.otherwise = by_task(alpha=[write("a"), "Written."], beta=["Fine."])
    assert (await agent.slash("/plan resume")).stop == "end" and (folder / "a").exists()


async def test_a_finished_plan_runs_again_once_it_is_undone(agent, server, folder):
    server.otherwise = by_task(alpha=[write("a"), "Written."])
    await agent.slash("/plan run\n1. alpha")
    with pytest.raises(UsageError, match="no unfinished plan"):
        await agent.slash("/plan resume")
    await agent.undo()
    assert (await agent.slash("/plan resume")).stop == "end" and (folder / "a").exists()


async def test_a_plan_that_is_stopped_still_has_its_report(agent, server):
    agent.answers = [lambda: agent.session.send(Cancel())]
    done = await agent.slash("/plan run\n1. alpha", write("a"), call("delete", path="a"))
    assert done.stop == "cancelled" and "cancelled (it was stopped)**\n   - It created `a`" in done.text


async def test_a_step_waits_for_its_card_and_fails_when_that_is_declined(agent):
    done = await agent.slash("/plan run\n1. alpha", call("shell", command="touch a"), "That is that.")
    moves = [each.data["state"] for each in agent.all(FeatureState) if each.feature == "task"]
    assert moves == ["running", "waiting", "running", "failed"] and "touch a was declined" in done.text
    done = await agent.slash("/plan run\n1. alpha", call("shell", command="touch a"), write("b"), "That is that.")
    assert "done (though touch a was declined)" in done.text


async def test_a_top_up_goes_on_with_the_steps_that_are_left(agent, server):
    server.otherwise = Reply("Fine.")
    agent.answers = ["approve"]
    await agent.open(max_tokens=120)
    assert (await agent.slash("/plan run\n1. alpha\n2. beta (after 1)")).stop == "end" and len(server.requests) == 2


async def test_a_cycle_from_the_model_is_sent_back_once_and_then_refused(agent):
    cycle = '[{"id": 1, "action": "a", "after": [2]}, {"id": 2, "action": "b", "after": [1]}]'
    done = await agent.slash("/plan Build it", cycle, cycle)
    assert done.stop == "error" and "circle" in done.detail and "circle" in agent.sent


async def test_a_plan_for_the_same_goal_can_come_from_the_cache(agent, server):
    await agent.slash("/plan Build it", PLAN)
    await agent.open()
    assert "3. gamma" in (await agent.slash("/plan --cached Build  it")).text and len(server.requests) == 1
    await agent.slash("/plan --cached Build another", PLAN)
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1. a (after 2)\n2. b (after 1)", "circle"), ("1. a (after 1)", "circle"), ("1. a\n1. b", "two steps"),
        ("1. a (after 7)", "not in the plan"), ("just words", "1 to 50 steps"),
        ("1. a\n2. (after 1) b", "Write it last"), ("1. a\n2. (needs 1) b", "Write it last"),
        ("1. a\n2. b (depends on 1 or so)", "Write it last"),
    ],
)  # fmt: skip
def test_a_bad_plan_is_refused_with_its_cause(text, cause):
    with pytest.raises(UsageError, match=cause):
        from_text(text)


@pytest.mark.parametrize("ending", [" (depends on 1)", ", after 1", " [after 1]", " - needs step 1.", " (requires #1)"])
def test_a_dependency_is_read_in_its_common_forms(ending):
    assert from_text(f"1. a\n2. b{ending}")[1][1] == PlanStep("2", "b", ("1",))


@pytest.mark.parametrize("action", ["Time out after 1", "Retry, after 1 second", "Build it (needs 2 GB)"])
def test_a_number_in_a_sentence_is_no_dependency(action):
    assert from_text(f"1. a\n2. {action}")[1][1] == PlanStep("2", action)


def test_a_plan_is_read_as_people_write_it():
    text = "# Ship\r\n\r\n1) a\r\n   and more\r\n- 2. b\r\n3. c (After steps 1 and 2).\r\n"
    assert from_text(text) == (
        "Ship",
        (PlanStep("1", "a and more"), PlanStep("2", "b"), PlanStep("3", "c", ("1", "2"))),
    )


@pytest.mark.parametrize(
    ("goal", "level"),
    [
        ("hi", "simple"), ("Fix the typo in the README", "simple"),
        ("How does the whole auth pipeline work?", "simple"),
        ("Refactor the parser", "medium"), ("Fix the payment outage in production", "critical"),
        ("Migrate the database schema, then update the API across the codebase without breaking clients", "complex"),
    ],
)  # fmt: skip
def test_complexity_is_estimated_from_the_wording(goal, level):
    assert complexity(goal) == level


async def test_planning_is_suggested_once_and_costs_no_request(agent, server):
    for text in ("hi", *["Fix the payment outage in production"] * 2):
        await agent.turn("Which one?", text=text)
    assert sum("/plan" in each.text for each in agent.all(Notice)) == 1 and len(server.requests) == 3


def test_a_plan_is_printed_then_run_and_resumes_after_a_kill(folder, server):
    server.add(PLAN)
    proposed = command(folder, "plan", "Build it", *model(server))
    assert proposed.returncode == 0 and from_text(proposed.out)[1][2] == PlanStep("3", "gamma", ("1", "2"))
    server.otherwise = by_task(
        alpha=[write("a"), "Written."], beta=["Fine."], gamma=[write("c"), Reply("Hm", stop="hang")]
    )
    with start(folder, "plan", "--continue", *model(server)) as running:
        wait_until(lambda: len(server.requests) == 6)
        running.kill()
    server.otherwise = by_task(gamma=["Fine."])
    resumed = command(folder, "plan", "--continue", *model(server))
    assert resumed.returncode == 0 and "3 of 3 steps done" in resumed.out and "created `a`" in resumed.out
    assert (
        "created `c`" in resumed.out and len(server.requests) == 7 and "interrupted" in json.dumps(server.requests[-1])
    )
