"""Loops on the user's own project: its files, its environment, and the sandbox."""

import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from agent_tui._config.settings import load_config
from agent_tui._features.loops import lint
from agent_tui._features.loops.gates import judge
from agent_tui._features.loops.plan import Overrides, make_plan
from agent_tui._features.loops.result import apply
from agent_tui._features.loops.run import run_loop, scratch_copy
from agent_tui._features.registry import open_session
from agent_tui._protocol.errors import ToolError, UsageError
from tests.support.agent import call
from tests.support.files import put, repository, tree
from tests.support.loops import CHECK, FIX, ending, lap, make, plan, result, run
from tests.support.needs import need

PYTEST = {"kind": "pytest"}
TEST = "from sums import add\ndef test_add(): assert add(1, 2) == 3\n"
RIGHT = "def add(a, b): return a + b\n"


def environment(place, files):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", place], check=True)
    put(next(place.glob("lib/*/site-packages")), files)


@pytest.fixture
def on_project(folder, home, tmp_path):
    """Runs a loop whose seed is the repository in `folder`, and whose runner is a shell line."""

    async def start(line, gate, *, resume=None, **fields):
        runner = {"default": "shell", "agent_cmd": f"sh -c '{line}'"}
        fields = {"forbid": [], "bounds": {"max_iterations": 1}, **fields}
        loop = make(
            tmp_path / "loop", seed="repository", runner=runner, gate={"kind": "command", "run": gate}, **fields
        )
        return await run_loop(make_plan(loop, load_config(home, folder)), open_session=open_session, resume=resume)

    return start


@pytest.mark.parametrize(
    ("gate", "files"),
    [(PYTEST, {}), ({"kind": "command", "run": "python -m pytest -q seed"}, {"seed/conftest.py": "import sums"})],
)
@pytest.mark.slow
async def test_a_syntax_error_is_a_failed_lap(folder, bare_pytest, gate, files):
    laps = lap({"seed/sums.py": "def add(:"}), lap({"seed/sums.py": RIGHT})
    done = await run(make(folder, *laps, gate=gate, files={"seed/test_sums.py": TEST, **files}))
    assert ending(done) == ("DONE", 2) and "SyntaxError" in done.laps[0].verdict.output


@pytest.mark.slow
async def test_a_test_first_seed_passes_lint_but_one_without_tests_does_not(folder, home, bare_pytest):
    for name, proved in (("notes.py", []), ("test_sums.py", ["the seed fails"])):
        findings = lint.inspect(make(folder, gate=PYTEST, files={f"seed/{name}": TEST}), load_config(home, folder))
        await lint.prove_seed_fails(findings)
        assert findings.proved == proved


@pytest.mark.parametrize(("place", "has_pytest"), [("seed/.venv", False), ("../outside/env", True)])
@pytest.mark.slow
async def test_a_test_imports_from_the_users_environment_and_from_ours(
    folder, monkeypatch, bare_pytest, place, has_pytest
):
    environment(folder / place, {"theirs.py": ""})
    if has_pytest:
        monkeypatch.setenv("VIRTUAL_ENV", str(folder / place))
        (next((folder / place).glob("lib/*/site-packages")) / "pytest").symlink_to(pytest.__path__[0])
    test = f"import sys, theirs, yaml\nassert (sys.prefix != {sys.prefix!r}) == {has_pytest}\n{TEST}"
    make(folder, lap({"seed/sums.py": RIGHT}), gate=PYTEST, files={"seed/test_sums.py": test})
    assert ending(await run(folder)) == ("DONE", 1)
    assert not any(".venv" in name for name in plan(folder).seed.files)


async def test_the_seed_is_the_repository_as_it_is_now_without_its_secrets(folder, home, outside, on_project):
    repository(folder, {".gitignore": "*.log\n_version.py\n", "a.txt": "old", "tests/key.pem": "", "private/a": ""})
    put(folder, {"a.txt": "edited", "new.txt": "", ".env": "", "x.log": "", "_version.py": ""})
    put(home.config, {"settings.toml": 'sandbox = "off"\ndeny = ["read(private/**)"]'})
    (folder / "inner").symlink_to("a.txt")
    (folder / "outer").symlink_to(outside)
    done = await on_project("find . -name .git -prune -o ! -type d -print > seen; cat inner > said; : > y.log", "true")
    copied = {name.removeprefix("./") for name in result(done, "seen").split()}
    assert copied == {".gitignore", "a.txt", "tests/key.pem", "new.txt", "_version.py", "inner", "seen"}
    assert (list(done.changes), result(done, "said")) == (["said", "seen"], "edited")


@pytest.mark.parametrize(
    "installed", [{"p.pth": "{src}"}, {"__editable___p_finder.py": "MAPPING: dict = {{'sums': '{src}/sums'}}"}]
)
async def test_an_editable_install_is_tested_in_the_copy_and_applied_to_the_repository(
    folder, home, on_project, installed
):
    repository(folder, {"src/sums.py": "OK = 0\n"})
    environment(folder / ".venv", {name: text.format(src=folder / "src") for name, text in installed.items()})
    done = await on_project("echo OK = 1 > src/sums.py", "python -c 'import sums; assert sums.OK'")
    assert (done.status, (folder / "src/sums.py").read_text()) == ("DONE", "OK = 0\n")
    await apply(done, load_config(home, folder), open_session=open_session)
    assert (folder / "src/sums.py").read_text() == "OK = 1\n"


