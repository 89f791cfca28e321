"""Finding the commands that stand among another command's arguments."""

import os
from collections.abc import Iterator, Sequence

SHELLS = {"sh", "bash", "zsh", "dash", "ksh", "fish", "eval"}
WRAPPERS = {
    "sudo", "doas", "env", "xargs", "nohup", "nice", "time", "timeout", "command", "builtin", "exec", "setsid",
    "stdbuf", "ionice", "watch", "find", "busybox", "parallel", "flock", "strace", "taskset", "chrt", "npx", "uvx",
}  # fmt: skip
FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_RUNNERS = {
    "uv run", "poetry run", "pipenv run", "pdm run", "conda run", "bundle exec", "npm exec", "pnpm exec", "yarn exec",
}  # fmt: skip
_OPERAND_FIRST = ("timeout", "flock", "taskset", "chrt", "parallel")


def launches(words: Sequence[str | None]) -> Iterator[tuple[str, list[str]]]:
    """Each program that a simple command may start, with its arguments. Where that is unsure, it lists too many."""
    rest = [word or "" for word in words]
    start = next((index for index, word in enumerate(rest) if "=" not in word), 0)
    searching, operand, unsure = False, False, False
    for index in range(start, len(rest)):
        word, before = rest[index], rest[index - 1] if index > start else ""
        if (searching and before not in FIND_RUNS) or word.startswith("-"):
            continue
        name, arguments = os.path.basename(word), rest[index + 1 :]
        yield name, arguments
        if name == "command" and arguments[:1] in (["-v"], ["-V"]):
            return
        if name in WRAPPERS | SHELLS or {f"{name} {''.join(arguments[:1])}", f"{before} {name}"} & _RUNNERS:
            unsure = unsure or name in _OPERAND_FIRST[1:] or (name == "find" and before.startswith("-"))
            searching, operand = name == "find" and not unsure, name in _OPERAND_FIRST
        elif searching:
            continue
        elif not (unsure or "=" in word or before.startswith("-") or not word):  # else it may be an option's value
            if not operand and not set(FIND_RUNS) & set(arguments):
                return
            operand = False
