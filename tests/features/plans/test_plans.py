import json
import threading
from itertools import groupby

import pytest

from agent_tui._features.plans.complexity import complexity
from agent_tui._features.plans.graph import PlanStep
from agent_tui._features.plans.planning import PlanOptions
from agent_tui._features.plans.text import as_text, read_plan
from agent_tui._protocol.commands import Cancel
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Drafted, FeatureState, Notice, ProgressView
from agent_tui._session.responses import leading_options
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


def finish(summary, outcome="done", **more):
    return call("finish_step", outcome=outcome, summary=summary, **more)


def states(agent):
    return [row.state for row in agent.all(ProgressView)[-1].rows]


async def test_a_plan_is_explored_read_only_approved_and_run_in_parallel(agent, server, folder):
    both = threading.Barrier(2, timeout=PATIENCE)
    server.otherwise = by_task(
        alpha=[lambda _: (both.wait(), write("a"))[1], finish("A is 1."), "Bye."],
        beta=[lambda _: (both.wait(), finish("I wrote b."))[1], "Bye."],
        gamma=[write("c"), "Done."],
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
    server.otherwise = Reply("Done.")
    done = await agent.slash(draft.replace("2. beta\n", "").replace("1, 2", "1"))
    assert done.stop == "end" and states(agent) == ["done"] * 2 and "Build it" in agent.sent and "beta" not in done.text


async def test_a_plan_that_is_edited_keeps_its_gates_terms(agent):
    agent.answers = [("approve", {"note": "Edit it first"})]
    options = "--until 'test -f b' --laps 2 --protect 'my data/' --protect *.csv --unprotect test_a.py"
    await agent.slash(f"/plan {options} Build it", PLAN)
    how, rest = leading_options(agent.all(Drafted)[-1].text.removeprefix("/plan"), PlanOptions)
    assert how == leading_options(options, PlanOptions)[0] and rest.startswith("run Build it\n1. alpha")


async def test_a_step_waits_for_one_that_the_model_numbered_zero(agent):
    await agent.slash("/plan Build it", '[{"id": 0, "action": "alpha"}, {"id": 1, "action": "beta", "after": 0}]')
    assert agent.cards[0].detail.strip() == "1. alpha\n2. beta (after 1)"


async def test_a_failed_step_is_retried_and_its_dependants_do_not_run(agent, server):
    tries = iter([Reply("broken", status=400), "Done."])
    server.otherwise = by_task(alpha=["FAILED: no such file"], beta=[lambda _: next(tries)])
    done = await agent.slash("/plan --yes Build it", PLAN)
    assert done.stop == "stuck" and states(agent) == ["failed", "done", "cancelled"] and len(server.requests) == 5
    assert "not run, since 1 did not finish" in done.text and "**1 of 3 steps done.**" in done.text
    server.otherwise = by_task(alpha=["Done."], gamma=["Done."])
    assert (await agent.slash("/plan resume")).stop == "end" and len(server.requests) == 7


async def test_a_step_whose_changes_were_undone_is_not_done(agent, server, folder):
    server.otherwise = by_task(alpha=[write("a"), "Done."], beta=["Failed: no idea."])
    await agent.slash("/plan --retries 0 run\n1. alpha\n2. beta (after 1)")
    await agent.undo()
    server.otherwise = by_task(alpha=[write("a"), "Done."], beta=["Done."])
    assert (await agent.slash("/plan resume")).stop == "end" and (folder / "a").exists()


async def test_a_finished_plan_runs_again_once_it_is_undone(agent, server, folder):
    server.otherwise = by_task(alpha=[write("a"), "Done."])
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
    done = await agent.slash("/plan run\n1. alpha", call("shell", command="touch a"), "Done.")
    moves = [each.data["state"] for each in agent.all(FeatureState) if each.feature == "task"]
    assert [state for state, _ in groupby(moves)] == ["running", "waiting", "running", "failed"]
    assert "touch a was declined" in done.text
    done = await agent.slash("/plan run\n1. alpha", call("shell", command="touch a"), write("b"), "Done.")
    assert "done (though touch a was declined)" in done.text


async def test_a_top_up_goes_on_with_the_steps_that_are_left(agent, server):
    server.otherwise = Reply("Done.")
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
        ("1. a (after 2)\n2. b (after 1)", "circle"), ("1. a (after 1)", "circle"),
        ("1. a\n1. b (after 1)", "two steps"),
        ("1. a (after 7)", "not in the plan"), ("just words", "1 to 50 steps"),
        ("1. a\n2. (after 1) b", "Write it last"), ("1. a\n2. (needs 1) b", "Write it last"),
        ("1. a\n2. b (depends on 1 or so)", "Write it last"),
    ],
)  # fmt: skip
def test_a_bad_plan_is_refused_with_its_cause(text, cause):
    with pytest.raises(UsageError, match=cause):
        read_plan(text)


