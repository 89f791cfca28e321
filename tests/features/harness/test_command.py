"""The installed command, the screens, and the Python helper."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from agent_tui._protocol.events import ToolResult
from tests.support.agent import call, until
from tests.support.command import PROGRAM, command, events, model, wait_until
from tests.support.processes import is_gone
from tests.support.terminal import Terminal

DOCS = Path(__file__).parents[3] / "docs" / "harnesses.md"


@pytest.mark.slow
def test_run_has_the_usual_events_and_its_changes_can_be_undone(folder, server, node_loop):
    server.add(call("write_file", path="a.txt", content="x"), call("delete", path="a.txt"), "Written.")
    done = command(folder, "run", "Write it.", "--json", "--harness", node_loop, *model(server))
    printed = events(done.out)
    assert [each["type"] for each in printed] == [*["tool_call", "tool_result"] * 2, "text", "done"]
    assert [each["status"] for each in printed if each["type"] == "tool_result"] == ["ok", "declined"]
    assert (done.returncode, printed[-1]["text"], printed[-1]["usage"]["output"]) == (0, "Written.", 60)
    assert command(folder, "undo").returncode == 0 and not (folder / "a.txt").exists()


@pytest.mark.slow
def test_plain_mode_shows_a_harnesss_card_and_answer(folder, server, python_loop):
    (folder / "a.txt").write_text("x")
    server.add(call("delete", path="a.txt"), "It is gone.")
    with Terminal([*PROGRAM, "--plain", "Delete it.", "--harness", python_loop, *model(server)], folder) as terminal:
        terminal.wait_for("Delete a.txt?", "approve")
        terminal.read(0.6)
        terminal.type("y\r")
        terminal.wait_for("It is gone.")
    assert not (folder / "a.txt").exists()


@pytest.mark.slow
async def test_a_killed_agent_takes_its_harness_along_and_a_copys_card_does_not_come_back(
    agent, puppet, folder, server
):
    (folder / "a.txt").write_text("x")
    puppet.does("await call('set_transcript', [user('Kept.')]); await use('delete', {path: 'a.txt'}, 'scratch');")
    with Terminal([*PROGRAM, "Try it.", "--harness", puppet.command(), *model(server)], folder) as terminal:
        terminal.wait_for("in the copy scratch?")
    wait_until(lambda: is_gone(puppet.logged("pid")[0]))
    agent.answers = ["approve"]
    await agent.resume(harness=puppet.command())
    assert (await until(lambda: agent.all(ToolResult)))[0].status == "denied" and (folder / "a.txt").exists()
    await puppet.turn("")
    assert puppet.given["transcript"][0]["content"][0]["text"] == "Kept."
    assert puppet.given["events"][-1]["data"]["outcome"]["status"] == "unknown"


async def test_the_pages_harness_and_registration_work(agent, home, folder, server):
    blocks = dict(re.findall(r"```(python|toml)\n(.*?)```", DOCS.read_text(), re.DOTALL))
    (folder / "second_look.py").write_text(blocks["python"])
    home.config.mkdir(exist_ok=True)
    home.settings.write_text(blocks["toml"])
    assert (await agent.turn("A draft.", "Better.")).text == "Better." and "Check the figures." in agent.sent


async def test_the_helper_keeps_prints_off_the_wire_and_names_the_line_that_raised(agent, folder):
    (folder / "loop.py").write_text(
        "import os\nfrom agent_tui.harness import HostError, serve\n"
        "def run(activation):\n"
        "    print('noise'); os.system('echo noise; cat')\n"
        "    try:\n        activation.call('sing')\n"
        "    except HostError as error:\n"
        "        facts = [error.code, error.fatal, os.path.isdir(activation.state_directory)]\n"
        "    return {'Go.': facts}[activation.input['message']]\n"
        "serve(run, name='noisy')\n"
    )
    await agent.open(harness=shlex.join([sys.executable, "loop.py"]))
    assert json.loads((await agent.turn()).text) == ["unknown_method", False, True]
    assert (await agent.turn(text="Other.")).detail == "The harness failed: KeyError: 'Other.' (loop.py, line 9)"


def test_the_helper_loads_nothing_but_the_standard_library():
    code = "import sys; before = {*sys.modules}; import agent_tui.harness; print(*{*sys.modules} - before)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    foreign = {name for name in loaded if name.partition(".")[0] not in sys.stdlib_module_names}
    # Python 3.15 has one module that it does not list as its own.
    assert foreign - {"_missing_stdlib_info"} == {"agent_tui", "agent_tui.harness"}
