import json
import signal
import socket
import subprocess
import sys

import pytest

from agent_tui._config.error_log import error_log_path
from agent_tui.testing import Reply
from tests.support.agent import call
from tests.support.command import command, events, model, start, wait_until
from tests.support.files import processes_in, put


@pytest.mark.slow
def test_run_prints_events_and_the_other_commands_read_its_session(folder, server):
    put(folder, {"a.txt": "one\n"})
    calls = [
        ("edit_file", {"path": "a.txt", "old_string": "one", "new_string": "two"}),
        ("shell", {"command": "seq 50000"}),
        ("delete", {"path": "a.txt"}),
    ]
    server.add(Reply(reasoning="Hm.", calls=calls), "Changed.")
    done = command(folder, "run", "-", "--json", *model(server), input="\ufeffChange é".encode("utf-16-le"))
    lines = events(done.out)
    assert done.returncode == 0
    assert server.requests[0]["messages"][-1]["content"] == "Change é"
    assert [line["type"] for line in lines] == ["reasoning", *["tool_call"] * 3, *["tool_result"] * 3, "text", "done"]
    assert [(line["ok"], line["evidence"]) for line in lines[4:7]] == [(True, "e1"), (True, "e2"), (False, "e3")]
    last = lines[-1]
    assert (last["stop"], last["text"], last["cost_usd"]) == ("end", "Changed.", None)
    assert last["usage"] == {"input": 200, "cache_read": 0, "cache_write": 0, "output": 40}

    assert last["session"] in command(folder, "sessions").out
    assert "shell seq 50000" in command(folder, "evidence").out
    assert command(folder, "evidence", "e2").out == "".join(f"{number}\n" for number in range(1, 50001))
    assert (
        command(folder, "evidence", "e2", "--grep", "^2500.$", "--lines", "25008:30000").out
        == "25008:25008\n25009:25009\n"
    )
    assert command(folder, "evidence", "e2", "--seen").out == server.requests[1]["messages"][-2]["content"]
    [effect] = json.loads(command(folder, "ledger", "--json").out)
    assert (effect["id"], effect["undoable"], effect["files"][0]["path"]) == ("c1", True, "a.txt")
    assert command(folder.parent, "undo", "--session", last["session"]).returncode == 0
    assert (folder / "a.txt").read_text() == "one\n"
    assert command(folder, "redo").returncode == 0
    put(folder, {"a.txt": "mine\n"})
    assert (command(folder, "undo").returncode, (folder / "a.txt").read_text()) == (1, "mine\n")

    audit = events(command(folder, "audit").out)
    assert [line["decision"] for line in audit if line["type"] == "decided"] == ["allow", "allow", "ask"]
    assert {"effect_intended", "effect_recorded", "reverted", "done"} <= {line["type"] for line in audit}


@pytest.mark.slow
def test_plain_run_prints_only_the_answer_and_takes_options_before_the_command(folder, server):
    server.add(call("list_files"), "Empty \x1b[2Jhere.")
    done = command(folder, *model(server), "run", "What is here?")
    assert done.out == "Empty here.\n"
    assert "cost unknown" in done.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", " "], "prompt is empty"),
        (["run", "x", "--max-steps", "0"], "--max-steps"),
        (["run", "x", "--max-cost", "nan"], "--max-cost"),
        (["run", "x", "--continue"], "no session to continue"),
        (["run", "x", "--resume", "nope"], "No session has the id"),
        (["run", "x", "--add-folder", "nope"], "does not exist"),
        (["hello"], "needs a terminal"),
    ],
)
@pytest.mark.slow
def test_bad_usage_exits_with_2_and_names_the_cause(folder, server, arguments, cause):
    done = command(folder, *arguments, *model(server))
    assert (done.returncode, server.requests) == (2, [])
    assert cause in done.err


@pytest.mark.slow
def test_a_broken_settings_file_is_one_message(home, folder, server):
    put(home.config, {"settings.toml": "model = "})
    done = command(folder, "run", "x", *model(server))
    assert (done.returncode, done.err.count("\n")) == (2, 1)
    assert command(folder, "doctor", *model(server)).returncode == 1


@pytest.mark.slow
def test_an_unreachable_server_is_one_message_with_the_fix(folder):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        done = command(folder, "run", "x", "--json", "--model", "compatible/x", "--base-url", url)
    assert (done.returncode, events(done.out)[-1]["stop"], done.err.count("\n")) == (1, "error", 1)
    assert "Start the server" in done.err


@pytest.mark.slow
def test_doctor_finds_a_working_setup(folder, server):
    done = command(folder, "doctor", "--base-url", server.url)
    assert done.returncode == 0
    assert "compatible/scripted" in done.out


@pytest.mark.slow
def test_an_internal_error_is_one_line_and_its_traceback_is_logged_without_secrets(folder, home, server, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "hunter2hunter2hunter2")
    broken = (
        "import os; from agent_tui._cli import main, rules\n"
        "rules.folder_config = lambda: {}[os.environ['SHOP_API_KEY']]\n"
        "main.main()"
    )
    done = subprocess.run([sys.executable, "-c", broken, "rules"], cwd=folder, capture_output=True, text=True)
    log = error_log_path(home)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1) and str(log) in done.stderr
    assert "Traceback" in log.read_text() and "hunter2" not in log.read_text() + done.stderr
    assert f"note  errors    {log}" in command(folder, "doctor", *model(server)).out


@pytest.mark.slow
def test_a_projects_settings_count_once_it_is_trusted(folder, server):
    put(folder, {".agent-tui/settings.toml": 'allow = ["shell(touch *)"]'})
    server.add(*[call("shell", command="touch made"), "Done."] * 2)
    assert "ignored until you trust" in command(folder, "run", "x", *model(server)).err
    assert not (folder / "made").exists()
    assert "shell(touch *)" in command(folder, "trust").out
    command(folder, "run", "x", *model(server))
    assert (folder / "made").exists()


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_however_a_run_is_ended_no_process_is_left_and_the_session_goes_on(folder, server, number):
    server.add(call("shell", command="setsid sleep 600 & echo once >> ran; sleep 600"), "Resumed.")
    with start(folder, "run", "x", "--json", "--approve", "all", *model(server)) as process:
        wait_until(lambda: (folder / "ran").exists() and (folder / "ran").read_text())
        process.send_signal(number)
        lines = events(process.stdout.read().decode())
    wait_until(lambda: not processes_in(folder))
    assert number == signal.SIGKILL or (lines[-1]["stop"], process.returncode) == ("cancelled", 1)
    assert command(folder, "run", "And now?", "--continue", *model(server)).out == "Resumed.\n"
    assert ("Interrupted" if number == signal.SIGKILL else "Stopped") in server.requests[-1]["messages"][-2]["content"]
    assert (folder / "ran").read_text() == "once\n"
