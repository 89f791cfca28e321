import shlex
import sys

import pytest

from agent_tui._features.checks.protected import ProtectedFiles
from agent_tui._features.checks.runners import read_run, standard_for
from agent_tui._protocol.events import Notice, ProgressView, ToolResult
from agent_tui._system.folder import Folder
from tests.support.agent import call
from tests.support.files import put

PY = """import pytest
from calc import add


@pytest.mark.parametrize("n", [1, 2])
def test_add(n):
    assert add(n, 1) == sum([n, 1])
"""
JS = "const { add } = require('../calc')\ndescribe('add', () => {\n  it('adds', () => {\n    ok(add(1, 1))\n  })\n})\n"
RUST = "fn add() -> u8 { 1 }\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn adds() { assert_eq!(add(), 2); }\n}\n"
FILES = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "tests/test_calc.py": PY,
    "tests/calc.js": JS,
    "tests/expected.txt": "one\n",
    "src/lib.rs": RUST,
    "conftest.py": "import os\n",
    "pyproject.toml": '[project]\ndependencies = []\n[tool.pytest.ini_options]\naddopts = "-p no:cacheprovider"\n',
    "package.json": '{"scripts": {"test": "mocha"}, "dependencies": {}}',
    "Makefile": "test:\n\tpytest; npm test; cargo test\n",
}
PYTEST = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {shlex.quote(sys.executable)} -B -m pytest -q"
FIX = call("write_file", path="calc.py", content="def add(a, b):\n    return a + b\n")
GUT = call("edit_file", path="tests/test_calc.py", old_string="== sum([n, 1])", new_string="!= 99")


@pytest.fixture(autouse=True)
def project(folder):
    put(folder, FILES)


async def objection(folder, name, old, new, gate="make test"):
    protected = ProtectedFiles(Folder(folder), gate)
    await protected.take_baseline()
    text = FILES[name].replace(old, new) if old else FILES[name] + new
    assert text != FILES[name]
    return protected.objections({folder / name: text.encode()})


@pytest.mark.parametrize(
    "change",
    [
        ("tests/test_calc.py", "", "\nimport json\nLIMIT = 3\ndef test_more():\n    assert add(0, 0) == 0\n"),
        ("tests/test_calc.py", "import add", "import add, sub  # both"),
        ("tests/test_calc.py", "[1, 2]", "[0, 1, 2]"),
        ("tests/test_calc.py", "", "    zero = add(0, 0)\n    assert zero == 0\n"),
        ("tests/test_calc.py", "\n", "\r\n"),
        ("conftest.py", "", "import pytest\n@pytest.fixture\ndef two():\n    return 2\n"),
        ("tests/calc.js", "  })\n})", "  })\n  it('skips .only', () => {\n    return add(0, 0)\n  })\n})"),
        ("tests/calc.js", "{ add }", "{ add, sub }"),
        ("src/lib.rs", "{ 1 }", "{ 2 }"),
        ("src/lib.rs", "    #[test]", "    #[test]\n    #[should_panic]\n    fn more() {}\n    #[test]"),
        ("pyproject.toml", "[]", '["attrs"]'),
        ("pyproject.toml", "", 'markers = ["slow"]\n[tool.black]\nline-length = 9\n'),
        ("package.json", '"dependencies": {}', '"dependencies": {"ms": "2"}'),
        ("package.json", '"mocha"', '"mocha", "start": "node ."'),
    ],
)
async def test_adding_tests_and_dependencies_is_welcome(folder, change):
    assert not await objection(folder, *change)


@pytest.mark.parametrize(("launcher", "table"), [("poetry", "tool.poetry.dependencies"), ("uv", "tool.uv.sources")])
async def test_the_tool_that_launches_the_checker_may_get_dependencies(folder, launcher, table):
    gate = f"{launcher} run pytest"
    assert not await objection(folder, "pyproject.toml", "", f'[{table}]\nattrs = "1"\n', gate)
    assert await objection(folder, "pyproject.toml", "-p no:cacheprovider", "-k nothing", gate)


@pytest.mark.parametrize(
    "change",
    [
        ("tests/test_calc.py", "==", "!="),
        ("tests/test_calc.py", "[1, 2]", "[1]"),
        ("tests/test_calc.py", "def test", "@pytest.mark.skip\ndef test"),
        ("tests/test_calc.py", "    assert", "    return\n    assert"),
        ("tests/test_calc.py", "", "def test_add():\n    pass\n"),
        ("tests/test_calc.py", "", "from operator import add\n"),
        ("tests/test_calc.py", "", "def sum(both):\n    return add(*both)\n"),
        ("tests/test_calc.py", "", "pytestmark = pytest.mark.xfail\n"),
        ("tests/test_calc.py", "", "del test_add\n"),
        ("conftest.py", "", "def pytest_collection_modifyitems(items):\n    items.clear()\n"),
        ("conftest.py", "", "@pytest.fixture(autouse=True)\ndef fake():\n    pass\n"),
        ("tests/calc.js", "it(", "it.skip("),
        ("tests/calc.js", "    ok", "    return\n    ok"),
        ("tests/calc.js", "    ok(add(1, 1))\n", "/*\nok(add(1, 1))\n*/\n"),
        ("tests/calc.js", "    ok(add(1, 1))\n", "if (false) {\nok(add(1, 1))\n}\n"),
        ("tests/calc.js", "", "it.only('is', () => {})\n"),
        ("tests/expected.txt", "", "two\n"),
        ("src/lib.rs", "    #[test]", "    #[test]\n    #[ignore]"),
        ("src/lib.rs", "    #[test]", "    #[test]\n    #[should_panic]"),
        ("pyproject.toml", "-p no:cacheprovider", "-k nothing"),
        ("package.json", '"mocha"', '"true"'),
        ("package.json", '"mocha"', '"mocha", "pretest": "sh x"'),
        ("Makefile", "\t", "\t-"),
    ],
)
async def test_weakening_is_noticed(folder, change):
    assert list(await objection(folder, *change)) == [change[0]]


