import re
import shutil

import pytest

from agent_tui._config.settings import load_config
from agent_tui._features.loops import lint
from agent_tui._features.loops.manifest import find_loops
from agent_tui._features.loops.run import run_loop
from agent_tui._features.loops.templates import create
from agent_tui._features.registry import open_session
from agent_tui._protocol.errors import UsageError
from tests.support.files import put
from tests.support.loops import CATALOG, ending, make, plan, run
from tests.support.needs import need

_ENTRY = '{"version": 1, "interactions": [%s]}'


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rung": "L4"}, "loop.yaml: `rung` is 'L4', and must be one of L1, L2, L3"),
        ({"pattern": "x"}, "loop.yaml: `pattern` is 'x'"),
        ({"role": "qa"}, "loop.yaml: `role` is wrong: expected a list, got text"),
        ({"role": []}, "loop.yaml: `role` is wrong"),
        ({"forbid": "seed/*"}, "loop.yaml: `forbid` is wrong: expected a list, got text"),
        ({"runner": {}}, "loop.yaml: `runner.default` is missing"),
        ({"runner": {"default": "codex"}}, "`runner.default` is 'codex'"),
        ({"runner": {"default": "python_callable"}}, "`runner.module_path` is missing"),
        ({"runner": {"default": "stub", "cassette": "../c.json"}}, "`runner.cassette` names ../c.json, which is out"),
        ({"runner": {"default": "stub", "env_passthrough": ["a b"]}}, "`runner.env_passthrough` holds 'a b'"),
        ({"gate": {"kind": "command"}}, "loop.yaml: `gate.run` is missing"),
        ({"gate": {"kind": "command", "run": True}}, "expected text, got true or false (put it in quotes)"),
        ({"gate": {"kind": "command", "run": "echo 'a"}}, "`gate.run` cannot be split into words: no closing quot"),
        ({"gate": {"kind": "composite", "gates": [{"kind": "composite"}]}}, "`gate.gates[0].kind` is 'composite'"),
        ({"gate": {"kind": "composite"}}, "`gate.gates` is missing"),
        ({"gate": {"kind": "jsonschema"}}, "bounds.yaml: `schema` is missing"),
        ({"spec": "/etc/hostname"}, "`spec` names /etc/hostname, which is outside"),
        ({"spec": "TASK.md"}, "`spec` names TASK.md, which is missing"),
        ({"bounds": {"max_iterations": 1001}}, "`max_iterations` is wrong: expected a whole number <= 1000"),
        ({"bounds": {"max_iterations": True}}, "bounds.yaml: `max_iterations` is wrong"),
        ({"bounds": {"max_wallclock_s": float("nan")}}, "bounds.yaml: `max_wallclock_s` is wrong"),
        ({"bounds": {"require_approval": "no"}}, "bounds.yaml: `require_approval` is wrong"),
        ({"bounds": {"schema": "s"}, "files": {"s": '{"type": "text"}'}}, "/s: `type` is not valid in a schema"),
        ({"files": {"bounds.yaml": ""}}, "bounds.yaml: `max_iterations` is missing"),
        ({"files": {"loop.yaml": "name: a\n\tgate: b"}}, "loop.yaml is not valid YAML in line 2"),
        ({"files": {"loop.yaml": "name: !!python/name:os.getcwd"}}, "loop.yaml is not valid YAML in line 1"),
        ({"files": {"loop.yaml": "name:\xa0a\nrung: L1"}}, "It holds a no-break space"),
        ({"files": {"cassettes/default.json": _ENTRY % '{"lap": "1"}'}}, ".lap` is wrong: it cannot be '1'"),
        ({"files": {"loop.yaml": "- a"}}, "loop.yaml is wrong: expected a mapping, got a list"),
        ({"files": {"loop.yaml": b"\0\1\2"}}, "loop.yaml is not text"),
        ({"files": {"cassettes/default.json": "{"}}, "default.json is not valid JSON"),
        ({"files": {"cassettes/default.json": _ENTRY % '{"lap": 2}'}}, "`interactions[0].lap` is 2, where lap 1 is"),
        ({"files": {"cassettes/default.json": _ENTRY % '{"lap": "*"}, {"lap": "*"}'}}, "`interactions[1].lap` is '*'"),
        (
            {"files": {"cassettes/default.json": _ENTRY % '{"lap": 1, "actions": [{"type": "rm"}]}'}},
            "default.json: `interactions[0].actions[0].type` is wrong",
        ),
    ],
)  # fmt: skip
def test_a_bad_folder_is_told_by_file_and_field(folder, changes, message):
    with pytest.raises(UsageError) as caught:
        plan(make(folder, **changes))
    assert message in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_files_saved_on_windows_are_read(folder, encoding):
    make(folder, bounds={"max_tokens": 7})
    for name in ("loop.yaml", "bounds.yaml", "PROMPT.md", "cassettes/default.json"):
        (folder / name).write_bytes((folder / name).read_text().replace("\n", "\r\n").encode(encoding))
    assert plan(folder).bounds.max_tokens == 7
    assert ending(await run(folder)) == ("DONE", 1)


