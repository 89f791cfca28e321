import asyncio
import json
import os
import time
from dataclasses import replace

import pytest

from agent_tui import api
from agent_tui._config.settings import Start, load_config
from agent_tui._features.registry import open_session
from agent_tui._features.schedule import runner
from agent_tui._features.schedule.adding import add_job
from agent_tui._protocol.commands import SetApproval
from agent_tui._protocol.errors import StoreError, UsageError
from agent_tui._protocol.events import Notice
from agent_tui._protocol.extension import Extension, Tool
from agent_tui._session.slash import run_slash
from agent_tui.testing import Reply
from tests.support.agent import PATIENCE, call, until
from tests.support.command import PROGRAM, command, model, start, wait_until
from tests.support.terminal import Terminal


@pytest.mark.slow
def test_a_job_runs_once_in_its_folder_with_its_model_and_options_whoever_ticks(folder, outside, server, queue):
    added = command(folder, "schedule", "add", "now", "Make it.", "--approve", "all", "--json", *model(server))
    name = json.loads(added.out)["id"]
    server.add(call("shell", command="echo once >> made"), "Made.")
    ticks = [start(outside, "schedule", "tick") for _ in range(2)]
    said = b"".join(each.communicate(timeout=PATIENCE)[0] for each in ticks).decode()
    assert [each.returncode for each in ticks] == [0, 0] and said.count(f"{name} done") == 1
    assert (folder / "made").read_text() == "once\n" and len(server.requests) == 2
    (job,) = json.loads(command(outside, "schedule", "list", "--json").out)
    assert (job["state"], job["runs"], job["last"]["text"]) == ("done", 1, "Made.")
    assert command(folder, "undo").returncode == 0 and not (folder / "made").exists()
    assert command(outside, "schedule", "remove", name).returncode == 0 and not queue.jobs()


@pytest.mark.slow
async def test_a_job_whose_tick_is_killed_is_recorded_as_failed_and_not_repeated(agent, home, folder, server, queue):
    await add_job(agent.config(), "now", "Hang.")
    server.add(Reply("Working", stop="hang"))
    with start(folder, "schedule", "tick") as first:
        try:
            wait_until(lambda: server.requests)
            assert [job async for job in runner.tick(home, open_session=open_session)] == []
            assert queue.jobs()[0].state == "running"
        finally:
            first.kill()
    assert [job async for job in runner.tick(home, open_session=open_session)] == []
    (job,) = queue.jobs()
    assert job.state == "failed" and "was ended" in job.last.text and len(server.requests) == 1


async def test_missed_runs_collapse_into_one_among_many_ticks(agent, home, server, queue, make_due):
    async def tick():
        return [job async for job in runner.tick(home, open_session=open_session)]

    await add_job(agent.config(), "0 0 1 1 *", "Report.")
    make_due(ago=5 * 366 * 86_400)
    server.add("Reported.")
    assert sum(map(len, await asyncio.gather(*(tick() for _ in range(6))))) == 1 and await tick() == []
    (job,) = queue.jobs()
    assert (job.state, job.runs, len(server.requests)) == ("pending", 1, 1) and job.due > time.time()


async def test_a_failure_is_recorded_as_one_and_stops_no_other_job(agent, server, folder, outside, run_due):
    await add_job(agent.config(), "every 1h", "Refused.")
    await add_job(agent.config(max_steps=1), "2h", "Too long.")
    agent.folder = outside / "gone"
    agent.folder.mkdir()
    await add_job(agent.config(), "3h", "Homeless.")
    agent.folder.rmdir()
    agent.folder = folder
    await add_job(agent.config(max_cost=1), "4h", "Fine.")
    server.add(Reply("Bad key", status=401), call("list_files"), "Fine.")
    jobs = await run_due()
    assert [(job.state, job.last.state) for job in jobs] == [
        ("pending", "failed"), ("failed", "failed"), ("failed", "failed"), ("done", "done"),
    ]  # fmt: skip
    assert "Bad key" in jobs[0].last.text and "1 step" in jobs[1].last.text and "is gone" in jobs[2].last.text
    assert "cannot hold" in jobs[3].outcome()


async def test_a_job_keeps_the_model_of_the_settings_as_they_were(agent, home, server, run_due):
    home.config.mkdir()
    home.settings.write_text(f'model = "compatible/first"\nbase_url = "{server.url}"')
    await add_job(load_config(home, agent.folder), "1h", "Go.")
    home.settings.write_text(f'model = "compatible/second"\nbase_url = "{server.url}/other"')
    server.add("Gone.")
    assert (await run_due(model="compatible/third"))[0].state == "done" and server.requests[0]["model"] == "first"


@pytest.mark.parametrize(("added", "ticked"), [({}, {"approve": "all"}), ({"approve": "all"}, {"read_only": True})])
async def test_the_options_of_a_tick_only_narrow(agent, server, folder, run_due, added, ticked):
    await add_job(agent.config(**added), "1h", "Go.")
    server.add(call("shell", command="touch made"), "Could not.")
    await run_due(**ticked)
    assert len(server.requests) == 2 and not (folder / "made").exists()


