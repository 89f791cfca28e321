"""Asking before an instruction file of the project imports a file from outside it."""

import glob
from collections.abc import Iterable
from pathlib import Path

from agent_tui._config.rules import Rule
from agent_tui._policy.matching import covers_path
from agent_tui._protocol.events import Card, Notice
from agent_tui._protocol.text import reveal
from agent_tui._session.feature_context import FeatureContext
from agent_tui._system.folder import Folder


def is_allowed(path: Path, folder: Folder, allow: Iterable[Rule]) -> bool:
    """Whether a file is in an added folder, or a rule lets the model read it."""
    patterns = (rule.pattern for rule in allow if rule.tool in ("read", "read_file") and rule.pattern)
    return folder.holds(path) or any(covers_path(pattern, path, folder.root) for pattern in patterns)


def rule_for(path: Path) -> str:
    return f"read_file({glob.escape(str(path))})"


class OutsideImports:
    """Gives the model those imports that the user allows. A yes is saved as a rule, and a no holds for the session."""

    def __init__(self, context: FeatureContext) -> None:
        self._context = context
        self._found = context.acting_agent().tool_runner.instructions.outside
        self._asked: set[Path] = set()

    async def before_turn(self) -> None:
        new = [path for path in self._found if path not in self._asked and not self._is_allowed(path)]
        if new:
            await self._ask(new)
            self._asked.update(new)
        await self.give()

    async def give(self) -> None:
        """Give the acting agent the allowed imports that it does not have."""
        runner = self._context.acting_agent().tool_runner
        for instructed in runner.instructions.admitted(list(filter(self._is_allowed, self._found))):
            runner.journal.record(instructed)

    def _is_allowed(self, path: Path) -> bool:
        return is_allowed(path, self._context.folder, self._context.main_policy.allow)

    async def _ask(self, paths: list[Path]) -> None:
        card = Card(
            "imports",
            "Import files from outside the project?",
            "The project's instructions ask for them. They would be sent to the model, in later sessions too.",
            detail=reveal("\n".join(f"{path}, for {self._found[path]}" for path in paths)),
            yes="import",
            no="leave out",
        )
        with self._context.clock_paused():
            answer = await self._context.ask_user(card)
        if answer is None:
            for path in paths:
                self._context.emit(Notice(left_out(path, self._found[path]), "warning"))
        elif answer.choice != "decline":
            self._context.main_policy.grant(map(rule_for, paths), save=not self._context.config.start.ephemeral)


def left_out(path: Path, importer: str) -> str:
    """Say that an import waits, and how to allow it."""
    return (
        f"{importer} imports {path}, which is outside the project, and is left out until you allow it: "
        f"on the app's card, or with the rule {rule_for(path)}."
    )
