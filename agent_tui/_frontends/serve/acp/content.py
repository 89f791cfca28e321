"""What a tool call shows in an editor, which draws text as Markdown."""

import re
from pathlib import Path

from acp import schema

from agent_tui._frontends.shared.cards import preview_headline
from agent_tui._protocol.events import Card, Preview
from agent_tui._protocol.text import reveal

Content = schema.ContentToolCallContent | schema.FileEditToolCallContent
_FILE = re.compile(r"= ((?:create|change|delete|move)[ds]) (.+?)(?: \(undone\))?")
_PUNCTUATION = re.compile(r"[\\`*_\[\]<>&~|#!]")


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.removesuffix(chr(10))}\n{fence}"


def literal(text: str) -> str:
    """Markdown that reads as `text`, so that a file's name can neither hide nor become a link."""
    return _PUNCTUATION.sub(r"\\\g<0>", reveal(text))


def prose(*paragraphs: str) -> list[Content]:
    text = "\n\n".join(filter(None, paragraphs))
    return [schema.ContentToolCallContent(content=schema.TextContentBlock(text=text))] if text else []


def diffs(hunks: str, folder: Path, name: str = "") -> list[Content]:
    """A block for each hunk, of the file `name` or of the files that the hunks name. They are redacted already."""
    blocks: list[Content] = []
    notes, block = [], None
    for row in reveal(hunks).split("\n") if hunks else ():
        if named := _FILE.fullmatch(row):
            name, block = named[2], None
            notes.append(row[2:])
        elif row.startswith("@@"):
            is_new = row.startswith("@@ -1,0 ")
            block = schema.FileEditToolCallContent(
                path=str(folder / name), old_text=None if is_new else "", new_text=""
            )
            blocks.append(block)
        elif block and row[:1] in (" ", "+", "-"):
            if row[0] != "+":
                block.old_text = f"{block.old_text or ''}{row[1:]}\n"
            if row[0] != "-":
                block.new_text += f"{row[1:]}\n"
        else:
            notes.append(row[2:])
    return [*blocks, *prose("\n".join(f"- {literal(note)}" for note in notes))]


def card_content(card: Card, preview: Preview | None, folder: Path, name: str) -> list[Content]:
    """`name` is the file that the card's diff is of, where that is known."""
    labelled = (("Why", card.reason), ("Undo", card.undo), ("Runs", card.where))
    blocks = prose(
        fenced(reveal(card.command), "sh") * bool(card.command),
        fenced(reveal(card.detail)) * bool(card.detail),
        fenced(reveal(card.diff), "diff") * bool(card.diff and not name),
        *(f"**{label}:** {literal(text)}" for label, text in labelled if text),
    )
    blocks += diffs(card.diff, folder, name) if name else []
    if preview:
        lines = "\n".join(f"{'!' if loss else ' '} {text}" for loss, text in preview.lines)
        blocks += prose(f"**{literal(preview_headline(preview))}**", literal(preview.caveat), lines and fenced(lines))
        blocks += [each for each in diffs(preview.diff, folder) if isinstance(each, schema.FileEditToolCallContent)]
    return blocks
