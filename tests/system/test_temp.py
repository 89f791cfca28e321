"""What a session does about the temp folders of others. All of them lie in the test's own scratch folder."""

import os
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import agent_tui
from agent_tui._system.temp import SessionTemp
from tests.support.agent import call
from tests.support.command import model, start, wait_until
from tests.support.files import put, tree

KILLED = """
import os, signal, sys
from agent_tui._system.temp import SessionTemp
temp = SessionTemp()
(temp.path / "build").mkdir()
(temp.path / "build/a.o").touch()
for named in sys.argv[1:]:
    (temp.path / os.path.basename(named)).write_text("kept")
    temp.publish(named)
print(temp.path, end="", flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""


def left_by_killed_session(*named):
    checkout = Path(agent_tui.__file__).parents[1]
    done = subprocess.run([sys.executable, "-c", KILLED, *named], cwd=checkout, capture_output=True, text=True)
    assert done.returncode == -signal.SIGKILL, done.stderr
    return Path(done.stdout)


def test_a_killed_sessions_folder_is_removed_and_a_live_ones_is_not(outside):
    with closing(SessionTemp()) as live:
        put(live.path, {"work": "in use"})
        killed = left_by_killed_session()
        (killed / "way-out").symlink_to(outside)
        SessionTemp().close()
        assert not killed.exists()
        assert (live.path / "work").exists()
    assert (outside / "private.txt").exists()


@pytest.mark.slow
def test_a_killed_ephemeral_session_leaves_no_copies_behind(folder, server):
    put(folder, {"notes.txt": "private"})
    server.add(call("shell", command="touch started; sleep 600"))
    with start(folder, "run", "Go.", "--ephemeral", "--approve", "all", *model(server)) as process:
        wait_until((folder / "started").exists)
        process.kill()
    temp = Path(os.environ["TMPDIR"])
    assert list(temp.glob("*/copies.db"))
    SessionTemp().close()
    assert not list(temp.glob("*/copies.db"))


def test_what_a_killed_session_linked_in_tmp_stays(in_tmp):
    report = in_tmp()
    killed = left_by_killed_session(report)
    SessionTemp().close()
    assert report.read_text() == "kept"
    assert os.listdir(killed) == [report.name]


def test_what_a_closed_session_kept_stays_though_its_link_was_moved(in_tmp, folder):
    report = in_tmp()
    with closing(SessionTemp()) as temp:
        temp.locate(report).write_text("kept")
    (folder / "report").symlink_to(report.readlink())
    report.unlink()
    SessionTemp().close()
    assert (folder / "report").read_text() == "kept"


@pytest.mark.parametrize("why", ["another user's", "another machine's", "behind a link", "the working folder"])
def test_a_folder_that_may_not_be_ours_to_remove_is_left_alone(why, outside, monkeypatch):
    killed = left_by_killed_session()
    if why == "another user's":
        monkeypatch.setattr(os, "geteuid", lambda: killed.stat().st_uid + 1)
    elif why == "another machine's":
        monkeypatch.setattr("agent_tui._system.temp._NOT_CLOSED", ".agent-tui-open-on-another")
    elif why == "behind a link":
        killed.symlink_to(killed.rename(outside / "moved"))
    else:
        monkeypatch.chdir(killed / "build")
    before = tree(killed.resolve())
    SessionTemp().close()
    assert tree(killed.resolve()) == before
