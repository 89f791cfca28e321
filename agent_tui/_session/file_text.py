"""Reading a file for the user's screen."""

from agent_tui._protocol.errors import UsageError, describe
from agent_tui._protocol.text import byte_size, one_line
from agent_tui._session.store import StoreView
from agent_tui._system.document import Document, unify

_FILE_BYTES = 20_000_000


def file_text(store: StoreView, name: str) -> str:
    """A file as it is now, with its secrets masked."""
    path = store.folder.root / name
    if not path.is_file():
        raise UsageError(f"There is no file {one_line(name)}.")
    try:
        document = Document.decode(path.read_bytes()) if path.stat().st_size <= _FILE_BYTES else None
    except OSError as error:
        raise UsageError(describe(error)) from error
    if document is None:
        raise UsageError(f"{one_line(name)} cannot be shown: it is not text, or is over {byte_size(_FILE_BYTES)}.")
    return store.redactor.file(unify(document.text), path)
