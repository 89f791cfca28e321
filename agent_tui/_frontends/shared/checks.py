"""Recognising a test, a lint or a build in a shell line."""

import re
from typing import NamedTuple

from agent_tui._protocol.effects import ShellLine

_WRAPPERS = (
    r"(?:\w+=\S*|timeout \S+|time|env|npx|bunx|(?:uv|poetry|pipenv|pdm) run|\w+ exec|\S*python[\d.]* -m|(?:ba)?sh"
    r"|(?:pnpm|yarn|bun)(?: run)?) +"
)
_CHECKERS = (
    r"py\.?test|unittest|tox|nox|mypy|pyright|ruff check|flake8|pylint|jest|vitest|mocha|tsc|eslint|rspec|rubocop"
    r"|phpunit|ctest|shellcheck|golangci-lint|node --test|[\w-]*(?:test|check|lint)s?(?:[\w-]*\.(?:sh|py))"
    r"|prove|busted|bats|phpstan|pest|ruby(?: +-\S+)* +\S*(?:test|spec)\S*\.rb"
    r"|(?:sbt|bazel|meson|cabal|stack|dune|lein|dart|flutter|composer) +(?:test|build)"
    r"|test[\w-]*\.(?:sh|py)|make(?= *$| *[-|;&>\d])"
    r"|(?:npm|pnpm|yarn|bun|deno|cargo|go|make|just|mvnw?|gradlew?|dotnet|swift|mix|zig|rake)(?: +-\S+)*(?: +run)?"
    r"(?: +clean)? +(?:test|nextest|check|typecheck|lint|clippy|vet|verify|build)[\w:-]*"
)
_CHECK = re.compile(rf"(?m)(?:^|[;&|(]) *(?:{_WRAPPERS})*(?:\S*python[\d.]* +)?(?:\S*/)?(?:{_CHECKERS})(?![\w./=-])")
_QUOTED = re.compile(r"""(?s)(?P<script>sh +-\w*c +)?(?:'[^']*'|"(?:[^"\\]|\\.)*")|\\.""")
_OPERATOR = re.compile(r"[;&|(\n]")
_PIPEFAIL = re.compile(r"-\w*o +pipefail")
_SEARCHED_CHARACTERS = 2000


class FoundCheck(NamedTuple):
    """Where a check starts in its line, and whether the line's exit status may be that of a later command."""

    start: int
    status_is_hidden: bool


def find_check(command: str) -> FoundCheck | None:
    """The first command of a shell line that looks like a test, a lint or a build."""
    line = _QUOTED.sub(_without_operators, command)
    match = _CHECK.search(line[:_SEARCHED_CHARACTERS])
    if match is None:
        return None
    has_pipefail = _PIPEFAIL.search(line, 0, match.start()) is not None
    return FoundCheck(match.start(), _hides_status(line[match.end() :].strip(), has_pipefail=has_pipefail))


def _without_operators(quoted: re.Match[str]) -> str:
    """Quoted text at the same length, with nothing in it that parts two commands. A script for `sh -c` is kept."""
    if quoted["script"]:
        return quoted[0]
    if quoted[0] == "\\\n":
        return "  "
    return _OPERATOR.sub("_", quoted[0])


def _hides_status(rest: str, *, has_pipefail: bool) -> bool:
    """Whether the line can succeed though the check failed. `rest` is what follows the check's name."""
    if any(operator in rest for operator in ("||", ";", "\n")) or ShellLine(rest, ()).has_ampersand:
        return True
    return "|" in rest and not has_pipefail
