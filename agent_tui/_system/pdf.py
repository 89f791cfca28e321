"""The text of a PDF, page by page."""

import logging
from collections.abc import Iterator
from pathlib import Path

from agent_tui._protocol.errors import ToolError, describe


class Pdf:
    """An open PDF. Raises `ToolError` if it is damaged or needs a password."""

    def __init__(self, path: Path) -> None:
        import pypdf

        logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # its remarks on odd files would land on the screen
        try:
            self._reader = pypdf.PdfReader(path)
            self.pages = len(self._reader.pages)
        except pypdf.errors.FileNotDecryptedError:
            raise ToolError(f"{path.name} is a PDF that needs a password.") from None
        except Exception as error:  # pypdf meets damage with errors of every kind
            raise ToolError(f"{path.name} cannot be read as a PDF ({describe(error)}).") from error

    def texts(self, numbers: range) -> Iterator[str]:
        """Yield the text of the pages with these numbers, which begin at 1."""
        for number in numbers:
            try:
                text = self._reader.pages[number - 1].extract_text().strip()
            except Exception as error:
                text = f"[This page cannot be read: {describe(error)}.]"
            yield text or "[No text: the page is empty, or a picture such as a scan.]"
