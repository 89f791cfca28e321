"""What a tool call shows in an editor, which draws text as Markdown."""

import re
from pathlib import Path

from acp import schema

from agent_tui._frontends.shared.cards import preview_headline
from agent_tui._frontends.shared.export import fenced
from agent_tui._protocol.events import Card, Preview
from agent_tui._protocol.text import reveal

Content = schema.ContentToolCallContent | schema.FileEditToolCallContent
_FILE_HEADING = re.compile(r"= (?:create|change|delete|move)[ds] (?P<name>.+?)(?: \(undone\))?")
_PUNCTUATION = re.compile(r"[\\`*_\[\]<>&~|#!]")


def literal(text: str) -> str:
    """Markdown that reads as `text`, so that a file's name can neither hide nor become a link."""
    return _PUNCTUATION.sub(r"\\\g<0>", reveal(text))


def prose(*paragraphs: str) -> list[Content]:
    """One block of the paragraphs that are not empty, or no block if all are."""
    text = "\n\n".join(filter(None, paragraphs))
    if not text:
        return []
    return [schema.ContentToolCallContent(content=schema.TextContentBlock(text=text))]


def diffs(hunks: str, folder: Path, name: str = "") -> list[Content]:
    """A block for each hunk, of the file `name` or of the files that the hunks name. They are redacted already."""
    if not hunks:
        return []
    blocks: list[Content] = []
    notes = []
    block = None
    for row in reveal(hunks).split("\n"):
        if heading := _FILE_HEADING.fullmatch(row):
            name = heading["name"]
            block = None
            notes.append(row[2:])
        elif row.startswith("@@"):
            is_new_file = row.startswith("@@ -1,0 ")
            old_text = None if is_new_file else ""
            block = schema.FileEditToolCallContent(path=str(folder / name), old_text=old_text, new_text="")
            blocks.append(block)
        elif block and row.startswith((" ", "+", "-")):
            if row[0] != "+":
                block.old_text = f"{block.old_text or ''}{row[1:]}\n"
            if row[0] != "-":
                block.new_text += f"{row[1:]}\n"
        else:
            notes.append(row[2:])
    return blocks + prose("\n".join(f"- {literal(note)}" for note in notes))


def card_content(card: Card, folder: Path, name: str) -> list[Content]:
    """All that a card shows. `name` is the file that its diff is of, where that is known."""
    paragraphs = []
    if card.command:
        paragraphs.append(fenced(reveal(card.command), "sh"))
    if card.detail:
        paragraphs.append(fenced(reveal(card.detail)))
    if card.diff and not name:
        paragraphs.append(fenced(reveal(card.diff), "diff"))
    for label, text in (("Why", card.reason), ("Undo", card.undo), ("Runs", card.where)):
        if text:
            paragraphs.append(f"**{label}:** {literal(text)}")
    blocks = prose(*paragraphs)
    if name:
        blocks += diffs(card.diff, folder, name)
    if card.preview:
        blocks += _preview_content(card.preview, folder, afterwards=card.afterwards)
    return blocks


def _preview_content(preview: Preview, folder: Path, *, afterwards: bool) -> list[Content]:
    paragraphs = [f"**{literal(preview_headline(preview, afterwards))}**", literal(preview.caveat)]
    if preview.lines:
        lines = [f"{'!' if is_loss else ' '} {text}" for is_loss, text in preview.lines]
        paragraphs.append(fenced("\n".join(lines)))
    # The diff's notes are left out, since the lines above name the files already.
    edits = [each for each in diffs(preview.diff, folder) if isinstance(each, schema.FileEditToolCallContent)]
    return [*prose(*paragraphs), *edits]
