"""The model's memory tools: remember, recall and forget."""

import asyncio
from typing import Annotated

from msgspec import Meta

from agent_tui._features.memory.scoped import PIN, ScopedMemory, heading, is_pinned, with_pin
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.extension import Memory
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._protocol.text import count, one_line
from agent_tui._store.secret_files import MARKER
from agent_tui._tools.define import Arguments, define

_STORE_SECONDS = 60
_EVERYWHERE = "sessions in every folder will be told of it"
_PINNED = "every later session here will take it as a standing rule"
_UNPINNED = "later sessions will no longer take it as a standing rule"
_RECALL = "Search what was remembered in earlier sessions."
_REMEMBER = "Keep a fact for later sessions: a preference, a decision, something hard to find out. Never a secret."
_FORGET = "Delete a memory that is wrong or out of date."


class Remember(Arguments):
    text: Annotated[str, Meta(description="One fact, that makes sense by itself")]
    id: Annotated[str, Meta(description="A memory that this replaces")] = ""
    everywhere: Annotated[bool, Meta(description="For every folder, not this one alone")] = False
    pinned: Annotated[bool | None, Meta(description="A standing rule of the user's, told in every session")] = None


class Recall(Arguments):
    query: Annotated[str, Meta(description="Words to look for. Without it, the latest")] = ""
    limit: Annotated[int, Meta(ge=1, le=100)] = 10


class Forget(Arguments):
    id: str


def memory_tools(memories: ScopedMemory) -> list[Tool]:
    """Make the three tools. Call it on the event loop: a call is prepared in a thread, but the store needs the loop."""
    loop = asyncio.get_running_loop()

    def known(name: str) -> Memory:
        return asyncio.run_coroutine_threadsafe(memories.get(name), loop).result(_STORE_SECONDS)

    def remember(arguments: Remember) -> Action:
        old = known(arguments.id) if arguments.id else None
        text = memories.cleaned(arguments.text)
        was_pinned = old is not None and is_pinned(old)
        pinned = arguments.pinned
        if pinned is None:
            pinned = was_pinned or text.startswith(PIN)
        text = memories.cleaned(with_pin(text, pinned))
        if old and old.folder and arguments.everywhere:
            raise ToolError(f"{old.id} is this folder's. Remember the text without an id, and forget {old.id}.")
        everywhere = not old.folder if old else arguments.everywhere

        async def run(output: Output) -> ToolOutcome:
            if old:
                memory, changes = await memories.edit(old, text)
            else:
                memory, changes = await memories.add(text, everywhere)
            output.write(f"Remembered as {memory.id}." if changes else f"It is already remembered as {memory.id}.")
            footer = "A secret in it was left out." if MARKER in text else ""
            return ToolOutcome(summary=memory.id, footer=footer, values=changes)

        intent = Intent(
            "remember",
            "write",
            one_line(text, 100),
            summary=f"Was: {old.text}\nNow: {text}" if old else text,
            caution=_caution(everywhere=everywhere, pinned=pinned, was_pinned=was_pinned),
            question="Remember this everywhere?" if everywhere else "Remember this?",
            target="everywhere" if everywhere else "here",
            target_state=old.text if old else "",
        )
        return Action(intent, run, atomic=True)

    def recall(arguments: Recall) -> Action:
        async def run(output: Output) -> ToolOutcome:
            found = await memories.search(arguments.query, arguments.limit)
            output.write("\n".join(f"{heading(each)}: {each.text}" for each in found) or "No memory matches.")
            return ToolOutcome(summary=count(len(found), "memory", "memories"))

        return Action(Intent("recall", "read", arguments.query or "the latest"), run)

    def forget(arguments: Forget) -> Action:
        old = known(arguments.id)

        async def run(output: Output) -> ToolOutcome:
            _, changes = await memories.delete(old)
            output.write(f"Forgot {old.id}.")
            return ToolOutcome(values=changes)

        subject = f"{old.id} {one_line(old.text, 90)}"
        intent = Intent(
            "forget", "destructive", subject, summary=old.text, question="Forget this?", target_state=old.text
        )
        return Action(intent, run, atomic=True)

    return [
        define("recall", _RECALL, "read", Recall, recall, on_demand=True),
        define("remember", _REMEMBER, "write", Remember, remember, on_demand=True),
        define("forget", _FORGET, "destructive", Forget, forget, on_demand=True),
    ]


def _caution(*, everywhere: bool, pinned: bool, was_pinned: bool) -> str | None:
    """Why remembering this needs the user's approval, if it does."""
    if everywhere:
        return _EVERYWHERE
    if pinned:
        return _PINNED
    return _UNPINNED if was_pinned else None
