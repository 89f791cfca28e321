"""A short sketch of a project for the start of a session. It has names and shapes, and never a value."""

import csv
import json
import os
import re
import shutil
import subprocess
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from agent_tui._protocol.text import count, one_line, scrub
from agent_tui._store.secret_files import is_secret_file
from agent_tui._system.document import Document, unify

MAX_BYTES = 1200
_ENTRIES, _TOP, _DATA_FILES, _KEYS, _READ_BYTES = 3000, 20, 6, 10, 300_000
_SKIPPED = {"node_modules", "venv", "__pycache__", "target", "dist", "build", "vendor", "site-packages"}
_LANGUAGES = {
    ".py": "Python", ".js": "JavaScript", ".jsx": "JavaScript", ".ts": "TypeScript", ".tsx": "TypeScript", ".go": "Go",
    ".rs": "Rust", ".java": "Java", ".kt": "Kotlin", ".c": "C", ".cpp": "C++", ".cc": "C++", ".cs": "C#", ".rb": "Ruby",
    ".php": "PHP", ".swift": "Swift", ".sh": "shell", ".sql": "SQL", ".html": "HTML", ".md": "Markdown",
    ".ex": "Elixir",
}  # fmt: skip
# A file, what it has to hold, and the command.
_TESTS = (
    ("scripts/test", "", "scripts/test"), ("Makefile", r"(?m)^test:", "make test"),
    ("package.json", '"test":', "npm test"),
    ("pyproject.toml", "pytest", "pytest"), ("pytest.ini", "", "pytest"), ("conftest.py", "", "pytest"),
    ("tox.ini", "", "tox"),
    ("Cargo.toml", "", "cargo test"), ("go.mod", "", "go test ./..."), ("pom.xml", "", "mvn test"),
    ("gradlew", "", "./gradlew test"),
)  # fmt: skip
_NOT_DATA = re.compile(r"package(-lock)?\.json|[tj]sconfig.*|composer\..*")
# Anything else may be a value that is used as a key: an address, an id, a person's name.
_NAME = re.compile(r"[^\W\d][\w -]{0,23}(?<!\d\d\d)")
_HEADING = re.compile(
    r"(?i)(\w+[ _])?(id|name|title|type|date|time|email|status|description|item|key|value|text|label)"
)
_PERSON = re.compile(r"\w+( [A-Z]\w+)+")


def digest(root: Path, hides: Callable[[Path], bool]) -> str:
    files, more = _files(root, hides)
    if not files:
        return ""
    tops = Counter(file.parts[0] + "/" * (len(file.parts) > 1) for file in files)
    names = [
        f"{name} ({number})" if name.endswith("/") else name
        for name, number in sorted(tops.items(), key=lambda top: (top[0][-1] != "/", top))
    ]
    languages = Counter(_LANGUAGES[file.suffix] for file in files if file.suffix in _LANGUAGES)
    tests = [command for name, needs, command in _TESTS if Path(name) in files and _holds(root / name, needs)]
    lines = [
        f"The project when the session began ({'over ' * more}{count(len(files), 'file')}):",
        one_line(", ".join(names[:_TOP]) + ", ..." * (len(names) > _TOP), 400),
        "Languages: " + ", ".join(name for name, _ in languages.most_common(4)) if languages else "",
        "Tests probably run with: " + ", ".join(dict.fromkeys(tests)) if tests else "",
        _git(root),
    ]
    data = [
        file
        for file in files
        if file.suffix.lower() in (".json", ".jsonl", ".csv", ".tsv") and not _NOT_DATA.fullmatch(file.name)
    ]
    lines += [
        one_line(f"{file}: {_data_shape(root / file)}", 200) for file in data[:_DATA_FILES] if not is_secret_file(file)
    ]
    while len((text := scrub("\n".join(filter(None, lines)))).encode()) > MAX_BYTES:
        lines.pop()
    return text


def _files(root: Path, hides: Callable[[Path], bool]) -> tuple[list[Path], bool]:
    """The nearest first, and whether there are more."""
    pending, files, seen = deque([root]), [], 0
    while pending and seen < _ENTRIES:
        with suppress(OSError), os.scandir(pending.popleft()) as scan:
            for entry in sorted(islice(scan, _ENTRIES), key=lambda entry: entry.name):
                seen += 1
                if entry.name.startswith(".") or entry.name in _SKIPPED or hides(Path(entry)):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    pending.append(Path(entry))
                elif entry.is_file(follow_symlinks=False):
                    files.append(Path(entry).relative_to(root))
    return files, seen >= _ENTRIES