async def test_a_workspaces_own_package_is_that_of_the_copy(folder, on_project):
    need(shutil.which("node"), "node")
    repository(folder, {".gitignore": "node_modules\n", "packages/own/index.js": "module.exports = 0"})
    put(folder, {"node_modules/other/index.js": "module.exports = 1", "node_modules/@shop/.keep": ""})
    (folder / "node_modules/@shop/own").symlink_to("../../packages/own")
    gate = """node -e 'process.exit(require("other") - require("@shop/own"))'"""
    done = await on_project("echo module.exports = 1 > packages/own/index.js", gate)
    assert (done.status, list(done.changes)) == ("DONE", ["packages/own/index.js"])


@pytest.mark.parametrize(("code", "status"), [(2, "HALT"), (101, "HALT"), (127, "ERROR")])
async def test_a_repositorys_gate_may_fail_with_any_status_if_it_ran(folder, on_project, code, status):
    assert (await on_project("true", f"sh -c 'exit {code}'")).status == status


async def test_a_result_never_overwrites_later_work_in_the_repository(folder, home, on_project):
    repository(folder, {"a.txt": "old"})
    done = await on_project("echo new > a.txt", "true")
    put(folder, {"a.txt": "mine"})
    with pytest.raises(ToolError, match="not as the run found it"):
        await apply(done, load_config(home, folder), open_session=open_session)


@pytest.mark.parametrize(
    ("path", "status"), [("tests/test_new.sh", "DONE"), ("check.sh", "ERROR"), ("tests/a", "ERROR")]
)
async def test_a_task_starts_where_it_was_typed_and_may_add_tests_but_not_change_them(
    folder, home, server, path, status
):
    repository(folder, {"part/check.sh": "test -e done", "part/tests/a": "1"})
    server.add(call("shell", command=f"echo : > {path}; touch done"), "Done.")
    options = {"model": "compatible/scripted", "base_url": server.url, "approve": "all"}
    config = load_config(home, folder / "part", options)
    planned = make_plan(config.folder, config, Overrides(task="Finish.", gate="sh check.sh && true"))
    assert (await run_loop(planned, open_session=open_session)).status == status


def task_plan(home, folder, gate):
    return make_plan(folder, load_config(home, folder), Overrides(task="Fix.", gate=gate))


@pytest.mark.parametrize(
    ("gate", "protected"),
    [
        ("flake8 app.py", set()),
        ("mypy app.py", {"mypy.ini"}),
        ("uv run python check.py", {"check.py"}),
        ("cd part && sh -e check.sh", {"part/check.sh"}),
        ("make test", {"Makefile", "mypy.ini"}),
    ],
)
def test_a_task_protects_the_checker_and_not_what_it_checks(folder, home, gate, protected):
    repository(folder, {"app.py": "", "check.py": "", "part/check.sh": "", "mypy.ini": "", "Makefile": "test:; mypy ."})
    assert task_plan(home, folder, gate).protection.files == protected


@pytest.mark.parametrize("gate", ["! grep -q TODO a.txt", "(test -f a.txt)", "test -f ?.txt", "source a.sh; [[ $A ]]"])
async def test_a_tasks_gate_is_a_shell_line_like_any_other_gate(folder, home, gate):
    repository(folder, {"a.txt": "", "a.sh": "A=1"})
    planned = task_plan(home, folder, gate)
    async with scratch_copy(planned) as (_, site):
        assert (await judge(planned.checks, site)).passed


def test_a_tasks_gate_that_would_always_pass_is_refused(folder, home):
    with pytest.raises(UsageError, match="would always pass"):
        task_plan(home, folder, "pytest -q | tail -5")


def test_a_task_needs_a_gate_and_a_project(home):
    config = load_config(home, Path.home())
    for gate, message in ((None, "needs a task, and a gate"), ("true", "holds your home folder")):
        with pytest.raises(UsageError, match=message):
            make_plan(config.folder, config, Overrides(task="Fix.", gate=gate))


@pytest.fixture
def sandboxed(folder, home, tmp_path):
    put(home.config, {"settings.toml": ""})
    need("writes stay in" in plan(make(tmp_path / "probe")).text(), "a sandbox")


async def test_the_runner_and_the_gate_write_only_in_the_copy(folder, outside, sandboxed):
    before = tree(outside)
    script = f"touch {outside}/runner; echo right > seed/answer.txt"
    make(folder, script=script, files={"seed/check.sh": f"touch {outside}/gate; {CHECK}"})
    for runner in ("shell", "worktree"):
        assert result(await run(folder, runner=runner), "seed/answer.txt") == FIX["seed/answer.txt"]
    assert tree(outside) == before


@pytest.mark.slow
async def test_a_loop_folder_keeps_the_network_and_a_repository_gets_what_is_allowed(
    folder, home, tmp_path, on_project, sandboxed
):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        gate = f"bash -c ': < /dev/tcp/127.0.0.1/{port}'"
        assert (await run(make(tmp_path / "own"), gate=gate)).status == "DONE"
        assert (await on_project("true", gate)).status == "HALT"
        put(home.config, {"settings.toml": f'sandbox_hosts = ["localhost:{port}"]'})
        assert (await on_project("true", gate)).status == "DONE"


async def test_a_python_function_reports_from_the_sandbox(folder, sandboxed):
    glue = "def run_turn(*_):\n    open('seed/answer.txt', 'w').write('right')\n    return {'tokens': 3}"
    done = await run(
        make(folder, runner={"default": "python_callable", "module_path": "glue"}, files={"glue.py": glue})
    )
    assert (done.status, done.tokens) == ("DONE", 3)