def test_a_misspelt_or_repeated_bound_is_pointed_out(folder):
    text = plan(make(folder, files={"bounds.yaml": "max_iterations: 2\nmax_token: 5\nmax_iterations: 9"})).text()
    assert "`max_token` is not a field, and is ignored. Did you mean `max_tokens`?" in text
    assert "`max_iterations` is given more than once" in text


def test_an_empty_task_is_pointed_out_in_the_preview(folder):
    assert "PROMPT.md is empty." in plan(make(folder, files={"PROMPT.md": "\n"})).text()


def test_the_preview_hides_no_part_of_a_command(folder):
    text = plan(make(folder, gate={"kind": "command", "run": f"echo '\x1b[2K\r{'a' * 3000}\nend'"})).text()
    assert f"\\x1b[2K\\r{'a' * 3000} ⏎ end" in text


@pytest.mark.parametrize("name", ["loop.yaml", "seed/check.sh", "cassettes/default.json", "glue.py"])
async def test_consent_does_not_cover_a_file_that_changes_afterwards(folder, name):
    shown = plan(make(folder))
    with (folder / name).open("a") as file:
        file.write("\n")
    assert plan(folder).digest != shown.digest
    with pytest.raises(UsageError, match=f"{name} changed after the preview"):
        await run_loop(shown, open_session=open_session)


async def test_deny_rules_and_read_only_hold_for_loops(folder, home):
    make(folder, gate={"kind": "command", "run": "sh -c 'touch made'"})
    with pytest.raises(UsageError, match="read-only"):
        await run(folder, {"read_only": True})
    put(home.config, {"settings.toml": 'deny = ["shell(touch *)"]'})
    with pytest.raises(UsageError, match="deny rule"):
        await run(folder)


async def linted(folder, home):
    findings = lint.inspect(folder, load_config(home, folder))
    await lint.prove_seed_fails(findings)
    return findings


@pytest.mark.parametrize(
    ("check", "error"), [("exit 0", "passes on the untouched seed"), ("exit 2", "gave no verdict on the seed")]
)
async def test_lint_wants_a_seed_that_fails(folder, home, check, error):
    findings = await linted(make(folder, files={"seed/check.sh": check}, forbid=["nothing"]), home)
    assert error in findings.errors[0]
    assert "matches no file" in findings.warnings[0] and "does not cover seed/check.sh" in findings.warnings[1]


@pytest.mark.parametrize(
    ("line", "warned"),
    [("sh -e seed/check.sh", ["seed/check.sh"]), ("pytest", ["seed/test_a.py"]), ("flake8 seed/answer.txt", [])],
)
def test_lint_warns_of_an_unprotected_checker_and_not_of_what_it_checks(folder, home, line, warned):
    make(folder, gate={"kind": "command", "run": line}, files={"seed/test_a.py": ""}, forbid=[])
    warnings = lint.inspect(folder, load_config(home, folder)).warnings
    assert re.findall(r"does not cover (\S+),", "\n".join(warnings)) == warned


@pytest.mark.parametrize("loop", find_loops(CATALOG), ids=lambda path: path.name)
async def test_each_loop_of_the_catalog_fails_untouched_and_passes_with_its_fix(loop, home, bare_pytest):
    findings = await linted(loop, home)
    done = await run(loop)
    assert (findings.errors, findings.warnings, findings.proved) == ([], [], ["the seed fails"])
    assert ending(done) == ("DONE", {"version-order": 3, "balanced-books": 2}.get(loop.name, 1))
    assert any(each.claim and not each.verdict.passed for each in done.laps) == (loop.name == "balanced-books")


@pytest.mark.parametrize("template", ["pytest", "command", "jsonschema", "node"])
async def test_a_new_loop_fails_untouched_and_passes_with_its_fix(folder, home, template, bare_pytest):
    need(template != "node" or shutil.which("node"), "node")
    made = folder / "my: loop"
    create(template, made)
    findings = await linted(made, home)
    await lint.prove_fix_passes(findings, open_session=open_session)
    assert (findings.errors, findings.warnings, len(findings.proved)) == ([], [], 2)
    with pytest.raises(UsageError, match="not an empty folder"):
        create(template, made)
