"""What the model and the user are told of installs, undos and what ended with the agent."""

import pytest

from agent_tui._config.settings import Start
from agent_tui._frontends.shared.text_views import effect_line
from agent_tui._ledger.effect_index import Effect
from tests.support.agent import call
from tests.support.command import model, start, wait_until
from tests.support.files import put

INSTALL = "mkdir -p .venv/lib .pytest_cache; touch .venv/lib/{a,b,c}.py .pytest_cache/v"


async def test_an_installs_figures_say_where_the_files_are(agent):
    await agent.open(approve="all")
    assert (await agent.run(INSTALL)).summary == "exit 0 · created 3 files in .venv/"
    assert (await agent.run("touch .venv/d.py app.py")).summary == "exit 0 · created 2 files"


async def test_an_undone_install_is_one_name_to_the_model(agent):
    await agent.open(approve="all")
    await agent.run(f"{INSTALL} app.py")
    await agent.undo()
    await agent.turn("Noted.")
    assert "your changes to app.py, .venv/ were undone" in agent.sent


async def test_a_change_that_reached_a_host_can_still_be_undone(agent):
    await agent.open(approve="all")
    await agent.run(INSTALL)
    install = agent.session.store.changes.effects["c1"]
    install.permanent = "it reached a host"
    assert effect_line(install).endswith("(can be undone; a part is permanent: it reached a host)")
    push = Effect("c2", call="", turn=1, tool="shell", subject="git push", permanent="it reached a host", pending=None)
    assert effect_line(push).endswith("(cannot be undone: it reached a host)")


@pytest.mark.slow
async def test_after_a_kill_both_hear_of_the_jobs_and_the_model_of_the_commands_changes(agent, folder, server):
    serve = call("shell", command="sh serve.sh", background=True)
    put(folder, {"serve.sh": "sleep 600"})
    server.add(serve, call("shell", command="touch half; sleep 600"))
    with start(folder, "run", "Go.", "--approve", "all", *model(server)) as process:
        wait_until((folder / "half").exists)
        process.kill()
    await agent.open(start=Start(latest=True))
    assert "Background jobs ended when the agent was closed: sh serve.sh" in str(agent.session.notices)
    await agent.resume()
    await agent.turn("Noted.")
    assert agent.sent.count("Its background jobs have ended") == 1
    assert "was not repeated. It made change c2: created 1 file: half." in agent.sent
