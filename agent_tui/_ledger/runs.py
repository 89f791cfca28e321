"""A command from its start until its last process has ended, and what its line gives away about it."""

import asyncio
import os
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from agent_tui._ledger.trail import Trail
from agent_tui._protocol.changes import in_git
from agent_tui._protocol.effects import Intent
from agent_tui._system.witnessing import Witnessing

_PLAIN_PROGRAMS = frozenset(
    """: [ basename bunzip2 bzip2 cat cd chmod cmp cp cut date dd diff dirname echo exit false git grep gunzip gzip head
    install ln ls mkdir mkfifo mktemp mv patch printf pwd rg rm rmdir sed seq set sleep sort sqlite3 tail tar tee test
    touch tr true truncate uniq unxz unzip wait wc xz yes zip""".split()
)
"""They work with the user's own rights, and start nothing that would need more."""


def is_harmless(intent: Intent) -> bool:
    """Whether a command loses nothing if it cannot gain privileges, as `sudo` does."""
    if intent.is_sandboxed:
        return True
    line = intent.shell
    if line is None or line.doubt:
        return False
    return all(part.words[0] in _PLAIN_PROGRAMS for part in line.parts if part.words)


@dataclass(eq=False)
class Run:
    """One call's processes. It is a job once the call has returned and some are left."""

    call: str
    turn: int
    subject: str
    named: list[str] = field(default_factory=list)
    """The absolute paths that its line says it may change."""
    runs_git: bool = False
    is_watched: bool = False
    """Another program carries it out, which leaves no log."""
    never_ran: bool = False
    """The agent died before it had started a process."""
    trail: Trail = field(default_factory=Trail)
    started: int = field(default_factory=time.time_ns)
    witnessing: Witnessing | None = None
    gone: asyncio.Future[None] | None = None
    reached: Callable[[], str] = str
    programs: frozenset[str] = frozenset()
    """The names of the programs in its line, other than plain ones."""
    is_daemon: bool = False
    """It is what a program left running of its own accord, as Gradle does, to work for its later runs."""

    @classmethod
    def of(cls, call: str, turn: int, intent: Intent) -> Self:
        parts = intent.shell.parts if intent.shell else ()
        outputs = intent.shell.outputs if intent.shell else ()
        named = (*intent.writes, *outputs, *(path for part in parts for path in part.touches))
        runs_git = any(part.words[:1] == ("git",) and part.concern for part in parts)
        programs = {os.path.basename(part.words[0] or "") for part in parts if part.words and part.concern}
        return cls(
            call,
            turn,
            intent.subject,
            list(map(str, named)),
            runs_git=runs_git,
            is_watched=intent.watched,
            programs=frozenset(programs - _PLAIN_PROGRAMS),
        )

    @classmethod
    def from_stored(cls, stored: list[Any]) -> Self:
        """Read what `stored` returned. The first release kept only the first three fields."""
        call, turn, subject, *rest = stored
        more = rest[0] if rest else {}
        return cls(call, turn, subject, **{**more, "trail": Trail.from_stored(more.get("trail", {}))})

    def stored(self) -> list[Any]:
        """All that is needed to record the rest of it after a crash, as JSON."""
        more = {name: getattr(self, name) for name in ("named", "runs_git", "is_watched", "started")}
        return [self.call, self.turn, self.subject, {**more, "trail": asdict(self.trail)}]

    @property
    def is_seen(self) -> bool:
        """Whether every write of its processes is in its logs."""
        has_failed = self.witnessing is not None and self.witnessing.has_failed
        return self.never_ran or (self.trail.is_complete and not self.is_watched and not has_failed)

    def works_for(self, command: "Run") -> bool:
        return self.is_daemon and not self.programs.isdisjoint(command.programs)

    def names(self, path: str) -> bool:
        """Whether its line speaks of an absolute path, or of a folder above it."""
        if in_git(path):
            return self.runs_git
        return any(f"{path}/".startswith(os.path.join(named, "")) for named in self.named)
