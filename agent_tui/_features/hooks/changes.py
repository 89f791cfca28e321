"""Recording what a hook changes, and telling the user and the model."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from agent_tui._ledger.effect_index import Effect
from agent_tui._protocol.changes import worth_naming
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.events import Notice
from agent_tui._protocol.messages import Call
from agent_tui._protocol.text import one_line, some_of
from agent_tui._session.feature_context import FeatureContext
from agent_tui._system.threads import in_thread

T = TypeVar("T")
_DIFF_CHARACTERS = 600
_NAMED_FILES = 5


async def run_recorded(
    context: FeatureContext, call_id: str, command: str, run: Callable[[], Awaitable[T]]
) -> tuple[T, str]:
    """Run a hook as an effect in the ledger. Returns its answer, and what to tell the model of its changes."""
    async with context.recording(call_id, Intent("hook", "destructive", command, watched=True)) as effect:
        answer = await run()
    return answer, await changes_told(context, command, context.changes.effects.get(effect))


async def run_after_call(
    context: FeatureContext, call: Call, intent: Intent, command: str, run: Callable[[], Awaitable[str]]
) -> str:
    """Run a hook after a call, and return what is added to the call's result: its answer, and what it changed."""
    if intent.effect == "read":  # reads overlap, so there is no telling whose change is whose
        return await run()
    answer, changed = await run_recorded(context, call.id, command, run)
    return f"{answer} {changed}".strip()


async def changes_told(context: FeatureContext, command: str, effect: Effect | None) -> str:
    """Tell the user which files a hook changed, and return the same for the model, with the start of the diff."""
    if effect is None:
        return ""
    changes = worth_naming(entry.original for entry in effect.entries.values())
    names = [one_line(change.path, 80) for change in changes]
    if not names:
        return ""
    told = f"The hook `{one_line(command, 60)}` then changed {some_of(names, _NAMED_FILES)} ({effect.id})"
    context.emit(Notice(f"{told}."))
    diff = await in_thread(lambda: "\n".join(map(context.store.file_diff, changes[:_NAMED_FILES])))
    cut = "\n…" if len(diff) > _DIFF_CHARACTERS else ""
    return f"{told}:\n{diff[:_DIFF_CHARACTERS]}{cut}\n"
