import json

import pytest

from agent_tui._features.registry import open_session
from agent_tui._features.schedule import runner
from agent_tui._features.schedule.adding import add_job
from agent_tui._features.schedule.jobs import under_gate
from agent_tui._features.schedule.queue import Queue
from agent_tui.testing import Reply
from tests.support.agent import call
from tests.support.command import command


async def tick(agent):
    return [job async for job in runner.tick(agent.home, open_session=open_session)]


async def test_continue_opens_the_persons_conversation_and_undo_names_the_jobs(agent, folder):
    await agent.turn("Hello.")
    mine = agent.session.id
    agent.server.add(call("write_file", path="a", content="a"), "Written.")
    await add_job(agent.config(), "now", "Write it.")
    (job,) = await tick(agent)
    assert (await agent.resume()).session.id == mine
    undone = command(folder, "undo")
    assert job.id in undone.err and job.last.session in undone.err and not (folder / "a").exists()


@pytest.mark.parametrize("in_the_app", [False, True])
async def test_a_job_goes_on_after_its_approval_and_sees_the_result(agent, folder, in_the_app):
    (folder / "old.txt").write_text("old")
    agent.server.add(call("shell", command="rm old.txt && echo gone-$((6*7))"), "It waits.")
    await add_job(agent.config(), "now", "Tidy up.")
    (first,) = await tick(agent)
    (waiting,) = (job for job in Queue(agent.home).jobs() if job.state == "waiting")
    agent.server.add("All tidy.")
    if in_the_app:
        agent.answers.append("approve")
        await agent.slash("/inbox")
        (sequel,) = await tick(agent)
    else:
        _, sequel = await runner.approve(agent.home, waiting.id, open_session=open_session)
    assert (sequel.last.state, sequel.last.text, sequel.last.session) == ("done", "All tidy.", first.last.session)
    assert all(text in json.dumps(agent.server.requests[-1]) for text in ("Tidy up.", "gone-42"))


async def test_a_job_with_a_gate_is_done_only_when_that_passes(agent):
    agent.server.add("Done already.", call("write_file", path="a", content="a"), "Now it is.")
    await add_job(agent.config(), "now", under_gate("test -f a", "Make it."))
    (job,) = await tick(agent)
    assert job.last.state == "done" and len(agent.server.requests) == 3


async def test_a_gate_that_needs_a_parked_call_waits_and_still_holds_afterwards(agent, folder):
    (folder / "old.txt").write_text("old")
    agent.server.add(call("delete", path="old.txt"))
    agent.server.otherwise = Reply("It waits.")
    await add_job(agent.config(), "now", under_gate("test ! -e old.txt", "Tidy up."))
    (job,) = await tick(agent)
    assert job.last.state == "waiting"
    (waiting,) = (job for job in Queue(agent.home).jobs() if job.state == "waiting")
    _, sequel = await runner.approve(agent.home, waiting.id, open_session=open_session)
    assert sequel.last.state == "done" and sequel.prompt.startswith("/until test ! -e old.txt\n")
