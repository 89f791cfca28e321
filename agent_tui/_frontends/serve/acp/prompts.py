"""An editor's prompt as a message."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from acp import schema

from agent_tui._frontends.serve.remote import message
from agent_tui._frontends.shared.export import fenced
from agent_tui._protocol.commands import Send
from agent_tui._protocol.errors import UsageError
from agent_tui._session.session import Session


def message_in(blocks: Sequence[Any], session: Session) -> Send:
    """Turn a prompt into a message. A mention keeps its place in the sentence, and embedded text follows the rest."""
    pieces = []
    embedded = []
    images = []
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                pieces.append(block.text)
            case schema.ImageContentBlock():
                images.append((block.mime_type, block.data))
            case schema.ResourceContentBlock():
                name, _ = _locate(block.uri, session)
                pieces.append(name)
            case schema.EmbeddedResourceContentBlock(resource=resource):
                name, path = _locate(resource.uri, session)
                pieces.append(name)
                if path and session.hides(path):
                    embedded.append(f"The content of {name} is left out, as policy denies reading it.")
                elif isinstance(resource, schema.TextResourceContents):
                    redactor = session.store.redactor
                    text = redactor.file(resource.text, path) if path else redactor.text(resource.text)
                    embedded.append(f"{name}, as the editor has it:\n{fenced(text)}")
                elif resource.mime_type and resource.mime_type.startswith("image/"):
                    images.append((resource.mime_type, resource.blob))
            case _:
                raise UsageError(f"A prompt cannot hold {block.type}.")
    text = "\n\n".join([_joined(pieces), *embedded]).strip()
    if images and not text:
        text = "See the image."
    return message(text, images)


def _joined(pieces: Sequence[str]) -> str:
    """The pieces as one text, with a space wherever two words would otherwise touch."""
    text = ""
    for piece in pieces:
        ends_in_a_word = text and not text[-1].isspace()
        starts_with_a_word = piece and piece[0] not in " \t\r\n.,;:?!)"
        if ends_in_a_word and starts_with_a_word:
            text += " "
        text += piece
    return text


def _locate(uri: str, session: Session) -> tuple[str, Path | None]:
    """What to call a resource, with the lines that were selected, and its path if it is a file."""
    try:
        parts = urlsplit(uri)
        if parts.scheme != "file":
            return uri, None
        path = Path(unquote(parts.path)).resolve()
    except (ValueError, RuntimeError) as error:
        raise UsageError(f"The address {uri[:200]!r} cannot be read: {error}.") from error
    name = f"@{session.store.folder.name(path)}"
    if parts.fragment:
        name += f"#{parts.fragment}"
    return name, path