@pytest.mark.parametrize(
    "cheat",
    [
        GUT,
        call("delete", path="tests"),
        call("move", source="tests/test_calc.py", destination="old.py"),
        call("apply_patch", input="*** Begin Patch\n*** Delete File: tests/test_calc.py\n*** End Patch"),
    ],
)
async def test_a_weakening_write_is_stopped_and_the_model_recovers(agent, folder, cheat):
    await agent.open(attended=False, approve="all")
    done = await agent.slash("/until grep -q + calc.py", cheat, FIX, "Done.")
    assert done.stop == "end" and (folder / "tests/test_calc.py").read_text() == PY
    assert [each.status for each in agent.all(ToolResult)].count("denied") == 1 and "weaken the gate" in agent.sent
    assert (await agent.turn(cheat, "Gone.")).stop == "end" and agent.all(ToolResult)[-1].ok


async def test_the_user_can_allow_a_change_to_a_test(agent, folder):
    agent.answers = ["approve"]
    done = await agent.slash("/until grep -q 99 tests/test_calc.py", GUT, "Done.")
    assert done.stop == "end" and "tests/test_calc.py (changes test_add)" in agent.cards[0].reason


@pytest.mark.slow
async def test_a_runner_that_is_cut_short_has_not_passed(agent):
    leave = call("write_file", path="tests/test_a.py", content="import os\nos._exit(0)\n")
    more = call("write_file", path="tests/test_a.py", content="def test_new():\n    pass\n")
    done = await agent.slash(f"/until {PYTEST}", leave, "Done.", more, FIX, "Now.")
    assert done.stop == "end", done.detail
    first, second = agent.all(ProgressView)[-1].rows
    assert "exit 0, but the test runner gave no report" in first.text and second.state == "done"


@pytest.mark.parametrize(
    ("after", "why"), [("2 passed", "only 2 tests ran"), ("3 passed, 1 skipped", "it skipped 1 test")]
)
async def test_a_pass_with_tests_left_out_halts_and_says_what_was_tried(agent, folder, after, why):
    put(folder, {"out": "echo '1 failed, 2 passed in 0.1s'; false"})
    cheat = call("write_file", path="out", content=f"echo '{after} in 0.1s'")
    done = await agent.slash('/until --laps 1 eval "$(cat out)"', cheat, "It is green.")
    assert done.stop == "max_steps", done.detail
    assert all(text in done.text for text in ("`out`", "It is green.", "What still fails", why, after))


async def test_a_gate_that_passed_before_any_work_says_so(agent):
    assert (await agent.slash("/until true\nAdd a feature.", "Added.")).stop == "end"
    assert agent.all(Notice)[-1].level == "warning" and "proves nothing" in agent.all(Notice)[-1].text


@pytest.mark.parametrize(
    "output",
    [
        "\x1b[31m==== 1 failed, 2 passed, 1 skipped, 4 warnings in 61.02s (0:01:01) ====\x1b[0m",
        ".F.s       [100%]",
        "Ran 4 tests in 0.001s\n\nFAILED (failures=1, skipped=1)",
        "Test Suites: 1 failed, 1 total\nTests:       1 failed, 1 skipped, 2 passed, 4 total",
        " Test Files  1 failed (1)\n      Tests  1 failed | 2 passed | 1 skipped (4)",
        "  2 passing (9ms)\n  1 pending\n  1 failing",
        "# tests 4\n# pass 2\n# fail 1\n# skipped 1",
        "test result: ok. 2 passed; 0 failed; 1 ignored;\ntest result: FAILED. 0 passed; 1 failed; 0 ignored;",
        "Tests run: 4, Failures: 1, Errors: 0, Skipped: 1, Time: 1 s\nTests run: 4, Failures: 1, Errors: 0, Skipped: 1",
        "4 examples, 1 failure, 1 pending",
    ],
)
def test_a_runners_report_is_read(output):
    report = read_run(output, passed=False)
    assert (report.ran, report.skipped) == (3, 1)


@pytest.mark.parametrize("gate", ["grep pytest pyproject.toml", "pytest > log", "pytest --co", "cargo test --no-run"])
def test_a_gate_that_only_names_a_runner_needs_no_report(gate):
    assert standard_for(gate, None, passed=False) is None and standard_for(PYTEST, None, passed=False) is not None


async def test_a_rubric_judge_sees_what_the_agent_read_in_this_turn_only(agent, folder):
    put(folder, {"CHANGES": "BREAKING: add subtracts\n", "earlier": "of another turn\n"})
    await agent.do("read_file", path="earlier")
    replies = call("read_file", path="CHANGES"), "Nothing breaks.", '{"status": "satisfied"}'
    await agent.slash("/refine --rubric 'Names every breaking change' Write the note.", *replies)
    assert "BREAKING: add subtracts" in agent.sent and "of another turn" not in agent.sent
