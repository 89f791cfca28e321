"""The product as users get it: installed outside the checkout, and driven through a real terminal."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from agent_tui.testing import Reply
from tests.support.agent import call
from tests.support.command import model
from tests.support.files import processes_in, put, repository
from tests.support.terminal import Terminal

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def install(tmp_path):
    """Dependencies are borrowed from the test environment, so that no network is needed."""

    def install(kind):
        source, environment = tmp_path / "source", tmp_path / "environment"
        for name in ("agent_tui", "themes", "loops"):
            shutil.copytree(CHECKOUT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
        repository(source, {name: (CHECKOUT / name).read_bytes() for name in ("pyproject.toml", "README.md")})
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
        put(next(environment.glob("lib/*/site-packages")), {"borrowed.pth": sysconfig.get_path("purelib")})
        pip = [environment / "bin/python", "-m", "pip", "-q"]
        offline = ["--no-deps", "--no-index", "--no-build-isolation"]
        requirement = f"git+{source.as_uri()}"
        if kind == "wheel":
            subprocess.run([*pip, "wheel", *offline, "-w", tmp_path, source], check=True)
            requirement = next(tmp_path.glob("*.whl"))
        subprocess.run([*pip, "install", *offline, "--ignore-installed", "--no-compile", requirement], check=True)
        shutil.rmtree(source)
        return environment / "bin/agent-tui"

    return install


def test_chat_approve_decline_undo_and_evidence_from_a_wheel(install, folder, server):
    put(folder, {"notes.txt": "keep me\n", "old.log": "stale\n"})
    server.add(
        "Hello, **there**: list[int] and a[/b].",
        call("delete", path="old.log"), "The log is gone.",
        call("shell", command="rm notes.txt"), "Leaving it.",
        call("shell", command="seq 90000"), "Counted.",
        call("shell", command="sleep 600"),
        Reply("Still here."),
    )  # fmt: skip
    with Terminal([install("wheel"), *model(server)], folder) as app:
        app.wait_for("Ask anything")
        app.type("Hi\nagain\r")
        app.wait_for("Hello, there: list[int] and a[/b].", "in 100", "out 20", "cost unknown")
        assert server.requests[0]["messages"][-1]["content"] == "Hi\nagain"

        app.type("Tidy up\r")
        app.wait_for("Delete old.log?", "stale", "Can be undone")
        app.answer("y")
        app.wait_for("The log is gone.", "verified")
        assert not (folder / "old.log").exists()

        app.type("And the notes\r")
        app.wait_for("$ rm notes.txt", "`rm` deletes files")
        app.answer("nI still need those\r")
        app.wait_for("Leaving it.", "Declined")
        assert "Ran rm" not in app.text
        assert server.requests[-1]["messages"][-1]["content"].endswith("I still need those")
        assert (folder / "notes.txt").exists()

        app.type("/undo\r")
        app.wait_for("restored old.log")
        assert (folder / "old.log").read_text() == "stale\n"

        app.type("Count\r")
        app.wait_for("Counted.")
        assert "\\n45678\\n" not in str(server.requests[-1])
        app.type("/evidence e3\r")
        app.wait_for("What the model saw", "of 90,000")
        app.type("/")
        app.wait_for("a regular expression")
        app.type("^45678$\r")
        app.wait_for("45678 45678")
        app.type("\x1b")
        app.wait_for("Ask anything")

        app.type("Wait\r")
        app.wait_for("Running sleep 600")
        app.type("\x1b")
        app.wait_for("Stopped.")
        app.type("There?\r")
        app.wait_for("Still here.")
        assert app.leave() == 0
    assert not processes_in(folder)


@pytest.mark.slow
def test_the_demo_and_the_themes_from_a_git_url(install, home, folder, tmp_path):
    put(home.config, {"settings.toml": 'theme = "light"'})
    program = install("git")
    loop = subprocess.run([program, "loop", "run", "page-count", "--yes", "--apply"], cwd=folder, capture_output=True)
    assert loop.stdout.startswith(b"DONE") and b"loop new page-count DIR" in loop.stderr
    shutil.rmtree(home.data)
    with Terminal([program, "demo"], folder, size=(80, 24)) as app:
        app.wait_for("demo (recorded replies)", "Discounts come out")
        assert app.screen.buffer[0][0].bg == "fcfcfa"
        app.type("\r")
        app.wait_for("22.90", "3 files")
        app.type("\r")
        app.wait_for("0 of 3 viewed")
        app.type("q")
        app.wait_for("Tidy up")
        app.type("\r")
        app.wait_for("y keep")
        app.read(0.6)
        app.type("y")
        app.wait_for("The drafts are gone", "/undo")
        app.type("\r")
        app.wait_for("restored drafts/launch-plan.md")
        app.type("\r")
        app.wait_for("finds it", "'grinder' is -4500")
        assert app.leave() == 0
    assert [*folder.iterdir(), *(tmp_path / "tmp").iterdir()] == []
    assert not home.data.exists()
