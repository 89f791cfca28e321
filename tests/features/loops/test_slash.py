"""/loop in a session."""

import pytest

from agent_tui._features.loops.receipts import list_runs
from agent_tui._protocol.commands import Cancel
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import ProgressView
from agent_tui._session.responses import Show
from agent_tui._session.slash import run_slash
from tests.support.agent import call, until
from tests.support.command import PROGRAM, model
from tests.support.files import repository, tree
from tests.support.loops import FIX, busy, lap, make
from tests.support.terminal import Terminal


async def test_a_task_runs_on_a_copy_and_its_result_is_one_change_to_review(agent, folder):
    repository(folder, {"a.txt": "old\n"})
    before = tree(folder)
    agent.answers = ["approve", "approve"]
    replies = "It is fine.", *(call("write_file", path=name, content="new\n") for name in "bc"), "Done."
    done = await agent.slash('/loop --gate "test -e c" Make b and c.', *replies)
    consent, offer = agent.cards
    assert done.stop == "end" and "test -e c" in consent.detail and "+new" in offer.diff
    assert [row.state for row in agent.all(ProgressView)[-1].rows] == ["failed", "done"]
    assert len(agent.session.store.effects) == 1 and (folder / "c").read_text() == "new\n"
    assert agent.session.take_offered() == Show("diff", "--turn")
    await agent.undo()
    assert tree(folder) == before


async def test_nothing_runs_or_is_applied_without_a_yes_and_a_pause_is_offered_again(agent, folder, home):
    before = tree(make(folder / "my loop", *busy(1), lap(FIX), rung="L2"))
    await agent.slash('/loop "my loop"')
    assert not list_runs(home)
    agent.answers = ["approve", "decline"]
    await agent.slash('/loop "my loop"')
    assert (list_runs(home)[0].status, tree(folder / "my loop")) == ("PAUSE", before)
    agent.answers = ["approve"]
    await agent.slash("/loop apply")
    assert (list_runs(home)[0].status, (folder / "my loop/seed/answer.txt").read_text()) == ("DONE", "right\n")


async def test_a_halted_loop_offers_nothing_and_can_be_resumed(agent, folder, home):
    make(folder / "one", *busy(1), lap(FIX))
    agent.answers = ["approve"]
    assert (await agent.slash("/loop one --max-iterations 1")).stop == "stuck" and len(agent.cards) == 1
    agent.answers = ["approve", "approve"]
    await agent.slash("/loop resume --max-iterations 2")
    assert (folder / "one/seed/answer.txt").read_text() == "right\n" and len(list_runs(home)) == 1


async def test_a_running_lap_is_shown_and_escape_kills_it(agent, folder, home):
    make(folder / "slow", script="sleep 600")
    agent.answers = ["approve"]
    await agent.open()
    agent.session.send(run_slash(agent.session, "/loop slow"))
    await until(lambda: any(row.state == "running" for view in agent.all(ProgressView) for row in view.rows))
    agent.session.send(Cancel())
    assert (await agent.finish()).stop == "cancelled" and list_runs(home)[0].status == "KILLED"


async def test_the_list_has_the_folders_loops_and_the_catalog_and_a_wrong_name_is_refused(agent, folder):
    make(folder / "loops/mine")
    await agent.open()
    labels = [item.label for item in run_slash(agent.session, "/loop").items]
    assert labels[0] == "loops/mine" and "page-count" in labels
    with pytest.raises(UsageError, match="There is no loop 'fix it'"):
        run_slash(agent.session, "/loop fix it")


@pytest.mark.parametrize("options", [{"attended": False}, {"read_only": True}])
async def test_no_loop_runs_unattended_or_read_only(agent, folder, home, options):
    await agent.open(**options)
    done = await agent.slash("/loop page-count")
    assert done.stop == "error" and not list_runs(home) and "nternal" not in done.detail


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "enter", "review"), [((), "", "0 of 1 viewed"), (("--plain",), "\r", "1 of 1")])
def test_a_yes_to_the_result_opens_the_review(folder, server, flags, enter, review):
    make(folder / "one")
    with Terminal([*PROGRAM, *model(server), *flags], folder) as app:
        app.wait_for("\n> " if flags else "sandbox")
        app.type("/loop one\r")
        for question in ("Run the loop one?", "Apply the result of one?"):
            app.wait_for(question)
            app.read(1)
            app.type(f"y{enter}")
        app.wait_for(review, "right")


async def test_what_the_laps_spend_counts_in_the_sessions_meter_and_caps(agent, folder):
    repository(folder, {"a.txt": "old\n"})
    await agent.open(max_tokens=300)
    await agent.turn("Hello.")
    agent.answers = ["approve"]
    agent.server.otherwise = call("list_files")
    await agent.slash('/loop --gate "test -e c" Make c.')
    assert (len(agent.server.requests), agent.session.meter.session.tokens) == (3, 360)