def _text(path: Path) -> str | None:
    with suppress(OSError), path.open("rb") as file:
        if document := Document.decode(file.read(_READ_BYTES)):
            return unify(document.text)
    return None


def _holds(path: Path, pattern: str) -> bool:
    return bool(re.search(pattern, _text(path) or ""))


def _git(root: Path) -> str:
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), None)
    if top is None or (git := shutil.which("git")) is None:
        return "Not a git repository." * (top is None)
    # A filter that the repository's own settings name would be run by `git status`.
    if (config := _text(top / ".git/config")) is not None and not re.search(
        r"(?i)\[\s*(filter|include|submodule|extensions)", config
    ):
        with suppress(OSError, subprocess.SubprocessError):
            command = [git, "-c", "core.fsmonitor=false", "--no-optional-locks", "status", "-sb", "--ignore-submodules"]
            head, *changed = (
                subprocess.check_output(command, cwd=root, timeout=1, stderr=subprocess.DEVNULL)
                .decode(errors="replace")
                .splitlines()
            )
            return f"Git: {one_line(head[3:], 80)}; {count(len(changed), 'path')} not committed."
    return "A git repository."


def _data_shape(path: Path) -> str:
    if (text := _text(path)) is None:
        return "shape unknown"
    if not text.strip():
        return "empty, so its shape is unknown"
    with suppress(ValueError, RecursionError, csv.Error, StopIteration, IndexError):
        if path.suffix.lower() == ".json":
            if first := re.match(r"\s*\[\s*(?=[^\s\]])", text):  # of a long list, only the start was read
                return f"[{_shape(json.JSONDecoder().raw_decode(text, first.end())[0], 0)}]"
            return _shape(json.loads(text), 0)
        if path.suffix.lower() == ".jsonl":
            return "lines of " + _shape(json.loads(text.lstrip().partition("\n")[0]), 1)
        return _columns(text)
    return "shape unknown"


def _columns(text: str) -> str:
    lines = [line for line in text.split("\n")[:30] if line.strip(",;\t| ") and not line.startswith(("sep=", "#"))]
    separator = max(",;\t|", key=lambda each: sum(line.count(each) for line in lines))
    rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator)]
    width = max(sum(map(bool, row)) for row in rows)
    head, *body = rows[next(at for at, row in enumerate(rows) if sum(map(bool, row)) == width) :]
    while not head[-1]:
        head.pop()
    # A first row of plain words may be data too, unless the rows below it look different.
    differs = any(
        (cells := [row[at] for row in body if at < len(row) and row[at]]) and not any(map(_NAME.fullmatch, cells))
        for at in range(len(head))
    )
    if all(map(_NAME.fullmatch, filter(None, head))) and (differs or any(map(_HEADING.fullmatch, head))):
        return (
            f"columns {', '.join(head[:_KEYS])}{', ...' * (len(head) > _KEYS)}"
            + "; no rows, so their types are unknown" * (not body)
        )
    return count(len(head), "column")


def _shape(value: Any, depth: int) -> str:
    if isinstance(value, list):
        return f"[{_shape(value[0], depth)}]" if value else "[empty: item shape unknown]"
    if not isinstance(value, dict):
        return {str: "string", bool: "boolean", type(None): "null"}.get(type(value), "number")
    if not value or depth > 2:
        return "{...}" if value else "{empty: keys unknown}"
    shapes = {key: _shape(item, depth + 1) for key, item in islice(value.items(), _KEYS)}
    is_table = len(shapes) > 1 and len(set(shapes.values())) == 1 and isinstance(next(iter(value.values())), dict)
    if is_table or all(map(_PERSON.fullmatch, shapes)) or not all(map(_NAME.fullmatch, shapes)):
        return f"{{any key: {next(iter(shapes.values()))}}}"
    return "{" + ", ".join(f"{key}: {shape}" for key, shape in shapes.items()) + ", ..." * (len(value) > _KEYS) + "}"
