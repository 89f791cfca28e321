"""A short sketch of a project for the start of a session. It has names and shapes, and never a value."""

import csv
import json
import os
import re
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from agent_tui._agent.context.instructions import repository_top
from agent_tui._protocol.text import count, one_line, scrub
from agent_tui._store.secret_files import is_secret_file
from agent_tui._system.document import Document, unify
from agent_tui._system.git import find_git, run_git

MAX_BYTES = 1000
_MOST_ENTRIES = 3000
_MOST_TOP_NAMES = 20
_MOST_DATA_FILES = 6
_MOST_KEYS = 10
_READ_BYTES = 300_000
_DATA_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv")
_SKIPPED = {"node_modules", "venv", "__pycache__", "target", "dist", "build", "vendor", "site-packages"}
_LANGUAGES = {
    ".py": "Python",
    ".js": "JavaScript",
    ".jsx": "JavaScript",
    ".ts": "TypeScript",
    ".tsx": "TypeScript",
    ".go": "Go",
    ".rs": "Rust",
    ".java": "Java",
    ".kt": "Kotlin",
    ".c": "C",
    ".cpp": "C++",
    ".cc": "C++",
    ".cs": "C#",
    ".rb": "Ruby",
    ".php": "PHP",
    ".swift": "Swift",
    ".sh": "shell",
    ".sql": "SQL",
    ".html": "HTML",
    ".md": "Markdown",
    ".ex": "Elixir",
    ".pl": "Perl",
    ".pm": "Perl",
    ".lua": "Lua",
    ".r": "R",
    ".R": "R",
    ".scala": "Scala",
    ".dart": "Dart",
    ".hs": "Haskell",
    ".ml": "OCaml",
    ".clj": "Clojure",
    ".erl": "Erlang",
    ".jl": "Julia",
    ".zig": "Zig",
}
# A file, what it has to hold, and the command.
_TESTS = (
    ("scripts/test", "", "scripts/test"),
    ("Makefile", r"(?m)^test:", "make test"),
    ("package.json", '"test":', "npm test"),
    ("pyproject.toml", "pytest", "pytest"),
    ("pytest.ini", "", "pytest"),
    ("conftest.py", "", "pytest"),
    ("tox.ini", "", "tox"),
    ("Cargo.toml", "", "cargo test"),
    ("go.mod", "", "go test ./..."),
    ("pom.xml", "", "mvn test"),
    ("gradlew", "", "./gradlew test"),
    ("spec/spec_helper.rb", "", "rspec"),
    ("Makefile.PL", "", "prove -lr t"),
    ("composer.json", "phpunit", "vendor/bin/phpunit"),
    ("mix.exs", "", "mix test"),
)
# A lock file, a command, and how a project that has this file runs it.
_UNDER_A_MANAGER = (
    ("pnpm-lock.yaml", "npm test", "pnpm test"),
    ("yarn.lock", "npm test", "yarn test"),
    ("bun.lock", "npm test", "bun run test"),
    ("uv.lock", "pytest", "uv run pytest"),
    ("poetry.lock", "pytest", "poetry run pytest"),
    ("Gemfile", "rspec", "bundle exec rspec"),
)
_NOT_DATA = re.compile(r"package(-lock)?\.json|[tj]sconfig.*|composer\..*")
# Anything else may be a value that is used as a key: an address, an id, a person's name.
_NAME = re.compile(r"[^\W\d][\w -]{0,23}(?<!\d\d\d)")
_HEADING = re.compile(
    r"(?i)(\w+[ _])?(id|name|title|type|date|time|email|status|description|item|key|value|text|label)"
)
_PERSON = re.compile(r"\w+( [A-Z]\w+)+")


def digest(root: Path, hides: Callable[[Path], bool]) -> str:
    """Summarise the project in at most `MAX_BYTES`, leaving out the paths that `hides` names."""
    files, more = _files(root, hides)
    if not files:
        return ""
    over = "over " if more else ""
    lines = [f"The project when the session began ({over}{count(len(files), 'file')}):", _top_level(files)]
    if languages := Counter(_LANGUAGES[file.suffix] for file in files if file.suffix in _LANGUAGES):
        lines.append("Languages: " + ", ".join(name for name, _ in languages.most_common(4)))
    if tests := [command for name, needs, command in _TESTS if Path(name) in files and _holds(root / name, needs)]:
        lines.append("Tests probably run with: " + ", ".join(dict.fromkeys(_as_run_in(root, each) for each in tests)))
    lines += [_git(root), _repository_above(root, hides)]
    data = [file for file in files if file.suffix.lower() in _DATA_SUFFIXES and not _NOT_DATA.fullmatch(file.name)]
    for file in data[:_MOST_DATA_FILES]:
        if not is_secret_file(file):
            lines.append(one_line(f"{file}: {_data_shape(root / file)}", 200))
    lines = [scrub(line) for line in lines if line]
    while len("\n".join(lines).encode()) > MAX_BYTES:
        lines.pop()
    return "\n".join(lines)


def _as_run_in(root: Path, command: str) -> str:
    """A test command under the project's package manager. A workspace has its lock file at the repository's top."""
    places = (root, repository_top(root) or root)
    for lock_file, plain, managed in _UNDER_A_MANAGER:
        if command == plain and any(os.path.exists(place / lock_file) for place in places):
            return managed
    return command


