"""Telling the user and the model what a hook changed."""

from agent_tui._ledger.effect_index import Effect
from agent_tui._protocol.changes import worth_naming
from agent_tui._protocol.events import Notice
from agent_tui._protocol.text import one_line, some_of
from agent_tui._session.feature_context import FeatureContext
from agent_tui._system.threads import in_thread

_DIFF_CHARACTERS = 600
_NAMED_FILES = 5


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
