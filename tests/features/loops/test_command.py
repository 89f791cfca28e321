import json
import os
import pty
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from agent_tui._cli.main import main
from tests.support.agent import PATIENCE
from tests.support.command import PROGRAM, command, events, start, wait_until
from tests.support.files import processes_in, put, tree
from tests.support.loops import busy, lap, make


@pytest.fixture
def here(folder, monkeypatch, capfd):
    """`agent-tui` in this process, which saves a launch where neither input nor signals matter."""

    def call(*arguments):
        monkeypatch.chdir(folder)
        monkeypatch.setattr(sys, "argv", ["agent-tui", *arguments])
        with pytest.raises(SystemExit) as ended:
            main()
        return SimpleNamespace(returncode=ended.value.code, **capfd.readouterr()._asdict())

    return call


@pytest.mark.slow
def test_a_run_is_shown_checked_applied_and_undone(folder, here):
    assert here("loop", "new", "command", "sorted").returncode == 0
    before = tree(folder)
    done = command(folder, "loop", "run", "sorted", "--yes", "--json", "--apply")
    printed = json.loads(done.out)
    assert (done.returncode, printed["status"], printed["reason"], printed["laps"]) == (0, "DONE", "gate-passed", 1)
    assert "command: sh seed/check.sh" in done.err
    assert (folder / "sorted/seed/words.txt").read_text() == "apple\npear\nquince\n"
    assert here("undo").returncode == 0 and tree(folder) == before
    assert "-pear\n apple\n+pear" in here("loop", "runs", printed["run"], "--diff").out
    assert here("loop", "verify", printed["run"], "--head", printed["head"]).returncode == 0
    os.truncate(printed["receipts"], 0)
    assert here("loop", "verify").returncode == 1


def test_several_loops_run_side_by_side_and_the_worst_status_is_the_exit_code(folder, tmp_path, here):
    for own, other in ("ab", "ba"):  # each waits for the other
        script = f"touch {tmp_path}/{own}; until [ -e {tmp_path}/{other} ]; do sleep 0.05; done"
        make(folder / own, script=f"{script}; echo right > seed/answer.txt")
    make(folder / "c", *busy(1), bounds={"max_iterations": 1})
    make(folder / "d", lap({"seed/check.sh": ""}))
    done = here("loop", "run", ".", "--yes", "--json")
    assert [each["status"] for each in events(done.out)] == ["DONE", "DONE", "HALT", "ERROR"]
    assert done.returncode == 3 and "[4 of 4]" in done.err


@pytest.mark.parametrize("verb", ["run", "lint"])
def test_nothing_runs_without_consent(folder, tmp_path, verb):
    make(folder, files={"seed/check.sh": f"touch {tmp_path}/ran"})
    refused = command(folder, "loop", verb, ".", input=b"y\n")
    assert refused.returncode == 2 and "--yes" in refused.err and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("answer", "edits", "status"), [(b"y\n", False, 0), (b"\n", False, 2), (b"y\n", True, 2)])
def test_a_yes_at_the_terminal_covers_what_was_shown(folder, answer, edits, status):
    keyboard, terminal = pty.openpty()
    with subprocess.Popen([*PROGRAM, "loop", "run", make(folder)], stdin=terminal, stderr=subprocess.PIPE) as process:
        shown = b""
        while not shown.endswith(b"[y/N] "):
            more = process.stderr.read1()
            assert more, shown
            shown += more
        put(folder, {"seed/check.sh": "exit 0"} if edits else {})
        os.write(keyboard, answer)
        assert process.wait(PATIENCE) == status
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.slow
def test_yes_approves_no_result(folder):
    paused = command(make(folder, rung="L2"), "loop", "run", ".", "--yes", "--json")
    assert (paused.returncode, json.loads(paused.out)["status"]) == (1, "PAUSE") and "+right" in paused.err
    assert command(folder, "loop", "resume", input=b"y\n").out.startswith("DONE")


@pytest.mark.parametrize("way", ["kill", "signal"])
@pytest.mark.slow
def test_a_loop_is_killed_from_another_terminal_and_resumed(folder, tmp_path, here, way):
    script = f"[ -e seed/half ] && echo right > seed/answer.txt && exit; touch seed/half {tmp_path}/begun; sleep 600"
    with start(make(folder, script=script), "loop", "run", ".", "--yes", "--json") as process:
        wait_until((tmp_path / "begun").exists)
        if way == "kill":
            assert "KILLED" in here("loop", "kill").out
        else:
            process.send_signal(signal.SIGINT)
        assert (json.load(process.stdout)["status"], process.wait(PATIENCE)) == ("KILLED", 1)
    assert not processes_in(tmp_path / "tmp")
    assert json.loads(here("loop", "resume", "--yes", "--json").out)["status"] == "DONE"


def test_a_catalog_is_listed_and_audited_with_its_bad_folders_named(folder, here):
    make(folder / "loops/good")
    make(folder / "loops/never", *busy(5))
    make(folder / "loops/typo", rung="L9")
    assert "`rung` is 'L9'" in here("loop", "list").out
    audit = here("loop", "audit", "--yes", "--json")
    good, never, typo = json.loads(audit.out)
    assert (audit.returncode, good["proved"]) == (2, ["the seed fails", "the fix passes after 1 lap"])
    assert "ends with HALT" in never["errors"][0] and "typo/loop.yaml" in typo["errors"][0]
    assert here("loop", "run", "absent").returncode == 2
