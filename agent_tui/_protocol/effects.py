"""What a call is about to do, and what it did to the files."""

import re
from pathlib import Path
from typing import Literal

from msgspec import Struct

EffectClass = Literal["read", "write", "destructive"]


class Verdict(Struct, frozen=True):
    """What reading a write back showed. For `unverified`, `detail` says what would settle it."""

    state: Literal["verified", "unverified", "failed"]
    detail: str


class CommandEnd(Struct, frozen=True, omit_defaults=True):
    """How a shell command ended. `status` is negative for a signal, and None if it timed out or is still running."""

    status: int | None = None
    timed_out: bool = False
    job: str = ""
    """The id of the job that it became, or that holds the processes which it left."""


class ShellPart(Struct, frozen=True):
    """One simple command of a shell line. A word that is only known at run time is None."""

    words: tuple[str | None, ...]
    text: str
    concern: str | None
    """Why it is not plain reading, or None if it is."""
    reads: tuple[Path, ...] = ()
    touches: tuple[Path, ...] = ()
    """Paths named by a command that may change them."""
    recursive: bool = False
    secret: bool = False
    """It prints lines of a secret file."""
    verbatim: bool = False
    """It passes lines on whole, so redaction still knows them."""


class ShellLine(Struct, frozen=True):
    """A parsed shell line. `doubt` says why the parts may not be all that will run."""

    command: str
    parts: tuple[ShellPart, ...]
    inputs: tuple[Path, ...] = ()
    outputs: tuple[Path, ...] = ()
    doubt: str | None = None
    unjudged_syntax: bool = False
    """The doubt is only that it uses syntax which policy does not follow, and not a sign of harm."""

    @property
    def only_reads(self) -> bool:
        return not (self.doubt or self.outputs or any(part.concern for part in self.parts))

    @property
    def has_ampersand(self) -> bool:
        """Whether it may start something in the background itself. What any other line leaves running is a daemon."""
        return re.search(r"(?<![&<>|])&(?![&>])", self.command) is not None


class Intent(Struct, frozen=True):
    """All that policy and a card need to know of a call. Paths are resolved."""

    tool: str
    effect: EffectClass
    subject: str
    reads: tuple[Path, ...] = ()
    writes: tuple[Path, ...] = ()
    shell: ShellLine | None = None
    summary: str = ""
    diff: str = ""
    caution: str | None = None
    """A reason to ask that only the tool can see."""
    permanent: str | None = None
    """Why the call cannot be undone, if it cannot."""
    gaps: str = ""
    """What a command could change of which there is no copy."""
    uncovered: tuple[Path, ...] = ()
    """Those files and folders themselves. Where there are many, a folder stands for all that is below it."""
    sandbox: Literal["tight", "leaky", "none", "left"] = "none"
    """Where a command runs: in one that lets nothing out, in one that does, where there is none, or outside it."""
    guards: bool = False
    """The sandbox can keep a command from writing chosen paths inside the folder."""
    hides: bool = False
    """The sandbox keeps a command from reading denied paths and credential stores."""
    question: str = ""
    """The card's title, where the usual one would not do."""
    target: str = ""
    """For a call that names no path, what a rule's pattern is matched against, such as a host."""
    watched: bool = False
    """Another program carries it out, and may change any file of the folder."""
    keeps_own_record: bool = False
    """It goes into the ledger by itself, as an undo does."""
    target_state: str = ""
    """Changes whenever the target does, so that an approval is never spent on something else."""
    also: tuple[tuple[str, Path], ...] = ()
    """Other tools whose work it does, each with the path, such as a delete in a patch. Their rules bear on it too."""
    contents: tuple[tuple[Path, bytes | None], ...] = ()
    """What an edit would leave in each file, unredacted, or None where it removes the file."""

    @property
    def is_command(self) -> bool:
        """It may change files that it does not name."""
        return (self.shell is not None or self.watched) and self.effect != "read"

    @property
    def is_sandboxed(self) -> bool:
        return self.sandbox in ("tight", "leaky")

    @property
    def paths(self) -> tuple[Path, ...]:
        """Every path that the call names."""
        line = self.shell or ShellLine("", ())
        in_parts = (path for part in line.parts for path in (*part.reads, *part.touches))
        return (*self.reads, *self.writes, *line.inputs, *line.outputs, *in_parts)


class State(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """What is at a path. `content` is a file's digest or a link's target; of an `unsaved` file there is no copy.

    A `value` is not a file: its path is `HANDLER:NAME`, and that undo handler puts it back.
    """

    kind: Literal["absent", "file", "link", "dir", "unsaved", "value"]
    content: str = ""
    mode: int = 0


ABSENT = State("absent")


class Change(Struct, frozen=True, array_like=True, gc=False):
    """One path going from one state to another. The path is relative where it lies in the folder."""

    path: str
    before: State
    after: State

    @property
    def is_value(self) -> bool:
        return "value" in (self.before.kind, self.after.kind)


class GitContext(Struct, frozen=True, omit_defaults=True):
    """How a repository stood when an effect changed its git folder. `refs` has names, with values before and after."""

    git: str
    refs: tuple[tuple[str, str, str], ...] = ()
    part: str = ""
    """The only folder of the work tree that was covered, if not all of it was."""
    raced: bool = False
    """Somebody else had used git by the time that the refs were read."""


StepOutcome = Literal["restored", "merged", "forced", "kept", "conflict", "failed", "permanent", "excepted"]


class RevertStep(Struct, frozen=True, omit_defaults=True):
    """What an undo or a redo did about one path of one effect. `change` is set where that path now counts as done."""

    effect: str
    path: str
    outcome: StepOutcome
    change: Change | None = None
    detail: str = ""
