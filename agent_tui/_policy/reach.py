"""Which paths a call may name without asking: those in the folder that are not protected, and what rules add."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agent_tui._config.rules import Rule
from agent_tui._policy.matching import covers_path
from agent_tui._policy.places import is_toolchain
from agent_tui._policy.protected import Protected
from agent_tui._protocol.text import one_line
from agent_tui._system.folder import Folder

# Closing one way to read or write a path would be pointless if the others stayed open.
READING_RULES = ("read", "read_file")
WRITING_RULES = ("write", "write_file", "edit_file", "apply_patch")


@dataclass(frozen=True)
class Reach:
    """A folder, with the allow rules that widen it and the protected places that narrow it."""

    folder: Folder
    allow: Sequence[Rule]
    protected: Protected
    repository: Path | None = None
    """The top of the repository that the folder lies in, where the rest of it counts as inside too."""

    def covers(self, rule: Rule, path: Path) -> bool:
        return rule.pattern is not None and covers_path(rule.pattern, path, self.folder.root)

    def allowing(self, tools: tuple[str, ...], path: Path) -> Rule | None:
        """Return the first allow rule that covers a path. One without a pattern speaks of the folder only."""
        inside = self.folder.holds(path)
        for rule in self.allow:
            if rule.tool in tools and (self.covers(rule, path) or (inside and rule.pattern is None)):
                return rule
        return None

    def opening(self, tool: str, path: Path) -> Rule | None:
        """Return an allow rule that opens a protected path. It has to spell the place out: `write(**)` does not."""
        for rule in self.allow:
            fixed = (rule.pattern or "*").partition("*")[0]
            applies = rule.tool in _writing_as(tool) and fixed and self.covers(rule, path)
            if applies and self.protected.reason([self.folder.resolve(fixed)]):
                return rule
        return None

    def _is_inside(self, path: Path) -> bool:
        return self.folder.holds(path) or (self.repository is not None and path.is_relative_to(self.repository))

    def hazard(
        self, tool: str, reads: Sequence[Path], writes: Sequence[Path], *, installers: bool = False
    ) -> str | None:
        """Say why these paths ask, whatever the call is. For `installers`, see `Protected.among`."""
        reads = [path for path in reads if not self.folder.is_temp(path) and not is_toolchain(path)]
        writes = [path for path in writes if not self.folder.is_temp(path)]
        reading = ("read",) if tool == "shell" else (tool, "read")
        for tools, paths in ((reading, reads), (_writing_as(tool), writes)):
            for path in paths:
                if not self._is_inside(path) and not self.allowing(tools, path):
                    return f"{one_line(str(path))} is outside the folder"
        while found := self.protected.reason(writes, installers=installers):
            path, why = found
            opening = self.opening(tool, path)
            if not opening:
                return f"{one_line(self.folder.name(path))} is protected: {why}"
            writes = [each for each in writes if not self.covers(opening, each)]
        return None


def stands_for(tool: str) -> str:
    """Return the tool whose rules hold for this one too."""
    return "edit_file" if tool == "apply_patch" else tool


def _writing_as(tool: str) -> tuple[str, ...]:
    """Return the names of the path rules that let a tool write. The pattern of a shell rule is no path."""
    if tool == "shell":
        return ("write",)
    return (tool, stands_for(tool), "write")