async def test_a_job_that_is_added_in_read_only_mode_changes_nothing(agent, server, folder, run_due):
    await agent.open(approve="all")
    agent.session.send(SetApproval("read-only"))
    run_slash(agent.session, "/schedule add 1h Look around.")
    server.add(call("write_file", path="made", content="x"), "Could not.")
    await run_due()
    assert len(server.requests) == 2 and not (folder / "made").exists()


async def test_a_job_can_go_on_with_a_session(agent, server, run_due):
    await agent.turn("Noted.", text="The word is plum.")
    await add_job(agent.config(Start(latest=True)), "1h", "Which word?")
    server.add("Plum.")
    assert (await run_due())[0].state == "done" and "The word is plum." in agent.sent


async def test_a_folder_and_a_prompt_that_are_not_unicode_are_kept(agent, server, folder, run_due):
    agent.folder = folder / os.fsdecode(b"caf\xe9")
    agent.folder.mkdir()
    await add_job(agent.config(), "1h", os.fsdecode(b"Go \xff"))
    server.add("Gone.")
    assert (await run_due())[0].state == "done"


@pytest.mark.slow
def test_the_open_app_runs_a_job_tells_of_it_and_asks_for_what_it_left(folder, server):
    server.add(call("shell", command="touch made"), "One call is left.")
    with Terminal([*PROGRAM, *model(server)], folder) as app:
        app.wait_for("compatible/scripted")
        app.type("/schedule add now Make it\r")
        app.wait_for("One call is left.", "The inbox has 1 call")
        app.type("/inbox\r")
        app.answer("y")
        app.wait_until((folder / "made").exists)


async def test_a_program_gives_its_tools_again_when_it_ticks(agent, home, server, make_due):
    def weather() -> str:
        """Say the weather."""
        return "Sunny."

    await add_job(agent.config(), "1h", "Which weather?")
    make_due()
    server.add(call("weather"), "Told.")
    ran = [
        job
        async for job in runner.tick(
            home, extensions=[Extension(tools=[Tool(weather, "read")])], open_session=open_session
        )
    ]
    assert [job.state for job in ran] == ["done"] and "Sunny." in agent.sent


async def test_a_job_runs_on_a_programs_own_provider_and_fails_without_it(agent, home, make_due):
    def provider(request):
        return api.Reply(f"Heard: {request.messages[-1].text}")

    extensions = (Extension(providers={"own": provider}),)
    await add_job(replace(agent.config(model="own/x", base_url=None), extensions=extensions), "every 1h", "Hello.")
    runs = []
    for given in (extensions, ()):
        make_due()
        runs += [job.last async for job in runner.tick(home, extensions=given, open_session=open_session)]
    assert [run.state for run in runs] == ["done", "failed"]
    assert runs[0].text == "Heard: Hello." and "own/x" in runs[1].text


async def test_closing_the_app_stops_its_job_and_records_that(agent, server, queue, launch):
    await add_job(agent.config(), "now", "Hang.")
    server.add(Reply("Working", stop="hang"))
    await launch()
    await until(lambda: server.requests)
    await agent.close()
    (job,) = queue.jobs()
    assert job.state == "failed" and "stopped" in job.last.text and job.last.session


@pytest.mark.parametrize(
    ("typed", "when", "prompt"),
    [
        ("30m 5 things to do", "30m", "5 things to do"),
        ("5 minutes go and see it", "5 minutes", "go and see it"),
        ("0 9 * * mon-fri Say\nhello", "0 9 * * mon-fri", "Say\nhello"),
        ("'every 2h' 3 days of logs", "every 2h", "3 days of logs"),
        ("tomorrow at 9am look", "tomorrow at 9am", "look"),
    ],
)
async def test_the_slash_command_finds_where_the_time_ends(agent, queue, typed, when, prompt):
    await agent.open()
    run_slash(agent.session, f"/schedule add {typed}")
    (job,) = queue.jobs()
    assert (job.when.text, job.prompt) == (when, prompt)
    run_slash(agent.session, f"/schedule remove {job.id}")
    with pytest.raises(UsageError, match="no job"):
        queue.get(job.id)


@pytest.mark.parametrize(("stored", "cause"), [('{"format": 2}', "newer"), ('{"jobs": [1]}', "Fix"), ("{", "Fix")])
async def test_a_newer_or_damaged_file_is_refused_untouched(agent, home, launch, stored, cause):
    home.data.mkdir(parents=True)
    (home.data / "schedule.json").write_text(stored)
    with pytest.raises(StoreError, match=cause):
        await add_job(agent.config(), "1h", "Go.")
    await launch()
    assert (await agent.turn("Still here.")).stop == "end"
    assert cause in (await until(lambda: agent.all(Notice)))[0].text
    assert (home.data / "schedule.json").read_text() == stored