def _top_level(files: list[Path]) -> str:
    """The top folders, each with its number of files, and then the top files."""
    folders = Counter(f"{file.parts[0]}/" for file in files if len(file.parts) > 1)
    names = [f"{name} ({number})" for name, number in sorted(folders.items())]
    names += sorted(file.name for file in files if len(file.parts) == 1)
    return one_line(_listed(names, _MOST_TOP_NAMES), 400)


def _listed(names: list[str], most: int) -> str:
    return ", ".join(names if len(names) <= most else [*names[:most], "..."])


def _files(root: Path, hides: Callable[[Path], bool]) -> tuple[list[Path], bool]:
    """The project's files, the nearest first, and whether there are more."""
    pending = deque([root])
    files = []
    seen = 0
    while pending and seen < _MOST_ENTRIES:
        with suppress(OSError), os.scandir(pending.popleft()) as scan:
            for entry in sorted(islice(scan, _MOST_ENTRIES), key=lambda entry: entry.name):
                seen += 1
                if entry.name.startswith(".") or entry.name in _SKIPPED or hides(Path(entry)):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    pending.append(Path(entry))
                elif entry.is_file(follow_symlinks=False):
                    files.append(Path(entry).relative_to(root))
    return files, seen >= _MOST_ENTRIES


def _text(path: Path) -> str | None:
    with suppress(OSError), path.open("rb") as file:
        if document := Document.decode(file.read(_READ_BYTES)):
            return unify(document.text)
    return None


def _holds(path: Path, pattern: str) -> bool:
    return bool(re.search(pattern, _text(path) or ""))


def _repository_above(root: Path, hides: Callable[[Path], bool]) -> str:
    """A line about the top of the repository, if the folder lies below it. Workspaces are built from there."""
    top = repository_top(root)
    if top is None or top in (root, Path.home()):
        return ""
    names = []
    with suppress(OSError):
        names = sorted(path.name for path in top.iterdir() if _is_manifest(path.name) and not hides(path))
    listed = f", which has {_listed(names, _MOST_KEYS)}" if names else ""
    return one_line(f"The repository's top is {os.path.relpath(top, root)}{listed}.", 300)


def _is_manifest(name: str) -> bool:
    return any(name == file for file, _, _ in _TESTS) or re.search(r"[.-]lock|workspace|\.work$", name) is not None


def _git(root: Path) -> str:
    """A line about the repository: its branch, and how much is not committed."""
    top = repository_top(root)
    if top is None:
        return "Not a git repository."
    if find_git() is None:
        return ""
    # A filter that the repository's own settings name would be run by `git status`.
    config = _text(top / ".git/config")
    if config is not None and not re.search(r"(?i)\[\s*(filter|include|submodule|extensions)", config):
        status = run_git("status", "-sb", "--ignore-submodules", cwd=root, timeout=1)
        if status.ok:
            head, *changed = status.output.decode(errors="replace").splitlines()
            return f"Git: {one_line(head.removeprefix('## '), 80)}; {count(len(changed), 'path')} not committed."
    return "A git repository."


def _data_shape(path: Path) -> str:
    """The structure of a JSON, JSONL or CSV file, without any of its values."""
    text = _text(path)
    if text is None:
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
    """The names of a table's columns, or only their number if the first row may be data."""
    lines = [line for line in text.split("\n")[:30] if line.strip(",;\t| ") and not line.startswith(("sep=", "#"))]
    separator = max(",;\t|", key=lambda each: sum(line.count(each) for line in lines))
    rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator)]
    # A title above the table has fewer cells, so the heading is the first of the fullest rows.
    widths = [sum(map(bool, row)) for row in rows]
    head, *body = rows[widths.index(max(widths)) :]
    while not head[-1]:
        head.pop()
    # A first row of plain words may be data too, unless the rows below it look different.
    differs = any(_holds_no_names(body, column) for column in range(len(head)))
    if all(map(_NAME.fullmatch, filter(None, head))) and (differs or any(map(_HEADING.fullmatch, head))):
        columns = f"columns {_listed(head, _MOST_KEYS)}"
        return columns if body else f"{columns}; no rows, so their types are unknown"
    return count(len(head), "column")


def _holds_no_names(rows: list[list[str]], column: int) -> bool:
    cells = [row[column] for row in rows if column < len(row) and row[column]]
    return bool(cells) and not any(map(_NAME.fullmatch, cells))


def _shape(value: Any, depth: int) -> str:
    """The type of a JSON value, with the keys of its objects unless they look like data themselves."""
    if isinstance(value, list):
        return f"[{_shape(value[0], depth)}]" if value else "[empty: item shape unknown]"
    if not isinstance(value, dict):
        return {str: "string", bool: "boolean", type(None): "null"}.get(type(value), "number")
    if not value or depth > 2:
        return "{...}" if value else "{empty: keys unknown}"
    shapes = {key: _shape(item, depth + 1) for key, item in islice(value.items(), _MOST_KEYS)}
    is_table = len(shapes) > 1 and len(set(shapes.values())) == 1 and isinstance(next(iter(value.values())), dict)
    if is_table or all(map(_PERSON.fullmatch, shapes)) or not all(map(_NAME.fullmatch, shapes)):
        return f"{{any key: {next(iter(shapes.values()))}}}"
    fields = [f"{key}: {shape}" for key, shape in shapes.items()]
    if len(value) > _MOST_KEYS:
        fields.append("...")
    return "{" + ", ".join(fields) + "}"
