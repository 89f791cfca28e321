"""Which paths a deleting command takes away, where its words say so beyond doubt."""

import os
import re
from pathlib import Path

from agent_tui._protocol.effects import ShellLine, ShellPart
from agent_tui._protocol.generated import generated
from agent_tui._system.folder import real

_SWEEP = re.compile(
    r"find( [^-\s]\S*)*( -maxdepth \d+)?( -type [df])? -name (?P<name>\S+)( -type [df])?( -prune)?"
    r"( -delete| -exec rm( -[rf]+)* \{\} [+;])"
)


def deleted_by(part: ShellPart, line: ShellLine) -> list[Path] | None:
    """Return the paths that a command deletes, apart from those that its own line makes. None if they are not known."""
    if None in part.words or any(map(_enters_unknown_folder, line.parts)):
        return None
    if part.words[0] == "rmdir" or _sweeps_caches(part):
        return []
    if part.words[0] not in ("rm", "unlink") or part.reads:
        return None
    made = _named_before(part, line)
    # An absolute path whose first folder is missing is not among the `touches`.
    named = [*part.touches, *(real(word) for word in part.words[1:] if word and os.path.isabs(word))]
    return [path for path in named if path not in made or os.path.lexists(path)]


def _enters_unknown_folder(part: ShellPart) -> bool:
    """Whether it takes the shell to a folder that is not known."""
    return part.words[0] in ("pushd", "popd") or (part.words[0] == "cd" and bool(part.concern))


def _sweeps_caches(part: ShellPart) -> bool:
    """Whether it is like `find . -name '*.pyc' -delete`, and so finds nothing that a person wrote."""
    sweep = _SWEEP.fullmatch(" ".join(word or "" for word in part.words))
    if not sweep:
        return False
    name = re.sub(r"^\*\.", "any.", sweep["name"])
    made = generated(name) or generated(f"{name}/")
    return made is not None and (made.kind == "cache" or not made.top.endswith("/"))


def _named_before(part: ShellPart, line: ShellLine) -> set[Path]:
    """Return the paths that the line may have made by the time of this command. A moved file is not one."""
    earlier = line.parts[: line.parts.index(part)]
    if any("mv" in each.words[:2] for each in earlier):
        return set()
    return {*line.outputs, *(path for each in earlier for path in each.touches)}
