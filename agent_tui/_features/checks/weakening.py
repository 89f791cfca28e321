"""Whether a change to a test, or to a checker's settings, only adds something or could let a gate pass more easily."""

import configparser
import json
import re
import tomllib
from collections.abc import Callable, Collection
from pathlib import PurePath
from typing import Any

from agent_tui._features.checks.python_tests import python_weakening
from agent_tui._protocol.text import one_line
from agent_tui._system.line_matching import differences

CHANGED = "changes it"
_SOURCE = frozenset(
    ".js .jsx .mjs .cjs .ts .tsx .mts .cts .go .rs .java .kt .scala .cs .swift .c .cc .cpp .rb .php .ex .exs .dart "
    ".lua .sh .bats".split()
)
_IMPORT = re.compile(r"(?:import|use|using|require)\b|(?:const|let|var)\b.*\brequire\(")
_SWITCHES_OFF = re.compile(
    r"\.(?:skip|only|todo)\b|\b[xf](?:it|describe)\b|\bxtest\b|\.Skip(?:f|Now)?\("
    r"|#\[(?:ignore|cfg\((?!test))|@(?:Disabled|Ignore)|markTestSkipped"
    r"|^(?:skip|pending|exit)\b|\b(?:[eE]xit|TestMain)\(|^//go:build|^=begin|^#if 0"
)
_STRING_OR_COMMENT = re.compile(r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|//.*|/\*(?s:.*?)\*/""")
_FUNCTION_OR_RETURN = re.compile(r"\b(?:function|func|fn|fun|def|void|do|return)\b|=>|->|@Test")
_RUST_TESTS = re.compile(rb"#\[cfg\(test\)\]\s*mod \w+ \{.*?^\}", re.DOTALL | re.MULTILINE)
_PACKAGE_KEYS = "jest mocha ava c8 nyc vitest eslintConfig config workspaces".split()


def of_test(name: str, before: bytes, after: bytes) -> str:
    """Say how a change to a file of tests does more than add to them, or return ""."""
    path = PurePath(name)
    if path.suffix == ".py":
        try:
            return python_weakening(before, after)
        except SyntaxError:
            return CHANGED
    if path.suffix in _SOURCE or path.match("*requirements*.txt"):
        return _by_lines(_lines(before), _lines(after))
    # A line that is added to an expected output or a snapshot changes what is expected.
    return CHANGED


def rust_tests(source: bytes) -> bytes:
    """Return the modules of tests that a Rust file has beside its code."""
    return b"\n".join(_RUST_TESTS.findall(source))


def _lines(content: bytes) -> list[str]:
    return [line.strip() for line in content.decode("utf-8-sig", "replace").splitlines() if line.strip()]


def _by_lines(old: list[str], new: list[str]) -> str:
    for gap in differences(old, new):
        added = [new[index] for index in gap.new]
        for line in (old[index] for index in gap.old):
            if not _imports_more(line, added):
                return f"changes or removes the line `{one_line(line, 60)}`"
        for line in added:
            if _SWITCHES_OFF.search(_STRING_OR_COMMENT.sub('""', line)) or line.startswith("//go:build"):
                return f"adds `{one_line(line, 60)}`"
        if _bypasses_its_surroundings(_STRING_OR_COMMENT.sub("", "\n".join(added))):
            return f"puts `{one_line(added[0], 60)}` in the way of a test"
    return ""


def _imports_more(line: str, added: list[str]) -> bool:
    """Whether a line is an import that the added lines still have, with further names."""
    words = set(re.findall(r"\w+", line))
    return bool(_IMPORT.match(line)) and words <= set(re.findall(r"\w+", " ".join(added)))


def _bypasses_its_surroundings(code: str) -> bool:
    """Whether added code opens a comment or a block around existing lines, or changes how a function ends."""
    first = _FUNCTION_OR_RETURN.search(code)
    returns = first is not None and first[0] == "return"
    expects_failure = first is None and "should_panic" in code
    return returns or expects_failure or "/*" in code or code.count("{") != code.count("}")


def of_settings(name: str, before: bytes, after: bytes, programs: Collection[str]) -> str:
    """Say how a change to a file of settings bears on these programs, or return "". An absent file is empty."""
    file = PurePath(name).name
    if file == "conftest.py":
        return of_test(name, before, after)
    read = _READERS.get(file)
    if read is None:
        return CHANGED
    try:
        old = read(before.decode("utf-8-sig"), programs)
        new = read(after.decode("utf-8-sig"), programs)
    except (ValueError, AttributeError, TypeError, configparser.Error):
        return "leaves it unreadable"
    for key in {**old, **new}:
        if old.get(key) != new.get(key) and (key in old or not _is_a_script_of_its_own(key, old)):
            return f"changes {key}"
    return ""


def _is_a_script_of_its_own(key: str, old: Collection[str]) -> bool:
    """Whether a key is a script of package.json that npm does not run before or after an existing one."""
    return key.startswith("scripts.") and re.sub(r"\.(?:pre|post)", ".", key, count=1) not in old


def _of_pyproject(text: str, programs: Collection[str]) -> dict[str, Any]:
    whole = tomllib.loads(text)
    found = {f"tool.{name}": table for name, table in whole.get("tool", {}).items() if name in programs}
    if pytest := found.get("tool.pytest"):
        pytest.get("ini_options", pytest).pop("markers", None)  # a new test may need a new one
    found["the plug-ins of pytest"] = whole.get("project", {}).get("entry-points", {}).get("pytest11")
    return found


def _of_ini(text: str, programs: Collection[str]) -> dict[str, Any]:
    parser = configparser.RawConfigParser()
    parser.read_string(text)
    found = {}
    for section in parser.sections():
        if any(word in programs for word in re.findall(r"\w+", section.replace("testenv", "tox"))):
            found[f"[{section}]"] = {key: value for key, value in parser[section].items() if key not in _HARMLESS}
    return found


def _of_package(text: str, programs: Collection[str]) -> dict[str, Any]:
    whole = json.loads(text or "{}")
    scripts = {f"scripts.{name}": line for name, line in whole.get("scripts", {}).items()}
    return scripts | {key: whole.get(key) for key in _PACKAGE_KEYS}


_HARMLESS = ("markers", "deps")
_READERS: dict[str, Callable[[str, Collection[str]], dict[str, Any]]] = {
    "pyproject.toml": _of_pyproject,
    "setup.cfg": _of_ini,
    "tox.ini": _of_ini,
    "pytest.ini": _of_ini,
    "package.json": _of_package,
}
"""For a file that also has dependencies and the like, what picks out the checker's own settings."""
