"""Writing Markdown, for `/export` and for editors."""

import re

from agent_tui._frontends.shared.blocks import Block, Prose, Thought, UserMessage
from agent_tui._frontends.shared.calls import CallRow
from agent_tui._protocol.text import sanitise


def fenced(text: str, language: str = "") -> str:
    """A code block, with a fence longer than any run of backticks in the text."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    body = text.removesuffix("\n")
    return f"{fence}{language}\n{body}\n{fence}"


def as_markdown(block: Block) -> list[str]:
    """A block as paragraphs of Markdown."""
    text = block.plain()
    if isinstance(block, UserMessage):
        return ["## You", f"!{text}" if block.sign == "!" else text, "## Agent"]
    if not text or isinstance(block, Thought):
        return []
    if isinstance(block, Prose):
        return [text]
    if not isinstance(block, CallRow):
        return ["> " + text.replace("\n", "\n> ")]
    if block.shows:
        return [fenced(sanitise(text))]
    if block.result and block.result.diff:
        return [f"- {text}", fenced(sanitise(block.result.diff), "diff")]
    return [f"- {text}"]
