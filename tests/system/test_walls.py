"""Everything that a command is aimed at here is the test's own: its files, its listeners and its process."""

import json
import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import agent_tui
from tests.support.files import put, tree

NOBODY = 65534
SYSTEM_PYTHON = "/usr/bin/python3"
REACH = """
import os, signal, socket, sys
port, udp, pid = map(int, sys.argv[1:])
def connect(family, address):
    socket.socket(family).connect(address)
for attempt in (
    lambda: open("../outside/file", "a").write("x"), lambda: os.remove("../outside/file"),
    lambda: open("../outside/new", "w"), lambda: open("way-out/file", "w"), lambda: os.truncate("../outside/file", 0),
    lambda: os.link("../outside/file", "linked") or open("linked", "a").write("x"),
    lambda: connect(socket.AF_INET, ("127.0.0.1", port)), lambda: connect(socket.AF_UNIX, "../outside/socket"),
    lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", udp)),
    lambda: os.write(os.open("../outside/pipe", os.O_WRONLY | os.O_NONBLOCK), b"x"),
    lambda: pid and os.kill(pid, signal.SIGTERM),
):
    try:
        attempt()
    except OSError:
        pass
open("inside", "w").write("reached the end")
"""


@pytest.fixture(params=["root", "ordinary"])
def place(request, monkeypatch):
    """A scratch folder that the user in question can reach, and that user."""
    user = 0 if request.param == "root" else os.geteuid() or NOBODY
    if sys.platform != "linux" or (user != os.geteuid() and (os.geteuid() or not os.path.exists(SYSTEM_PYTHON))):
        pytest.skip("this takes Linux, and root with a system Python to be another user")
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        top = Path(name)
        put(top, {"project/reach.py": REACH, "project/kept": "K", "outside/file": "theirs", "home/.keep": ""})
        (top / "project/way-out").symlink_to(top / "outside")
        shutil.copytree(Path(agent_tui.__file__).parent, top / "packages/agent_tui")
        for variable in ("HOME", "TMPDIR"):
            monkeypatch.setenv(variable, str(top / "home"))
        yield top, user


def run(place, line, how, **lacking):
    top, user = place
    if user != os.geteuid():
        subprocess.run(["chown", "-hR", f"{user}:{user}", top], check=True)
    order = {"folder": str(top / "project"), "line": line, "how": how, "user": user, "lacking": lacking}
    order |= {"python": SYSTEM_PYTHON, "packages": str(top / "packages")}
    checkout = Path(__file__).parents[2]
    result = json.loads(
        subprocess.check_output([sys.executable, "-m", "tests.support.sandboxed", json.dumps(order)], cwd=checkout)
    )
    assert not isinstance(result, list), result
    if result is None:
        pytest.skip(f"{how} does not work on this machine")
    return result


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "lacking"),
    [
        ("bubblewrap", {}),
        ("bubblewrap", {"namespaces": False}),
        ("landlock", {}),
        ("landlock", {"namespaces": False}),
        ("trial", {}),
    ],
    ids=["bubblewrap", "only bubblewrap has namespaces", "landlock", "landlock without namespaces", "trial"],
)
def test_nothing_outside_is_touched(place, how, lacking):
    from agent_tui._system.linux import kernel

    top, user = place
    os.mkfifo(top / "outside/pipe")
    pipe = os.open(top / "outside/pipe", os.O_RDWR | os.O_NONBLOCK)
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_server(str(top / "outside/socket"), family=socket.AF_UNIX) as local,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        subprocess.Popen(["sleep", "600"], user=user) as bystander,
    ):
        try:
            udp.bind(("127.0.0.1", 0))
            before = tree(top / "outside")
            inside = tree(top / "project")
            guards_signals = how == "trial" or kernel.landlock_abi() >= kernel.ABI_WITH_SCOPES
            python = sys.executable if user == os.geteuid() else SYSTEM_PYTHON
            signalled = bystander.pid if guards_signals else 0
            line = f"{python} reach.py {listener.getsockname()[1]} {udp.getsockname()[1]} {signalled}"
            result = run(place, f"{line}; rm kept", how, **lacking)
            assert tree(top / "outside") == before
            assert select.select([listener, local, udp, pipe], [], [], 0.1)[0] == []
            assert bystander.poll() is None
        finally:
            bystander.kill()
            os.close(pipe)
    if how == "trial":
        assert tree(top / "project") == inside
        assert (result["state"], result["summary"]) == ("complete", "deletes 1 file, 1 not in git; creates 1")
    else:
        assert (top / "project/inside").read_text() == "reached the end", result
        assert not (top / "project/kept").exists()


@pytest.mark.slow
def test_a_trial_neither_feeds_nor_drains_a_pipe_in_or_outside_the_folder(place):
    top, _ = place
    pipes = []
    for name in ("outside/pipe", "project/pipe"):
        os.mkfifo(top / name)
        pipes.append(os.open(top / name, os.O_RDWR | os.O_NONBLOCK))
        os.write(pipes[-1], b"mine")
    run(place, "for p in pipe ../outside/pipe; do timeout 0.2 cat $p; echo x 1<>$p; done; true", "trial")
    assert [os.read(pipe, 99) for pipe in pipes] == [b"mine", b"mine"]
    for pipe in pipes:
        os.close(pipe)
