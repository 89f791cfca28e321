"""Recognising the lines that build, test or format, whose job it is to rewrite files."""

import re

from agent_tui._policy.dangers import programs
from agent_tui._policy.programs import DESTROYERS
from agent_tui._protocol.effects import ShellLine

_TOOLS = re.compile(
    r"g?make|cmake|ninja|meson|bazel|configure|gcc|g\+\+|cc|c\+\+|clang.*|rustc|cargo|go|javac|mvnw?|gradlew?|sbt|dotnet"
    r"|swift|zig|tsc|vite|webpack|rollup|esbuild|next|turbo|nx|jest|mocha|playwright|tox|nox|coverage|mypy|ruff|black"
    r"|isort|autopep8|yapf|prettier|biome|goimports|gofumpt|rubocop|rspec|phpunit|pre-commit|protoc|.*latex.*|hugo"
)
_TASK = re.compile(r"build|test|check|lint|fmt|format|compile|bundle|install|generate|codegen|^(ci|sync|lock|add)$")
_TASK_WORDS = 3


def is_chore(line: ShellLine) -> bool:
    """Whether a line runs a build tool, or a task or script whose name says that it builds, tests or formats."""
    for part in line.parts:
        for name, arguments in programs(part):
            if (
                name.startswith("git ")
                or name in DESTROYERS
                or [name, *arguments[:1]] in (["go", "run"], ["cargo", "run"])
            ):
                continue
            words = [name, *(word.rpartition("/")[2] for word in arguments[:_TASK_WORDS])]
            names = [word for word in words if re.fullmatch(r"\w[\w.:+-]*", word)]
            module = arguments[1] if arguments[:1] == ["-m"] and len(arguments) > 1 else name
            if _TOOLS.fullmatch(module) or any(map(_TASK.search, names)):
                return True
    return False


def edits_in_place(line: ShellLine) -> bool:
    """Whether all that it runs are editors such as `sed -i`, which may well replace a short file's every word."""
    names = [name for part in line.parts for name, _ in programs(part)]
    return bool(names) and not line.outputs and set(names) <= {"sed", "perl", "patch", "find", "xargs"}
