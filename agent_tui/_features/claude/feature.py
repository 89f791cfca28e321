"""Attaches a set-up that was made for Claude Code to a session."""

from collections.abc import Iterable
from contextlib import suppress

from agent_tui._config.home import read_json, updating_json
from agent_tui._features.claude.around_calls import AroundCalls
from agent_tui._features.claude.around_turns import AroundTurns
from agent_tui._features.claude.imports import OutsideImports
from agent_tui._features.claude.running import Runner
from agent_tui._features.claude.unhonoured import unhonoured
from agent_tui._features.delegate.roles import Roles
from agent_tui._features.skills.registry import SkillRegistry
from agent_tui._protocol.errors import AgentError
from agent_tui._protocol.events import Notice
from agent_tui._session.feature_context import FeatureContext

_GUARDS = ("PreToolUse", "UserPromptSubmit")


class _Naming:
    """Tells the user of each thing that is not honoured, once for the folder."""

    def __init__(self, context: FeatureContext) -> None:
        self._context = context
        self._file = context.config.home.data / "named.json"
        self._instructions = context.acting_agent().tool_runner.instructions
        self._named: set[str] = set()
        self._unsaved: list[str] = []

    def at_start(self) -> None:
        context = self._context
        self._instructions.standing(context.config.home.config)
        lines = unhonoured(context.config, context.shared(SkillRegistry).skills.values(), context.shared(Roles))
        context.warn_at_start(self._notices([*lines, *self._instructions.unhonoured]))

    async def at_end_of_turn(self) -> None:
        """Name what nested instruction files have added, and remember what the user has seen by now."""
        context = self._context
        for notice in self._notices(self._instructions.unhonoured):
            context.emit(notice)
        if self._unsaved and not context.config.start.ephemeral:
            with suppress(AgentError, OSError), updating_json(self._file) as named:  # at worst, it is named again
                key = str(context.config.folder)
                named[key] = list(dict.fromkeys([*named.get(key, []), *self._unsaved]))
            self._unsaved = []

    def _notices(self, lines: Iterable[str]) -> list[Notice]:
        new = [line for line in map(self._context.redacted, lines) if line not in self._named]
        self._named.update(new)
        if new:
            with suppress(AgentError, OSError):
                earlier = read_json(self._file).get(str(self._context.config.folder), [])
                new = [line for line in new if line not in earlier]
        if not new:
            return []
        self._unsaved += new
        heading = "Some of what is set up for another agent is not honoured here. `agent-tui doctor` lists it again."
        return [Notice("\n".join([heading, *(f"- {line}" for line in new)]), "warning")]


async def attach(context: FeatureContext) -> None:
    claude = context.config.claude
    context.warn_at_start([Notice(line, "warning") for line in claude.unread])
    naming = _Naming(context)
    naming.at_start()
    context.when_turn_closes(naming.at_end_of_turn)

    hooks = claude.hooks
    if context.config.settings.read_only:  # the other kinds of hook may change files
        hooks = [hook for hook in hooks if hook.event in _GUARDS]
    if hooks:
        runner = Runner(context)
        AroundCalls(context, runner, hooks).attach()
        AroundTurns(context, runner, hooks).attach()

    imports = OutsideImports(context)
    context.before_turn(imports.before_turn)
    context.before_child_works(imports.give)
