"""Command lines that do not do what their writer meant are told so."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.agent import call
from tests.support.command import PROGRAM, command, model


@pytest.mark.slow
def test_a_mistyped_command_does_not_go_to_the_model(folder, server):
    refused = command(folder, *model(server), "sesions")
    assert refused.returncode == 2 and "Did you mean `agent-tui sessions`?" in refused.err and not server.requests
    server.add("A typo?")
    assert "A typo?" in command(folder, *model(server), "--plain", "--", "sesions").out
    assert command(folder, "help").out == command(folder, "--help").out


@pytest.mark.slow
@pytest.mark.parametrize("piped", [b"", b"a diff\n"])
def test_input_that_is_not_read_is_pointed_out(folder, server, piped):
    server.add("Fine.")
    done = command(folder, "run", "Review this", *model(server), input=piped)
    assert done.returncode == 0 and ("Standard input is read only for" in done.err) == bool(piped)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_output_that_cannot_be_written_names_the_cause(folder):
    with open("/dev/full", "w") as full:
        done = subprocess.run([*PROGRAM, "ledger", "--json"], cwd=folder, stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, b"agent-tui: No space left on device\n")


@pytest.mark.slow
def test_undo_with_nothing_in_the_latest_session_points_to_the_others(folder, server):
    server.add(call("write_file", path="a", content="a"), "Written.", "Hello.")
    for prompt in ("Write", "Hi"):
        command(folder, "run", prompt, *model(server))
    assert "--session ID" in command(folder, "undo").out and (folder / "a").exists()


@pytest.mark.slow
def test_going_on_with_another_model_is_said(folder, server):
    server.otherwise = "Hello."
    command(folder, "run", "Hi", *model(server))
    assert "last used" not in command(folder, "run", "--continue", "Hi", *model(server)).err
    said = command(folder, "run", "--continue", "Hi", *model(server, "compatible/other")).err
    assert "last used compatible/scripted, and goes on with compatible/other" in said


@pytest.mark.slow
def test_a_new_conversation_does_not_renew_the_budget(folder, server):
    server.add("Hello.")
    said = command(folder, "--plain", "--max-tokens", "1", *model(server), input=b"Hi\n/clear\nHi\nn\n").out
    assert "the cap is 1." in said and len(server.requests) == 1


def test_windows_gets_one_sentence_and_no_traceback():
    as_on_windows = "import runpy, sys; sys.platform = 'win32'; sys.modules['fcntl'] = None"
    program = f"{as_on_windows}; runpy.run_module('agent_tui', run_name='__main__')"
    done = subprocess.run([sys.executable, "-c", program, "--version"], capture_output=True, text=True)
    assert done.returncode == 1 and "WSL" in done.stderr and done.stderr.count("\n") == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "piped", "prompt"),
    [
        (["run", "Explain:", "--stdin"], b"a log\n", "Explain:\n\na log\n"),
        (["run", "- one\n- two", "--max-steps", "3"], b"", "- one\n- two"),
        (["--max-steps=3", "run", "--fix is the flag to add"], b"", "--fix is the flag to add"),
    ],
)
def test_the_prompt_is_what_was_given(folder, server, arguments, piped, prompt):
    server.add("Fine.")
    assert command(folder, *arguments, *model(server), input=piped).out == "Fine.\n"
    assert server.requests[0]["messages"][-1]["content"] == prompt
