"""The card that follows a command which ran unasked, and destroyed the user's work or changed a protected place."""

from collections import Counter
from dataclasses import dataclass
from functools import partial

from agent_tui._agent.approvals import Approvals
from agent_tui._agent.losses import Losses
from agent_tui._ledger.effect_index import Effect
from agent_tui._ledger.ledger import Ledger
from agent_tui._policy.git_lines import adds_only_harmless_settings, moves_work_tree
from agent_tui._policy.policy import Policy
from agent_tui._protocol.changes import in_git
from agent_tui._protocol.commands import Revert
from agent_tui._protocol.effects import ABSENT, Change, Intent, ShellLine
from agent_tui._protocol.events import Card, Notice, Preview
from agent_tui._protocol.generated import generated
from agent_tui._protocol.interfaces import Log
from agent_tui._protocol.text import count, listing, one_line
from agent_tui._system.remade import held_by_git
from agent_tui._system.threads import finish, in_thread

_MOST_IN_TITLE = 3
_MOST_LINES = 200


@dataclass(frozen=True)
class Settled:
    """Whether the command's changes were kept or taken back. `told` says so to the model."""

    told: str = ""
    taken_back: bool = False


@dataclass(frozen=True)
class _Harm:
    """One thing that a command should not have done unasked."""

    verb: str
    name: str
    why: str


@dataclass
class Aftermath:
    """Looks at what an unasked command did, and lets the user keep it or take it back."""

    journal: Log
    policy: Policy
    approvals: Approvals
    ledger: Ledger
    agent: str

    async def settle(self, effect: Effect, intent: Intent) -> Settled:
        """Wait for the user's answer, if the effect calls for one."""
        line = intent.shell
        assert line
        losses = Losses(effect, line, self.policy.folder.root, self.ledger.origins)
        lost = [self._loss(change) for change in await in_thread(losses.found)]
        planted = await in_thread(partial(self._protected_changes, effect, line))
        if not lost and not planted:
            return Settled()
        if not self.approvals.attended:
            return await self._without_asking(effect, lost, planted)

        harms = [*lost, *planted]
        did = _sentence(harms)
        async with self.approvals.queue:
            answer = await self.approvals.ask(self._card(effect, intent, harms))
        note = f" Their note: {answer.note}" if answer.note else ""
        if answer.choice != "decline":
            return Settled(f"It {did}. The user was asked, and keeps that.{note}")
        rest = await self._undo(Revert("undo", (effect.id,)))
        advice = note or " Do not do it another way; ask them if unsure."
        return Settled(f"It {did}. The user took back all that it changed.{rest}{advice}", taken_back=True)

    async def _without_asking(self, effect: Effect, lost: list[_Harm], planted: list[_Harm]) -> Settled:
        """Put protected places back, as a sandbox would have kept them. A loss may be the very task, and so stands."""
        told = []
        if lost:
            did = _sentence(lost)
            warning = f"A command {did}, which git cannot bring back. `agent-tui undo {effect.id}` takes that back."
            self.journal.record(Notice(warning, "warning"))
            told.append(
                f"It {did}: the user's own work, which git cannot bring back. There is nobody to ask. "
                f"Unless they wanted that, undo {effect.id}. Either way, tell them."
            )
        if planted:
            did = _sentence(planted)
            rest = await self._undo(Revert("undo", (effect.id,), paths=tuple(harm.name for harm in planted)))
            self.journal.record(Notice(f"A command {did}. That needs your approval, and was taken back.", "warning"))
            told.append(f"It {did}. That is protected and needs the user's approval, so it was taken back.{rest}")
        return Settled(" ".join(told))

    async def _undo(self, request: Revert) -> str:
        """Undo, and return what the model has to know of anything that was left."""
        report = await finish(self.ledger.revert(request, by_model=True))
        self.journal.emit(report.event())
        return "" if report.complete else f" Some of it had to be left:\n{report.text()}\n"

    def _card(self, effect: Effect, intent: Intent, harms: list[_Harm]) -> Card:
        title = f"It {_sentence(harms)}. Keep, or take back?"
        lines = [(True, f"{harm.verb} {one_line(harm.name, 300)} ({harm.why})") for harm in harms[:_MOST_LINES]]
        if len(harms) > _MOST_LINES:
            lines.append((True, f"and {len(harms) - _MOST_LINES:,} more"))
        verbs = Counter(harm.verb for harm in harms)
        summary = ", ".join(f"{verb} {count(number, 'file')}" for verb, number in verbs.items())
        summary += " that git cannot bring back"
        return Card(
            id=f"after-{effect.call}",
            call=effect.call,
            title=f"{self.agent} ran a command. {title}" if self.agent else title,
            reason="it ran without asking, and did more than git could take back",
            command=intent.subject,
            undo="Taking it back restores all that this command changed. If you keep it, /undo can still do so later.",
            undoable=True,
            yes="keep",
            no="take back",
            consequence="undoable",
            sandboxed=True,
            preview=Preview("complete", summary, tuple(lines)),
            afterwards=True,
        )

    def _loss(self, change: Change) -> _Harm:
        if inside := in_git(change.path):
            return _Harm("deleted", f"{inside[0]}/", "a repository, with its history")
        if change.after == ABSENT:
            return _Harm("deleted", change.path, "not in git")
        is_empty = change.after.kind == "file" and self.ledger.origins.size(change.after) == 0
        return _Harm("emptied" if is_empty else "overwrote", change.path, "not in git")

    def _protected_changes(self, effect: Effect, line: ShellLine) -> list[_Harm]:
        """Return what it wrote in protected places: new ones, or those that the sandbox could not hold."""
        root = self.policy.folder.root
        changes = [entry.original for entry in effect.entries.values()]
        written = {root / each.path: each for each in changes if each.after.kind in ("file", "link")}
        harms = []
        for path, why in self.policy.protected([path for path, each in written.items() if self._may_run_code(each)]):
            change = written[path]
            if moves_work_tree(line) and self._came_from_git(change):
                continue
            verb = "created" if change.before == ABSENT else "changed"
            harms.append(_Harm(verb, change.path, f"protected: {why}"))
        return harms

    def _may_run_code(self, change: Change) -> bool:
        inside = in_git(change.path)
        if not inside:
            return not generated(change.path)
        if inside[1].startswith("hooks/") or "/hooks/" in inside[1]:
            return not change.path.endswith(".sample")
        if not change.path.endswith(("/config", "/config.worktree")) or inside[1].startswith(("refs/", "logs/")):
            return False
        before = self.ledger.origins.content(change.before) or b""
        return not adds_only_harmless_settings(before, self.ledger.origins.content(change.after) or b"")

    def _came_from_git(self, change: Change) -> bool:
        data = self.ledger.origins.content(change.after)
        if data is None or in_git(change.path):
            return False
        return bool(held_by_git([(self.policy.folder.root / change.path, data)]))


def _sentence(harms: list[_Harm]) -> str:
    """Return words such as "deleted .env and drafts/plan.md"."""
    names: dict[str, list[str]] = {}
    for harm in harms[:_MOST_IN_TITLE]:
        names.setdefault(harm.verb, []).append(one_line(harm.name, 100))
    if len(harms) > _MOST_IN_TITLE:
        names[harms[_MOST_IN_TITLE - 1].verb].append(count(len(harms) - _MOST_IN_TITLE, "more file"))
    return ", and ".join(f"{verb} {listing(each)}" for verb, each in names.items())
