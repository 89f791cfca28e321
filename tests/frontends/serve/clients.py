"""The example clients. They need five toolchains, so `scripts/test-clients` runs this file and the suite does not."""

import shutil
import subprocess
from pathlib import Path

import pytest

from agent_tui.testing import Reply
from tests.support.agent import PATIENCE, call
from tests.support.command import model

CLIENTS = Path(__file__).parents[3] / "examples" / "clients"
AWKWARD = 'naïve "quoted" back\\slash \\u0041 /\ttab\nline \u2028 日本語 🎉 {[,:]}\b\f'
LANGUAGES = {
    "node": (["node", "--check", "{in}/client.mjs"], ["node", "{in}/client.mjs"]),
    "go": (["go", "build", "-o", "{out}/client", "{in}/client.go"], ["{out}/client"]),
    "rust": (["rustc", "--edition=2021", "-Dwarnings", "-o", "{out}/client", "{in}/client.rs"], ["{out}/client"]),
    "ruby": (["ruby", "-wc", "{in}/client.rb"], ["ruby", "{in}/client.rb"]),
    "java": (["javac", "-Xlint:all", "-Werror", "-d", "{out}", "{in}/Client.java"], ["java", "-cp", "{out}", "Client"]),
}


@pytest.fixture(scope="module", params=LANGUAGES)
def program(request, tmp_path_factory):
    places = {"in": CLIENTS, "out": tmp_path_factory.mktemp(request.param)}
    build, start = ([word.format_map(places) for word in words] for words in LANGUAGES[request.param])
    assert shutil.which(build[0]), f"{build[0]} is not installed"
    subprocess.run(build, check=True)
    return start


@pytest.fixture
def client(program, folder):
    def run(*arguments, typed=""):
        options = {"cwd": folder, "input": typed, "capture_output": True, "text": True, "timeout": PATIENCE}
        return subprocess.run([*program, *arguments], **options)

    return run


def test_it_approves_declines_and_streams_any_text(client, server, folder):
    (folder / "old.txt").write_text("old\n")
    (folder / "kept.txt").write_text("kept\n")
    nested = {"a": [[], {}, [-1.5e-7, True, None, {"b": ""}]]}
    server.add(
        call("shell", command="rm old.txt"),
        call("delete", path="kept.txt"),
        call("unknown", **nested),
        call("write_file", path="big.txt", content="a long line " * 20_000),
        call("show", kind="choice", title="Which?", items=["this", "that"]),
        AWKWARD,
    )
    done = client(AWKWARD, *model(server), typed="y\nn\nn\n")
    assert done.returncode == 0, done.stderr
    assert server.requests[0]["messages"][-1]["content"].endswith(AWKWARD)
    assert '"rm old.txt"' in done.stdout and f"{AWKWARD}\n[end, 120 tokens out]" in done.stdout
    assert sorted(path.name for path in folder.iterdir()) == ["big.txt", "kept.txt"]


def test_it_undoes_a_turn_that_failed(client, server, folder):
    (folder / "old.txt").write_text("old\n")
    server.add(call("delete", path="old.txt"), Reply("No such luck", status=400))
    done = client("Tidy up.", *model(server), typed="y\ny\n")
    assert done.returncode == 1 and "[error, 20 tokens out]" in done.stdout and "No such luck" in done.stdout
    assert done.stdout.endswith("Undid c1.\nrestored old.txt\n") and (folder / "old.txt").read_text() == "old\n"


def test_it_reports_a_refused_request_and_a_server_that_cannot_start(client, server):
    empty = client(" ", *model(server))
    unstarted = client("Hello.", "--no-such-option")
    assert (empty.returncode, empty.stderr) == (1, "The prompt has no text.\n")
    assert unstarted.returncode == 1 and unstarted.stderr.endswith("The server has gone.\n")
