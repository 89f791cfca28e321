"""/memory: list, add, edit and delete memories. A write is a call of the user's, so it can be undone."""

from functools import partial
from typing import Any

from agent_tui._agent.limits import TurnEnd
from agent_tui._features.memory.scoped import ScopedMemory, heading, is_pinned
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Notice
from agent_tui._protocol.extension import Memory
from agent_tui._protocol.text import one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.responses import Item, Perform, Pick, Response, first_word

USAGE = "[WORDS] | add TEXT | edit ID TEXT | pin ID | unpin ID | delete ID"
_MOST_LISTED = 1000


async def memory_command(context: FeatureContext, memories: ScopedMemory, argument: str) -> Response:
    verb, rest = first_word(argument)
    if verb not in ("add", "edit", "pin", "unpin", "delete"):
        return await _list(context, memories, argument)
    word, text = first_word(rest)
    if not rest or (verb == "edit" and not text):
        raise UsageError(f"Write /memory {USAGE}.")
    if verb == "add":
        everywhere = word == "--everywhere"
        text = memories.cleaned(text if everywhere else rest)
        return _write(context, f"add {text}", "remember", {"text": text, "everywhere": everywhere})
    if verb == "edit":
        memory = await memories.get(word)
        text = memories.cleaned(text)
        return _write(context, f"edit {memory.id} {text}", "remember", {"text": text, "id": memory.id})
    if verb == "delete":
        return _delete(context, await memories.get(rest))
    return _pin(context, await memories.get(rest), pinned=verb == "pin")


async def _list(context: FeatureContext, memories: ScopedMemory, argument: str) -> Notice | Pick:
    query = "" if argument.strip() == "list" else argument
    found = await memories.search(query, _MOST_LISTED)
    if not found:
        return Notice("No memory matches." if argument else "Nothing is remembered here. /memory add TEXT does that.")
    items = [Item(memory.text, partial(_choices, context, memory), heading(memory)) for memory in found]
    return Pick("Memories", items)


def _choices(context: FeatureContext, memory: Memory) -> Pick:
    whole = Notice(f"{heading(memory)}\n{memory.text}\n/memory edit {memory.id} TEXT changes it.")
    pinned = is_pinned(memory)
    items = [
        Item("Show it in full", lambda: whole),
        Item("Delete it", partial(_delete, context, memory)),
        Item("Unpin it" if pinned else "Pin it", partial(_pin, context, memory, pinned=not pinned)),
    ]
    return Pick(one_line(memory.text, 70), items)


def _pin(context: FeatureContext, memory: Memory, *, pinned: bool) -> Perform:
    typed = f"{'pin' if pinned else 'unpin'} {memory.id}"
    return _write(context, typed, "remember", {"text": memory.text, "id": memory.id, "pinned": pinned})


def _delete(context: FeatureContext, memory: Memory) -> Perform:
    return _write(context, f"delete {memory.id}", "forget", {"id": memory.id})


def _write(context: FeatureContext, typed: str, tool: str, arguments: dict[str, Any]) -> Perform:
    """A turn that makes one call of a memory tool. The transcript shows it as `typed`."""
    if tool not in context.tools:
        raise UsageError("An --ephemeral session saves nothing. Use `agent-tui memory`.")

    async def work() -> TurnEnd:
        result = await context.call(tool, arguments, "user")
        context.note(f"[The user's command was carried out by the app: {result.content}]")
        return TurnEnd("end") if result.ok else TurnEnd("error", result.content)

    return Perform(f"/memory {typed}", work)