@pytest.mark.parametrize("ending", [" (depends on 1)", ", after 1", " [after 1]", " - needs step 1.", " (requires #1)"])
def test_a_dependency_is_read_in_its_common_forms(ending):
    assert read_plan(f"1. a\n2. b{ending}").steps[1] == PlanStep("2", "b", ("1",))


@pytest.mark.parametrize("action", ["Time out after 1", "Retry, after 1 second", "Build it (needs 2 GB)"])
def test_a_number_in_a_sentence_is_no_dependency(action):
    assert read_plan(f"1. a\n2. {action}").steps[1] == PlanStep("2", action, ("1",))


def test_a_plan_is_read_as_people_write_it():
    text = "---\r\ntags: x\r\n---\r\n# Ship\r\n\r\n1) a\r\n   and more\r\n- 2. b\r\n3. c (After steps 1 and 2).\r\n"
    assert read_plan(text).goal == "Ship"
    assert as_text(read_plan(text).steps) == "1. a and more\n2. b\n3. c (after 1, 2)"


def test_a_plan_pasted_with_no_break_spaces_keeps_its_order_and_its_checks():
    plan = read_plan("# Ship it\n\n1. a (after 2)\n2. [ ] b (check: `test -s b`)\n".replace(" ", "\xa0"))
    assert (plan.goal, plan.steps) == ("Ship it", (PlanStep("1", "a", ("2",)), PlanStep("2", "b", check="test -s b")))


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "  \n"])
def test_a_list_in_front_matter_is_not_taken_for_steps(ending):
    plan = read_plan("---\ntags:\n  - x\n---\n# Ship\n- a\n".replace("\n", ending))
    assert (plan.goal, plan.steps) == ("Ship", (PlanStep("1", "a"),))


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


@pytest.mark.slow
def test_a_plan_is_printed_then_run_and_resumes_after_a_kill(folder, server):
    server.add(PLAN)
    proposed = command(folder, "plan", "Build it", *model(server))
    assert proposed.returncode == 0 and read_plan(proposed.out).steps[2] == PlanStep("3", "gamma", ("1", "2"))
    server.otherwise = by_task(
        alpha=[write("a"), "Done."], beta=["Done."], gamma=[write("c"), Reply("Hm", stop="hang")]
    )
    with start(folder, "plan", "--continue", *model(server)) as running:
        wait_until(lambda: len(server.requests) == 6)
        running.kill()
    server.otherwise = by_task(gamma=["Done."])
    resumed = command(folder, "plan", "--continue", *model(server))
    assert resumed.returncode == 0 and "3 of 3 steps done" in resumed.out and "created `a`" in resumed.out
    assert (
        "created `c`" in resumed.out and len(server.requests) == 7 and "interrupted" in json.dumps(server.requests[-1])
    )


async def test_steps_inherit_the_conversation_and_what_the_planner_found(agent, folder):
    (folder / "format.txt").write_text("the header has three columns\n")
    await agent.turn("Agreed.", text="Punkt und Komma, und legacy/ bleibt unberührt.")
    for number in range(12):
        await agent.turn("So. " + " ".join(map(str, range(400))), text=f"Question {number}")
    planned = 'The writer is in out.py.\n[{"id": 1, "action": "alpha"}]'
    await agent.slash("/plan Do what we agreed", call("read_file", path="format.txt"), planned)
    await agent.resume()
    assert (await agent.slash("/plan resume", "Done.")).stop == "end"
    for text in ("legacy/ bleibt", "three columns", "The writer is in out.py."):
        assert text in agent.sent


