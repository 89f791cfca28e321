"""An editor's prompt as a message."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from acp import schema

from agent_tui._frontends.serve.acp.content import fenced
from agent_tui._frontends.serve.remote import message
from agent_tui._protocol.commands import Send
from agent_tui._protocol.errors import UsageError
from agent_tui._session.session import Session


def message_in(blocks: Sequence[Any], session: Session) -> Send:
    """A mention stays in its place in the sentence, and what the editor embedded follows the text."""
    words, embedded, images = [], [], []
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                words.append(block.text)
            case schema.ImageContentBlock():
                images.append((block.mime_type, block.data))
            case schema.ResourceContentBlock():
                words.append(_locate(block.uri, session)[0])
            case schema.EmbeddedResourceContentBlock(resource=resource):
                name, path = _locate(resource.uri, session)
                words.append(name)
                if path and session.hides(path):
                    embedded.append(f"The content of {name} is left out, as policy denies reading it.")
                elif isinstance(resource, schema.TextResourceContents):
                    redactor = session.store.redactor
                    text = redactor.file(resource.text, path) if path else redactor.text(resource.text)
                    embedded.append(f"{name}, as the editor has it:\n{fenced(text)}")
                elif (resource.mime_type or "").startswith("image/"):
                    images.append((str(resource.mime_type), resource.blob))
            case _:
                raise UsageError(f"A prompt cannot hold {block.type}.")
    text = ""
    for word in words:
        text += " " * bool(text[-1:].strip() and word[:1].strip(" \t\r\n.,;:?!)")) + word
    return message("\n\n".join([text, *embedded]).strip() or "See the image." * bool(images), images)


def _locate(uri: str, session: Session) -> tuple[str, Path | None]:
    """What to call a resource, with the lines that were selected, and its path if it is a file."""
    try:
        parts = urlsplit(uri)
        path = Path(unquote(parts.path)).resolve() if parts.scheme == "file" else None
    except (ValueError, RuntimeError) as error:
        raise UsageError(f"The address {uri[:200]!r} cannot be read: {error}.") from error
    name = f"@{session.store.folder.name(path)}{f'#{parts.fragment}' * bool(parts.fragment)}" if path else uri
    return name, path