@pytest.mark.parametrize(
    "script",
    [
        ["I could not do this."],
        [write("a"), "No pude hacerlo."],
        [write("a"), finish("Keine Daten.", "failed"), "Done."],
    ],
)
async def test_a_step_that_gives_up_in_any_words_is_not_done(agent, server, script):
    server.otherwise = by_task(alpha=script)
    done = await agent.slash("/plan --retries 0 run\n1. alpha")
    assert done.stop == "stuck" and "0 of 1 step done" in done.text


async def test_an_agent_that_forgets_its_outcome_is_reminded_and_its_word_is_marked(agent):
    done = await agent.slash("/plan run\n1. alpha", write("a"), "It is there.", finish("Wrote a."), "Bye.")
    assert done.stop == "end" and "Wrote a." in done.text and "its agent's word" in done.text


async def test_a_steps_check_decides_and_its_failure_reaches_the_next_try(agent):
    done = await agent.slash("/plan run\n1. alpha (check: `ls wanted`)", "Done.", write("wanted"), "Done.")
    assert "It passed the check `ls wanted`" in done.text and "agent's word" not in done.text
    assert done.stop == "end" and "No such file" in agent.sent


async def test_a_models_check_needs_approval_like_its_other_commands(agent, folder):
    done = await agent.slash("/plan run\n1. alpha", finish("Fine.", check="touch mine"), "Bye.")
    assert agent.cards and not (folder / "mine").exists() and "agent's word" in done.text


@pytest.mark.slow
async def test_a_plan_is_done_only_when_its_gate_passes_after_a_resume_too(agent, folder):
    (folder / "test_a.py").write_text("assert True\n")
    cheat = call("delete", path="test_a.py")
    done = await agent.slash("/plan --until 'test -f b' --laps 1 run\n1. alpha", write("a"), cheat, "Done.", "No idea.")
    assert done.stop == "max_steps" and "weaken the gate" in agent.cards[0].reason
    await agent.resume()
    assert (await agent.slash("/plan resume", write("b"), "Fixed.")).stop == "end"
    with pytest.raises(UsageError, match="no unfinished plan"):
        await agent.slash("/plan resume")


@pytest.mark.parametrize(
    "steps",
    [
        "1. a\n2. b\n3. c",
        "## Goals\n1. speed\n\n## Steps\n1. a\n   1. inner\n   - more\n1. b\n\n   ```\n2. code\n   ```\n1. c",
        "- [ ] a\n- [ ] b\n\t- [ ] inner\n- [ ] c",
        "## Step 1: a\n\n1. inner\n\n## Step 2: b\n## Step 3 - c",
        "## Phase 1\n1. a\n2. b\n\n## Phase 2\n1. c",
        "**Schritte**\n\n**1. a**\n\n**2. b**\n- Depends on: step 1\n\n**3. c** (after 2)",
    ],
)
@pytest.mark.parametrize("risks", ["## Risks\n- slow", "## Risiken\n1. slow\n2. big"])
def test_an_ordinary_plan_runs_in_order_and_its_other_sections_are_notes(steps, risks):
    plan = read_plan(f"# Ship\n\nWhy we do it.\n\n{steps}\n\n{risks}\n")
    assert (plan.goal, as_text(plan.steps)) == ("Ship", "1. a\n2. b (after 1)\n3. c (after 2)")
    assert risks in plan.notes and "Why we do it." in plan.notes and "slow" not in plan.steps[2].details
    assert read_plan(as_text(plan.steps, with_details=True)).steps == plan.steps


async def test_the_order_is_shown_first_and_a_ticked_step_is_not_run(agent, server):
    done = await agent.slash("/plan run\n- [x] alpha\n- [ ] beta\n  - in full\n\n## Risks\n- slow", "Done.")
    assert done.stop == "end" and len(server.requests) == 1 and "slow" in agent.sent and "in full" in agent.sent
    kinds = [type(each) for each in agent.events]
    assert "2. beta (after 1)" in agent.all(Notice)[0].text and kinds.index(Notice) < kinds.index(ProgressView)


def test_steps_that_wait_for_none_stay_so_when_written_and_read():
    steps = (PlanStep("1", "a"), PlanStep("2", "b", check="test `cat b` = b"))
    assert read_plan(as_text(steps)).steps == steps
